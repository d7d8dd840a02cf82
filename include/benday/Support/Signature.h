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
  Derived, ///< Follows from the carried states, and is zeroed when they are set. No slot shows it.
};

/// A tensor that lives in the context from one call to the next, dense and row-major.
struct StateSlot {
  TensorInfo tensor;
  std::int64_t offsetBytes = 0;
  StateRole role = StateRole::Kept;
  /// Of a carried tensor that grows: along which of the model's axes. In `tensor` that axis comes
  /// first, and is as long as there is room for. The state `lengthName()` says how much is in use.
  std::optional<std::int64_t> growingAxis = std::nullopt;

  std::string lengthName() const { return lengthNameOf(tensor.name); }
  static std::string lengthNameOf(const std::string &state) { return state + "/length"; }

  bool isCarried() const { return role == StateRole::Carried; }
};

struct Draw {
  std::uint64_t seed = 0;
  /// Of the calls before this one.
  std::uint64_t count = 0;
};

/// Where in the context a call leaves the value of a size, as an int64.
struct SizeSlot {
  Size size;
  std::int64_t offsetBytes = 0;
};

/// The memory that a call needs beside its context, because the sizes of its buffers are formulas.
/// It is a row of shelves, each as long as the longest buffer that uses it. A symbol from data
/// counts with the most that the call has room for.
using Shelves = std::vector<Sizes>;

/// The function that runs one program: `NAME_run`, `NAME_predict` or `NAME_update`.
struct Entry {
  std::string name;
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
  /// Of each symbol from data, and of each axis of an output that is not fixed.
  std::vector<SizeSlot> sizes = {};
  Shelves shelves = {};
};

/// What a call can fail.
struct Check {
  std::string message;
  /// Whether it is about sizes, so that code for fixed ones might not fail.
  bool isAboutSizes = false;
  /// If the caller's sizes alone decide: what must not be negative.
  std::optional<Size> slack = std::nullopt;
  /// If it fails because the call has too little room for a symbol from data: that one.
  std::optional<Symbol> lacksRoomFor = std::nullopt;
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

/// Adds `prepare`, `prepare_saved` and `set_weights`.
struct WeightInterface {
  /// Of the model, as a file of weights carries it.
  std::string architecture;
  /// What `prepare` takes.
  std::vector<TensorInfo> tensors;
  /// Those of them that must be as they were in the compile.
  std::vector<std::string> compiledIn;
  std::int64_t preparedBytes = 0;
};

/// An object compiled under the name `net` defines the functions of its header, and for the
/// runtime these, the first for each entry:
///
///     int  net_run_array(void *context, void *shelves, const int64_t *sizes, void **tensors);
///     void net_restart(void *context);  // `net_init` without its checks
///
/// Where it `hasRings`, a history's `StateSlot` is only a copy. `net_settle(context)` brings those
/// up to date, and `net_resume(context)` makes the rings go on from them.
struct Signature {
  std::string name;
  /// "run" comes first. They share one context.
  std::vector<Entry> entries;
  /// The sizes that a call gives, in order, and then those that the data decides. For one of these,
  /// `sizes` has the most that the call has room for.
  std::vector<Symbol> symbols;
  std::vector<StateSlot> states;
  std::vector<Check> checks;
  /// Without the shelves, which in C follow it.
  std::int64_t contextBytes = 0;
  std::int64_t constantBytes = 0;
  /// The most tasks that one `parallel_for` is given.
  int threads = 1;
  std::optional<TrainingInterface> training;
  /// The flat buffer that the ranks of a trainer add up between `run` and `update`.
  std::optional<StateSlot> exchanged;
  bool hasRings = false;
  /// Adds `save_state` and `load_state`. It is the model's, as saved state carries it.
  std::optional<std::string> streamFingerprint;
  std::optional<WeightInterface> loadable;
  /// By how many of its steps the first output of a stream lags behind that of one whole run.
  std::int64_t delay = 0;

  const std::vector<TensorInfo> &inputs() const { return entries.front().inputs; }
  const std::vector<TensorInfo> &outputs() const { return entries.front().outputs; }
  /// How many of `symbols` a call gives.
  std::size_t givenSymbols() const;
  /// `size` in a call that gives `symbols` these values.
  std::int64_t valueOf(const Size &size, std::span<const std::int64_t> values) const;
  /// The same for a shape, where the symbols from data are anywhere up to their values.
  Shape peakShape(const TensorInfo &tensor, std::span<const std::int64_t> values) const;
  std::int64_t shelfBytes(std::span<const std::int64_t> values) const;
  /// As "batch is 2 and steps is 5".
  std::string describe(std::span<const std::int64_t> values) const;
  /// Of a context in C, with its shelves for any sizes within the bounds. Refuses a symbol without
  /// a bound, and a context that is over the limit.
  std::int64_t mostContextBytes() const;
};

inline constexpr std::int64_t kContextAlignment = 64;

} // namespace benday
