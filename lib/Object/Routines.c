// The longer functions of an object's C interface. The build turns this file into LLVM bitcode for
// no CPU in particular, and an object takes in what it calls. So the functions pass only integers
// and pointers, and need nothing of a C library but memcpy and memcmp.

#include "benday/Support/Status.h"

#include <stddef.h>
#include <stdint.h>

void *memcpy(void *to, const void *from, size_t bytes);
int memcmp(const void *a, const void *b, size_t bytes);
/// These two depend on the target, so `linkRoutines` writes them.
uint64_t readFloatMode(void);
void writeFloatMode(uint64_t mode);

typedef void (*Task)(void *data, int64_t part);

/// What a context begins with.
struct Header {
  void (*hook)(void *pool, Task task, void *data, int64_t count);
  void *pool;
  uint64_t callerMode;
  /// Which program made the latest call, counting from 1; 0 if that failed, or there was none.
  int64_t latestProgram;
};

/// An axis of an output. Its size is `fixed`, unless a call leaves it at `offset` in the context.
struct OutputAxis {
  int64_t program, output, axis, fixed, offset;
};

int64_t outputSize(const struct OutputAxis *axes, int64_t count, const struct Header *context,
                   int output, int axis) {
  // Before any call, the sizes that are fixed are those of the first program.
  int64_t program = context->latestProgram;
  for (const struct OutputAxis *each = axes; each != axes + count; ++each)
    if (each->program == (program ? program : 1) && each->output == output && each->axis == axis)
      return !each->offset ? each->fixed
             : program     ? *(const int64_t *)((const char *)context + each->offset)
                           : -1;
  return -1;
}

void dispatch(const struct Header *context, Task task, void *data, int64_t count) {
  if (!context->hook) {
    for (int64_t part = 0; part < count; ++part)
      task(data, part);
    return;
  }
  // The hook is the caller's code, and threads that it starts inherit its mode.
  uint64_t ours = readFloatMode();
  writeFloatMode(context->callerMode);
  context->hook(context->pool, task, data, count);
  writeFloatMode(ours);
}

/// Of saved state, as `SavedLayout` has it.
struct Layout {
  int64_t magicEnd, versionEnd, preambleEnd, totalBytes, tensorCount;
  /// Where each is in the context.
  struct {
    int64_t offset, bytes;
  } tensors[];
};

/// zlib's CRC-32.
static uint32_t checksum(const uint8_t *data, int64_t bytes) {
  uint32_t remainders[256];
  for (uint32_t index = 0; index < 256; ++index) {
    uint32_t remainder = index;
    for (int bit = 0; bit < 8; ++bit)
      remainder = (remainder >> 1) ^ ((remainder & 1) * 0xedb88320);
    remainders[index] = remainder;
  }
  uint32_t sum = ~0U;
  for (int64_t index = 0; index < bytes; ++index)
    sum = remainders[(uint8_t)sum ^ data[index]] ^ (sum >> 8);
  return ~sum;
}

int save(const struct Layout *layout, const uint8_t *preamble, const uint8_t *context,
         uint8_t *saved) {
  int64_t end = layout->preambleEnd;
  memcpy(saved, preamble, end);
  for (int64_t i = 0; i < layout->tensorCount; end += layout->tensors[i++].bytes)
    memcpy(saved + end, context + layout->tensors[i].offset, layout->tensors[i].bytes);
  uint32_t sum = checksum(saved, end);
  memcpy(saved + end, &sum, sizeof sum);
  return Success;
}

int load(const struct Layout *layout, const uint8_t *preamble, uint8_t *context,
         const uint8_t *saved, int64_t bytes) {
  int64_t end = layout->preambleEnd;
  if (!saved || bytes < layout->versionEnd || memcmp(saved, preamble, layout->magicEnd) != 0)
    return DamagedState;
  if (memcmp(saved, preamble, layout->versionEnd) != 0)
    return UnknownStateVersion;
  if (memcmp(saved, preamble, bytes < end ? bytes : end) != 0)
    return ForeignState;
  if (bytes != layout->totalBytes)
    return DamagedState;
  uint32_t sum = checksum(saved, bytes - (int64_t)sizeof sum);
  if (memcmp(saved + bytes - sizeof sum, &sum, sizeof sum) != 0)
    return DamagedState;
  for (int64_t i = 0; i < layout->tensorCount; end += layout->tensors[i++].bytes)
    memcpy(context + layout->tensors[i].offset, saved + end, layout->tensors[i].bytes);
  return Success;
}
