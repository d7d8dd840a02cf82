/* Denoises float32 samples from standard input to standard output, a block at a time. */
#include "denoiser.h"

#include <stdio.h>

static _Alignas(64) char context[DENOISER_CONTEXT_BYTES];

int main(void) {
  float noisy[DENOISER_MAX_EXTENT], clean[DENOISER_MAX_EXTENT];
  if (denoiser_init(context) != DENOISER_SUCCESS)
    return 1;
  /* The context carries the state, so the blocks may have any length. */
  for (size_t count; (count = fread(noisy, sizeof(float), DENOISER_MAX_EXTENT, stdin)) > 0;)
    if (denoiser_run(context, (int64_t)count, noisy, clean) != DENOISER_SUCCESS ||
        fwrite(clean, sizeof(float), count, stdout) != count)
      return 1;
  return 0;
}
