/* Fine-tunes the forecaster on a faster wave than it was made for, and keeps what it has learned.
 */
#include "tuner.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { BATCH = 8, STEPS = 16 };

static _Alignas(64) char context[TUNER_CONTEXT_BYTES];
static char saved[TUNER_SAVED_BYTES];
static float past[BATCH * STEPS], next[BATCH], forecast[BATCH];

static void check(int status) {
  if (status != TUNER_SUCCESS) {
    fprintf(stderr, "status %d; tuner.h says what that means\n", status);
    exit(1);
  }
}

static void read_sensor(void) {
  for (int row = 0; row < BATCH; ++row) {
    float phase = (float)(rand() % 628) / 100;
    for (int step = 0; step < STEPS; ++step)
      past[row * STEPS + step] = sinf(phase + 0.7F * step);
    next[row] = sinf(phase + 0.7F * STEPS);
  }
}

static float forecast_error(void) {
  float squares = 0;
  read_sensor();
  check(tuner_predict(context, past, forecast));
  for (int row = 0; row < BATCH; ++row)
    squares += (forecast[row] - next[row]) * (forecast[row] - next[row]);
  return sqrtf(squares / BATCH);
}

int main(void) {
  check(tuner_init(context));
  FILE *file = fopen("state.bin", "rb");
  if (file) {
    check(tuner_load(context, saved, (int64_t)fread(saved, 1, sizeof saved, file)));
    fclose(file);
  }
  printf("error before: %.4f\n", forecast_error());

  for (int step = 0; step < 200; ++step) {
    float loss;
    read_sensor();
    check(tuner_set_learning_rate(context, 0.01 * (200 - step) / 200));
    check(tuner_run(context, past, next, &loss, forecast));
  }
  printf("error after: %.4f\n", forecast_error());

  /* Written aside first, so that a failure spares the earlier state. */
  check(tuner_save(context, saved));
  file = fopen("state.new", "wb");
  return !file || fwrite(saved, sizeof saved, 1, file) != 1 || fclose(file) != 0 ||
         rename("state.new", "state.bin") != 0;
}
