/* Usage: amp SECOND.weights IN.wav OUT.wav
 * Plays a mono WAV file of 16 bits in uneven blocks, as an audio host might, and changes the
 * capture midway. */
#include "amp.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static _Alignas(64) char context[AMP_CONTEXT_BYTES], prepared[AMP_PREPARED_BYTES];

static void require(int holds, const char *path, const char *problem) {
  if (!holds) {
    fprintf(stderr, "%s: %s\n", path, problem);
    exit(1);
  }
}

static unsigned char *read_file(const char *path, long *size) {
  FILE *file = fopen(path, "rb");
  require(file && fseek(file, 0, SEEK_END) == 0, path, "cannot be read");
  *size = ftell(file);
  unsigned char *bytes = malloc(*size + 1);
  require(bytes && fseek(file, 0, SEEK_SET) == 0 && (long)fread(bytes, 1, *size, file) == *size,
          path, "cannot be read");
  fclose(file);
  return bytes;
}

/* Little-endian, as all numbers of a WAV file are. */
static long number_at(const unsigned char *bytes, int count) {
  return count == 0 ? 0 : bytes[0] + 256 * number_at(bytes + 1, count - 1);
}

/* The contents of the chunk with this tag, or NULL. */
static unsigned char *find_chunk(unsigned char *wav, long size, const char *tag, long *length) {
  for (long at = 12; at + 8 <= size; at += 8 + *length + *length % 2) {
    *length = number_at(wav + at + 4, 4);
    if (memcmp(wav + at, tag, 4) == 0 && *length <= size - at - 8)
      return wav + at + 8;
  }
  return NULL;
}

/* What a host calls on its audio thread. */
static void process(unsigned char *samples, long steps) {
  float x[AMP_BOUND_STEPS], y[AMP_BOUND_STEPS];
  for (long i = 0; i < steps; ++i)
    x[i] = (float)(int16_t)number_at(samples + 2 * i, 2) / 32768;
  require(amp_run(context, steps, x, y) == AMP_SUCCESS, "amp", "a call has failed");
  for (long i = 0; i < steps; ++i) {
    uint16_t sample = (uint16_t)lrintf(fminf(fmaxf(y[i] * 32768, -32768), 32767));
    samples[2 * i] = sample & 0xFF;
    samples[2 * i + 1] = sample >> 8;
  }
}

int main(int argc, char **argv) {
  require(argc == 4, "usage", "amp SECOND.weights IN.wav OUT.wav");
  require(amp_init(context) == AMP_SUCCESS, "amp", "this CPU cannot run it");

  /* A plug-in does this on another thread, while the audio goes on. */
  long size = 0, length = 0;
  unsigned char *weights = read_file(argv[1], &size);
  int status = amp_prepare_saved(prepared, weights, size);
  free(weights);
  if (status != AMP_SUCCESS)
    fprintf(stderr, "%s: the weights are %s, so the first capture stays\n", argv[1],
            status == AMP_FOREIGN_WEIGHTS ? "of another architecture" : "damaged");

  unsigned char *wav = read_file(argv[2], &size);
  const unsigned char *format = find_chunk(wav, size, "fmt ", &length);
  require(format && length >= 16 && number_at(format + 2, 2) == 1 &&
              number_at(format + 14, 2) == 16,
          argv[2], "it should be a mono WAV file of 16 bits");
  unsigned char *samples = find_chunk(wav, size, "data", &length);
  require(samples != NULL, argv[2], "its samples are missing or cut off");

  long count = length / 2, middle = count / 2;
  for (long done = 0, block = 1; done < count; block = (block * 37 + 11) % AMP_BOUND_STEPS + 1) {
    if (done == middle && status == AMP_SUCCESS)
      amp_set_weights(context, prepared);
    long left = (done < middle ? middle : count) - done, steps = block < left ? block : left;
    process(samples + 2 * done, steps);
    done += steps;
  }

  FILE *out = fopen(argv[3], "wb");
  require(out && (long)fwrite(wav, 1, size, out) == size && fclose(out) == 0, argv[3],
          "cannot be written");
  free(wav);
  return 0;
}
