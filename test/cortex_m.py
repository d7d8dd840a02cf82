"""Runs an object for a Cortex-M under Unicorn, from read-only flash, and counts instructions."""

import functools
import re
import struct
from pathlib import Path

import numpy as np
import unicorn
from unicorn import arm_const as arm

from cortex_m_library import WORDS, serve
from support import execute

CPUS = {
    "cortex-m4": ("thumbv7em-none-eabihf", arm.UC_CPU_ARM_CORTEX_M4),
    "cortex-m7": ("thumbv7em-none-eabihf", arm.UC_CPU_ARM_CORTEX_M7),
    "cortex-m33": ("thumbv8m.main-none-eabihf", arm.UC_CPU_ARM_CORTEX_M33),
}
LIBRARY, FLASH, RAM, PAGE = 0x07FF0000, 0x08000000, 0x20000000, 0x1000
STACK_BYTES, UNUSED = 0x10000, 0xA5


def pages(size):
    return -(-max(size, 1) // PAGE) * PAGE


class Board:
    """Compiles `model`, and starts it. Python stands in for the C library."""

    def __init__(self, model, *flags, cpu="cortex-m4"):
        triple, emulated = CPUS[cpu]
        execute("benday", "compile", model, "-o", "net.o", "--target", triple, "--cpu", cpu, *flags)
        numbers = re.findall(r"#define NET_(\w+) (\d+)\b", Path("net.h").read_text())
        self.macros = {name: int(value) for name, value in numbers}
        self.needs = execute("llvm-nm", "-uj", "net.o").split()
        stubs = [f"--defsym={name}={LIBRARY + 4 * i + 5}" for i, name in enumerate(self.needs)]
        execute(
            "ld.lld",
            "net.o",
            "-o",
            "net.elf",
            "-N",
            f"-Ttext={FLASH:x}",
            "--image-base=0",
            "-enet_init",
            *stubs,
        )
        execute("llvm-objcopy", "-Obinary", "net.elf", "net.bin")
        symbols = map(str.split, execute("llvm-nm", "-g", "net.elf").splitlines())
        self.functions = {name: int(address, 16) for address, _, name in symbols}
        self.flash = Path("net.bin").read_bytes()

        self.cpu = unicorn.Uc(unicorn.UC_ARCH_ARM, unicorn.UC_MODE_THUMB)
        self.cpu.ctl_set_cpu_model(emulated)
        for start, code in (LIBRARY, b"\x70\x47" * (PAGE // 2)), (FLASH, self.flash):  # bx lr
            self.cpu.mem_map(start, pages(len(code)), unicorn.UC_PROT_READ | unicorn.UC_PROT_EXEC)
            self.cpu.mem_write(start, code)
        self.cpu.hook_add(unicorn.UC_HOOK_CODE, self._serve, begin=LIBRARY + 4, end=LIBRARY + PAGE)
        self.instructions, self._end = 0, RAM
        self._stack = self.place(bytes([UNUSED]) * STACK_BYTES)
        self.context = self.place(b"\xff" * self.macros["CONTEXT_BYTES"])
        assert self.call("init", self.context) == 0

    def place(self, data):
        """Puts `data` into RAM so that it ends where unmapped memory begins."""
        self.cpu.mem_map(self._end, pages(len(data)), unicorn.UC_PROT_READ | unicorn.UC_PROT_WRITE)
        self._end += pages(len(data)) + PAGE
        address = self._end - PAGE - len(data)
        self.cpu.mem_write(address, data)
        return address

    def call(self, name, *arguments):
        """An argument is an address, or a NumPy int64."""
        words = []
        for each in arguments:
            is_long = isinstance(each, np.int64)
            words += [0] * (len(words) % 2) + [int(each), 0] if is_long else [each]
        top = self._stack + STACK_BYTES - 8 * len(words)
        self.cpu.mem_write(top, struct.pack(f"<{len(words[4:])}I", *words[4:]))
        for register, word in [*zip(WORDS, words, strict=False), (arm.UC_ARM_REG_SP, top)]:
            self.cpu.reg_write(register, word)
        self.cpu.reg_write(arm.UC_ARM_REG_LR, LIBRARY + 1)
        self.cpu.emu_start(self.functions[f"net_{name}"] | 1, LIBRARY)
        stack = self.cpu.mem_read(self._stack, top - self._stack)
        self.stack_bytes = len(stack.lstrip(bytes([UNUSED])))
        return self.cpu.reg_read(WORDS[0])

    def run(self, inputs, like, *sizes, function="run"):
        """The outputs, whose shapes and types are those of `like`."""
        outputs = [self.place(bytes(np.asarray(each).nbytes)) for each in like]
        tensors = [self.place(each.tobytes()) for each in inputs] + outputs
        assert self.call(function, self.context, *map(np.int64, sizes), *tensors) == 0
        assert self.stack_bytes <= self.macros["STACK_BYTES"]
        return [
            np.frombuffer(self.cpu.mem_read(address, each.nbytes), each.dtype).reshape(each.shape)
            for address, each in zip(outputs, map(np.asarray, like), strict=True)
        ]

    def count_instructions(self):
        """From now on. Those that a condition skips count too."""

        @functools.cache
        def count_in(address, size):
            count, halves = 0, iter(np.frombuffer(self.cpu.mem_read(address, size), np.uint16))
            for half in halves:
                count += 1
                if half >> 11 >= 0b11101:
                    next(halves)
            return count

        def add(_, address, size, __):
            self.instructions += count_in(address, size)

        self.cpu.ctl_flush_tb()
        self.cpu.hook_add(unicorn.UC_HOOK_BLOCK, add)

    def _serve(self, cpu, address, *_):
        serve(cpu, self.needs[(address - LIBRARY) // 4 - 1])
