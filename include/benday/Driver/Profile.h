// Where the time of a call goes.
#pragma once

#include "benday/Driver/Compiler.h"
#include "benday/Formats/Npz.h"

namespace benday {

struct Profile {
  struct Entry {
    KernelSite site;
    /// Within one call of the model, however often a loop runs the kernel.
    double seconds = 0;
  };
  /// In the order of the program.
  std::vector<Entry> kernels;
  /// The median of one call.
  double seconds = 0;
};

/// Calls the model for about `duration` seconds, while another thread samples which kernel runs.
/// Inputs that are not given are random floats, or zeros. An open extent is at its bound.
Profile profile(const ModelFile &model, CompileOptions options, const NamedArrays &inputs,
                double duration);

/// The float32 FLOP/s of one core, on a matrix product that stays within its first cache.
double measurePeak();

} // namespace benday
