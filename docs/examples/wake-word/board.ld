/* 512 KB of flash and 64 KB of RAM, at the addresses of an STM32. */
MEMORY {
  FLASH (rx) : ORIGIN = 0x08000000, LENGTH = 512K
  RAM (rw) : ORIGIN = 0x20000000, LENGTH = 64K
}
ENTRY(board_reset)
SECTIONS {
  .text : {
    LONG(ORIGIN(RAM) + LENGTH(RAM))
    LONG(board_reset)
    *(.text*) *(.rodata*)
  } > FLASH
  /* The firmware has no variable that must start with a value. */
  .bss (NOLOAD) : { *(.bss*) } > RAM
  /DISCARD/ : { *(.ARM.exidx*) }
}
