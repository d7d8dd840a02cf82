/* Calls an object from C, since Python's own cost would hide that of a small network. */
#include "native.h"

#include <stddef.h>

int native_run_array(void *context, void *shelves, const int64_t *sizes, void **tensors);

static char context[NATIVE_CONTEXT_BYTES] __attribute__((aligned(64)));

int start(void) { return native_init(context); }

int repeat(int count, void **tensors) {
  int status = 0;
  while (count-- > 0)
    status |= native_run_array(context, NULL, NULL, tensors);
  return status;
}
