/* A board that has only a debugger: features come from the host's input through Arm's semihosting,
 * and scores go to its output. A real one would take them from a microphone's front end. */
#include "board.h"

enum { OPEN = 0x01, WRITE = 0x05, READ = 0x06, EXIT = 0x18 };
enum { FOR_READING = 1, FOR_WRITING = 5, FINISHED = 0x20026 };

static uintptr_t input, output;

static uintptr_t ask_host(uintptr_t request, uintptr_t argument) {
  register uintptr_t result __asm__("r0") = request;
  register uintptr_t second __asm__("r1") = argument;
  __asm__ volatile("bkpt 0xab" : "+r"(result) : "r"(second) : "memory");
  return result;
}

static uintptr_t ask_with(uintptr_t request, uintptr_t a, uintptr_t b, uintptr_t c) {
  const uintptr_t block[] = {a, b, c};
  return ask_host(request, (uintptr_t)block);
}

int board_read_features(int8_t *features, size_t count) {
  return ask_with(READ, input, (uintptr_t)features, count) == 0;
}

void board_report(uint8_t score) { ask_with(WRITE, output, (uintptr_t)&score, 1); }

void board_reset(void) {
  /* The FPU is off until this register grants access to it. */
  *(volatile uint32_t *)0xE000ED88 |= 0xFU << 20;
  __asm__ volatile("dsb\nisb");
  input = ask_with(OPEN, (uintptr_t)":tt", FOR_READING, 3);
  output = ask_with(OPEN, (uintptr_t)":tt", FOR_WRITING, 3);
  ask_host(EXIT, main() == 0 ? FINISHED : 0);
  for (;;) {
  }
}

void *memset(void *to, int value, size_t bytes) {
  for (size_t i = 0; i < bytes; ++i)
    ((unsigned char *)to)[i] = (unsigned char)value;
  return to;
}

void *memcpy(void *to, const void *from, size_t bytes) {
  for (size_t i = 0; i < bytes; ++i)
    ((unsigned char *)to)[i] = ((const unsigned char *)from)[i];
  return to;
}
