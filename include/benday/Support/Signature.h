// What a compiled network looks like from outside. The header, the runtime and the tools read this.
#pragma once

#include "benday/Support/Array.h"

#include <algorithm>

namespace benday {

/// A tensor that lives in the context from one call to the next, dense and row-major.
struct StateSlot {
  TensorInfo tensor;
  std::int64_t offsetBytes = 0;
  /// Whether `reset` restores it. Trained weights and optimizer state are not carried.
  bool carried = false;
};

/// The state from which a call's random numbers follow. It holds a `Draw`.
inline constexpr const char *kRandomState = "Random___state";
struct Draw {
  std::uint64_t seed = 0;
  /// Of the calls before this one.
  std::uint64_t count = 0;
};

/// What the functions return. Code `FirstCheck + i` reports `Signature::checks[i]`.
enum Status : std::uint8_t {
  Success = 0,
  BadContext = 1,
  BadExtent = 2,
  UnsupportedCpu = 3,
  BadLearningRate = 4,
  DamagedState = 5,
  UnknownStateVersion = 6,
  ForeignState = 7,
  NonFinite = 8,
  FirstCheck = 16,
};

/// A second function on the context of `run`, with the same state and the same extent.
struct Companion {
  /// "predict" or "update".
  std::string name;
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
  /// Where its own checks begin in `Signature::checks`.
  std::int64_t firstCheck = 0;
};

/// Adds `set_learning_rate`, `save` and `load` to a training step.
struct TrainingInterface {
  /// Of the model, as saved state carries it.
  std::string fingerprint;
  /// Where in the context the rate is, as a float64.
  std::int64_t learningRateOffsetBytes = 0;
  /// Of a step that skips what is not finite: where the byte is that says whether the latest did.
  std::optional<std::int64_t> skippedOffsetBytes = std::nullopt;
};

/// An object compiled under the name `net` defines the functions of its header, and for the
/// runtime these two:
///
///     int  net_run_array(void *context, int64_t extent, void *const *tensors);
///     void net_restart(void *context);  // `net_init` without its checks
struct Signature {
  std::string name;
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
  /// The sizes that a call gives, in order.
  std::vector<Symbol> symbols;
  std::vector<StateSlot> states;
  /// The message of each check that a call can fail.
  std::vector<std::string> checks;
  std::int64_t contextBytes = 0;
  std::int64_t constantBytes = 0;
  /// The most tasks that one `parallel_for` is given.
  int threads = 1;
  std::optional<Companion> companion;
  std::optional<TrainingInterface> training;
  /// The flat buffer that the ranks of a trainer add up between `run` and `update`.
  std::optional<StateSlot> exchanged;

  /// `size` in a call that gives `symbols` these values.
  std::int64_t valueOf(const Size &size, std::span<const std::int64_t> values) const {
    return size.isFixed() ? size.constant() : size.valueFor([&](const Symbol &symbol) {
      return values[std::ranges::find(symbols, symbol) - symbols.begin()];
    });
  }
};

inline constexpr std::int64_t kContextAlignment = 64;

} // namespace benday
