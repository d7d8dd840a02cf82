// This is C too, for the routines that go into objects.
#pragma once

#ifdef __cplusplus
namespace benday {
#endif

/// What the functions return. Code `FirstCheck + i` reports `Signature::checks[i]`.
enum Status : unsigned char {
  Success = 0,
  BadContext = 1,
  BadExtent = 2,
  UnsupportedCpu = 3,
  BadLearningRate = 4,
  DamagedState = 5,
  UnknownStateVersion = 6,
  ForeignState = 7,
  NonFinite = 8,
  DamagedWeights = 9,
  UnknownWeightsVersion = 10,
  ForeignWeights = 11,
  FixedWeightDiffers = 12,
  BadPrepared = 13,
  FirstCheck = 16,
};

#ifdef __cplusplus
} // namespace benday
#endif
