// What compiled code takes from libc and from a compiler's helpers, for a system that has neither.

#include <stddef.h>
#include <stdint.h>

void *memmove(void *to, const void *from, size_t bytes) {
  uint8_t *target = to;
  const uint8_t *source = from;
  if ((uintptr_t)to <= (uintptr_t)from)
    for (size_t i = 0; i < bytes; ++i)
      target[i] = source[i];
  else
    while (bytes-- > 0)
      target[bytes] = source[bytes];
  return to;
}

void *memcpy(void *to, const void *from, size_t bytes) { return memmove(to, from, bytes); }

void *memset(void *to, int value, size_t bytes) {
  for (size_t i = 0; i < bytes; ++i)
    ((uint8_t *)to)[i] = (uint8_t)value;
  return to;
}

int memcmp(const void *a, const void *b, size_t bytes) {
  const uint8_t *left = a, *right = b;
  for (size_t i = 0; i < bytes; ++i)
    if (left[i] != right[i])
      return left[i] - right[i];
  return 0;
}

__uint128_t multiply128(__uint128_t a, __uint128_t b) __asm__("__multi3");

/// From products of 64 bits, since a wider one would call this very function.
__uint128_t multiply128(__uint128_t a, __uint128_t b) {
  uint64_t a0 = (uint32_t)a, a1 = (uint64_t)a >> 32, b0 = (uint32_t)b, b1 = (uint64_t)b >> 32;
  uint64_t first = a1 * b0 + (a0 * b0 >> 32), second = a0 * b1 + (uint32_t)first;
  uint64_t high = a1 * b1 + (first >> 32) + (second >> 32) + (uint64_t)(a >> 64) * (uint64_t)b +
                  (uint64_t)a * (uint64_t)(b >> 64);
  return (__uint128_t)high << 64 | (uint64_t)a * (uint64_t)b;
}
