/* Prints an embedding for each sentence on the command line. */
#include "encoder.h"

#include <stdio.h>

static _Alignas(64) char context[ENCODER_CONTEXT_BYTES];
static int64_t ids[ENCODER_ELEMENTS_IDS];
static float embedding[ENCODER_ELEMENTS_EMBEDDING];

int main(int count, char **sentences) {
  if (encoder_init(context) != ENCODER_SUCCESS)
    return 1;
  for (int each = 1; each < count; ++each) {
    int64_t steps = 0;
    for (; sentences[each][steps] && steps < ENCODER_BOUND_STEPS; ++steps)
      ids[steps] = (unsigned char)sentences[each][steps];
    if (encoder_run(context, /*batch=*/1, steps, ids, embedding) != ENCODER_SUCCESS)
      return 1;
    for (int64_t i = 0; i < encoder_output_size(context, 0, 1); ++i)
      printf("%g ", embedding[i]);
    printf("\n");
  }
  return 0;
}
