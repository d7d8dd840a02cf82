// Where the time of a call goes.
#pragma once

#include "benday/Driver/Compiler.h"
#include "benday/Storage/Npz.h"

namespace benday {

struct Profile {
  struct Entry {
    KernelSite site;
    /// Within one call of the model, however often a loop runs the kernel.
    double seconds = 0;
    /// How often it was found running. The time is uncertain by about one in the root of this.
    std::int64_t samples = 0;
  };
  /// In the order of the program.
  std::vector<Entry> kernels;
  /// The median of one call.
  double seconds = 0;
  /// The most float32 FLOP/s that the threads were seen to reach, on a matrix product that stays
  /// within the first cache or in a well-sampled kernel of this model.
  double peak = 0;
};

/// Fewer samples than this say too little about a kernel's speed.
inline constexpr std::int64_t kReliableSamples = 100;

/// Calls the model for about `duration` seconds, while another thread samples which kernel runs.
/// Inputs that are not given are random floats, or zeros. An open extent is at its bound.
Profile profile(const ModelFile &model, CompileOptions options, const NamedArrays &inputs,
                double duration);

} // namespace benday
