/* Classifies the test set with the compiled network, which needs nothing but libc and libm. */
#include "digits.h"

#include <stdio.h>
#include <time.h>

enum { PIXELS = 64, CLASSES = 10, MAX_IMAGES = 2000, REPEATS = 200 };

static _Alignas(64) char context[DIGITS_CONTEXT_BYTES];
static float images[MAX_IMAGES][PIXELS];
static unsigned char labels[MAX_IMAGES];

/* Returns how many items it has read. */
static size_t load(const char *path, void *items, size_t item_bytes) {
  FILE *file = fopen(path, "rb");
  if (!file)
    return 0;
  size_t count = fread(items, item_bytes, MAX_IMAGES, file);
  fclose(file);
  return count;
}

/* Returns the digit, or -1 if the call fails. */
static int classify(const float *image) {
  float scores[CLASSES];
  if (digits_run(context, image, scores) != DIGITS_SUCCESS)
    return -1;
  int best = 0;
  for (int digit = 1; digit < CLASSES; ++digit)
    if (scores[digit] > scores[best])
      best = digit;
  return best;
}

int main(int argc, char **argv) {
  size_t count = argc == 3 ? load(argv[1], images, sizeof images[0]) : 0;
  if (count == 0 || load(argv[2], labels, 1) != count) {
    fprintf(stderr, "usage: classify IMAGES LABELS\n");
    return 1;
  }
  if (digits_init(context) != DIGITS_SUCCESS)
    return 1;

  size_t right = 0;
  clock_t start = clock();
  for (int repeat = 0; repeat < REPEATS; ++repeat)
    for (size_t i = 0; i < count; ++i)
      right += classify(images[i]) == labels[i];
  double seconds = (double)(clock() - start) / CLOCKS_PER_SEC;

  double calls = (double)count * REPEATS;
  printf("Test accuracy: %.1f%% of %zu images\n", 100 * right / calls, count);
  printf("Time per call:\n  %-26s%6.2f us\n", "benday from C", seconds / calls * 1e6);
  return 0;
}
