// What a compiled network looks like from outside. The header, the runtime and the tools read this.
#pragma once

#include "benday/Support/Array.h"
#include "benday/Support/Status.h"

#include <algorithm>

namespace benday {

enum class StateRole : std::uint8_t {
  Kept,      ///< A trained weight, or the optimizer's state.
  Carried,   ///< Part of a stream. Only this is restored by `reset`.
  Random,    ///< The `Draw` from which a call's random numbers follow.
  Exchanged, ///< What the ranks of a trainer add up. These lie together, and have one type.
  Skipped,   ///< Whether the latest step changed nothing, since it met a value that is not finite.
  Marker,    ///< The number of the kernel that is running, for the profiler.
};

/// A tensor that lives in the context from one call to the next, dense and row-major.
struct StateSlot {
  TensorInfo tensor;
  std::int64_t offsetBytes = 0;
  StateRole role = StateRole::Kept;

  bool isCarried() const { return role == StateRole::Carried; }
};

struct Draw {
  std::uint64_t seed = 0;
  /// Of the calls before this one.
  std::uint64_t count = 0;
};

/// The function that runs one program: `NAME_run`, `NAME_predict` or `NAME_update`.
struct Entry {
  std::string name;
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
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
/// runtime these, the first for each entry:
///
///     int  net_run_array(void *context, const int64_t *sizes, void *const *tensors);
///     void net_restart(void *context);  // `net_init` without its checks
struct Signature {
  std::string name;
  /// "run" comes first. They share one context.
  std::vector<Entry> entries;
  /// The sizes that a call gives, in order.
  std::vector<Symbol> symbols;
  std::vector<StateSlot> states;
  /// The message of each check that a call can fail.
  std::vector<std::string> checks;
  std::int64_t contextBytes = 0;
  std::int64_t constantBytes = 0;
  /// The most tasks that one `parallel_for` is given.
  int threads = 1;
  std::optional<TrainingInterface> training;
  /// The flat buffer that the ranks of a trainer add up between `run` and `update`.
  std::optional<StateSlot> exchanged;

  const std::vector<TensorInfo> &inputs() const { return entries.front().inputs; }
  const std::vector<TensorInfo> &outputs() const { return entries.front().outputs; }
  /// `size` in a call that gives `symbols` these values.
  std::int64_t valueOf(const Size &size, std::span<const std::int64_t> values) const {
    return size.isFixed() ? size.constant() : size.valueFor([&](const Symbol &symbol) {
      return values[std::ranges::find(symbols, symbol) - symbols.begin()];
    });
  }
};

inline constexpr std::int64_t kContextAlignment = 64;

} // namespace benday
