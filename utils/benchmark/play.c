/* Plays a clip through net.o in blocks of the given lengths. */
#include "net.h"

#include <time.h>

static _Alignas(64) char context[NET_CONTEXT_BYTES];

static int run(int64_t steps, const float *x, float *y) {
#ifdef NET_BOUND_STEPS
  return net_run(context, steps, x, y);
#else
  (void)steps;
  return net_run(context, x, y);
#endif
}

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

#ifdef NET_PREPARED_BYTES
static _Alignas(64) char prepared[NET_PREPARED_BYTES];

int load(const void *saved, int64_t bytes) {
  int status = net_prepare_saved(prepared, saved, bytes);
  return status != 0 ? status : net_set_weights(context, prepared);
}
#endif

int start(void) { return net_init(context); }

/* `seconds` may be null. Otherwise it gets the time of each call. */
int play(int64_t count, const int64_t *blocks, const float *x, float *y, double *seconds) {
  int status = 0;
  for (int64_t i = 0; i < count; x += blocks[i], y += blocks[i], ++i) {
    double before = seconds ? now() : 0;
    status |= run(blocks[i], x, y);
    if (seconds)
      seconds[i] = now() - before;
  }
  return status;
}
