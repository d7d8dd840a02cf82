// The longer functions of an object's C interface. The build turns this file into LLVM bitcode for
// no CPU in particular, once for each size of pointers, and an object takes in what it calls. So
// the functions pass only integers and pointers, and need nothing of a C library but memcpy, memset
// and memcmp.

#include "benday/Support/Status.h"

#include <stddef.h>
#include <stdint.h>

void *memcpy(void *to, const void *from, size_t bytes);
void *memset(void *to, int value, size_t bytes);
int memcmp(const void *a, const void *b, size_t bytes);
/// These two depend on the target, so `linkRoutines` writes them.
uint64_t readFloatMode(void);
void writeFloatMode(uint64_t mode);

typedef void (*Task)(void *data, int64_t part);

/// What a context begins with. Each field has the room of 64 bits.
struct Header {
  alignas(8) void (*hook)(void *pool, Task task, void *data, int64_t count);
  alignas(8) void *pool;
  uint64_t callerMode;
  /// Which program made the latest call, counting from 1; 0 if that failed, or there was none.
  int64_t latestProgram;
  /// The constants that calls read, or null for the built-in ones.
  const uint8_t *weights;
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

static int verify(const struct Layout *layout, const uint8_t *preamble, const uint8_t *saved,
                  int64_t bytes) {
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
  return memcmp(saved + bytes - sizeof sum, &sum, sizeof sum) != 0 ? DamagedState : Success;
}

int load(const struct Layout *layout, const uint8_t *preamble, uint8_t *context,
         const uint8_t *saved, int64_t bytes) {
  int status = verify(layout, preamble, saved, bytes);
  int64_t end = layout->preambleEnd;
  for (int64_t i = 0; status == Success && i < layout->tensorCount;
       end += layout->tensors[i++].bytes)
    memcpy(context + layout->tensors[i].offset, saved + end, layout->tensors[i].bytes);
  return status;
}

enum { RingRank = 6 };

/// A history as a ring, and its dense copy. Offsets are from the context, and all is in bytes.
struct Ring {
  int64_t dense, start, first, stepBytes, elementBytes;
  struct {
    int64_t size, stride;
  } axes[RingRank];
};

/// Copies the axes from `axis` on, and returns where the dense copy goes on.
static uint8_t *copyAxes(const struct Ring *ring, int axis, uint8_t *dense, uint8_t *spread,
                         int resumes) {
  int64_t bytes = ring->elementBytes, stride = ring->axes[axis].stride;
  for (int64_t left = ring->axes[axis].size; left > 0; --left, spread += stride) {
    if (axis < RingRank - 1) {
      dense = copyAxes(ring, axis + 1, dense, spread, resumes);
      continue;
    }
    uint8_t *to = resumes ? spread : dense, *from = resumes ? dense : spread;
    if (bytes == sizeof(float))
      __builtin_memcpy(to, from, sizeof(float));
    else
      memcpy(to, from, bytes);
    dense += bytes;
  }
  return dense;
}

void copyRings(const struct Ring *rings, int64_t count, uint8_t *context, int resumes) {
  for (const struct Ring *ring = rings; ring != rings + count; ++ring) {
    int64_t *start = (int64_t *)(context + ring->start);
    if (resumes)
      *start = 0;
    copyAxes(ring, 0, context + ring->dense, context + ring->first + *start * ring->stepBytes,
             resumes);
  }
}

/// What `@prepare` starts from. A caller gives the first `givenCount`.
struct Sources {
  int64_t preparedBytes, givenCount, count;
  /// Where it goes, and where its known value is. Each is -1 if there is no such place.
  struct {
    int64_t bytes, offset, known;
  } all[];
};

/// The weights are in `list`, or else back to back in `packed`. It writes nothing unless all fit.
static int stage(const struct Sources *sources, const uint8_t *known, uint8_t *prepared,
                 const void *const *list, const uint8_t *packed) {
  const uint8_t *next = packed;
  for (int64_t i = 0; i < sources->givenCount; ++i) {
    int64_t bytes = sources->all[i].bytes;
    const void *given = list ? list[i] : (next += bytes) - bytes;
    if (!given && bytes > 0)
      return DamagedWeights;
    if (sources->all[i].known >= 0 && memcmp(given, known + sources->all[i].known, bytes) != 0)
      return FixedWeightDiffers;
  }
  memset(prepared, 0, sources->preparedBytes);
  for (int64_t i = 0; i < sources->count; ++i) {
    int64_t bytes = sources->all[i].bytes;
    const void *from = i >= sources->givenCount ? known + sources->all[i].known
                       : list                   ? list[i]
                                                : (packed += bytes) - bytes;
    if (sources->all[i].offset >= 0)
      memcpy(prepared + sources->all[i].offset, from, bytes);
  }
  return Success;
}

int stageList(const struct Sources *sources, const uint8_t *known, uint8_t *prepared,
              const void *const *list) {
  return list || sources->givenCount == 0 ? stage(sources, known, prepared, list, NULL)
                                          : DamagedWeights;
}

int stageSaved(const struct Layout *layout, const uint8_t *preamble, const struct Sources *sources,
               const uint8_t *known, uint8_t *prepared, const uint8_t *saved, int64_t bytes) {
  int status = verify(layout, preamble, saved, bytes);
  return status != Success ? status - DamagedState + DamagedWeights
                           : stage(sources, known, prepared, NULL, saved + layout->preambleEnd);
}

/// Prepared weights begin with the `tag` of their code, in a header of that `alignment`.
int setWeights(uint64_t tag, int64_t alignment, struct Header *context, const uint8_t *prepared) {
  if (prepared &&
      (((uintptr_t)prepared & (alignment - 1)) != 0 || *(const uint64_t *)prepared != tag))
    return BadPrepared;
  context->weights = prepared ? prepared + alignment : NULL;
  return Success;
}
