/* Prints the float32 FLOP/s of one core: multiply-adds in registers, in chains enough to hide their
 * latency. */
#include <stdio.h>
#include <time.h>

#if defined(__AVX512F__)
enum { LANES = 16, CHAINS = 24 };
#elif defined(__AVX__)
enum { LANES = 8, CHAINS = 12 };
#elif defined(__aarch64__)
enum { LANES = 4, CHAINS = 24 };
#else
enum { LANES = 4, CHAINS = 12 };
#endif
enum { STEPS = 1 << 21, TRIALS = 30 };

typedef float Vector __attribute__((vector_size(LANES * sizeof(float))));

/* Volatile, so that the compiler can neither know the operands nor drop the results. */
static volatile Vector opaque;

static double seconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec + now.tv_nsec * 1e-9;
}

/* Without the attribute, Clang halves wide vectors on CPUs that once slowed down for them. */
__attribute__((min_vector_width(LANES * 32))) static double trial(void) {
  double start = seconds();
  Vector factor = opaque, term = opaque, chains[CHAINS];
  for (int i = 0; i < CHAINS; ++i)
    chains[i] = opaque;
  for (int step = 0; step < STEPS; ++step)
#pragma GCC unroll 24
    for (int i = 0; i < CHAINS; ++i)
      chains[i] = chains[i] * factor + term;
  for (int i = 0; i < CHAINS; ++i)
    opaque = chains[i];
  return 2.0 * LANES * CHAINS * STEPS / (seconds() - start);
}

int main(void) {
  double best = 0;
  for (int i = 0; i < TRIALS; ++i) {
    double rate = trial();
    best = rate > best ? rate : best;
  }
  printf("%f\n", best);
  return 0;
}
