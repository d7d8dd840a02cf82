// What a compiled network looks like from outside. The header, the runtime and the tools read this.
#pragma once

#include "benday/Support/Array.h"

#include <optional>

namespace benday {

/// The one size that is left to run time. Shapes spell it `kExtent`.
struct Extent {
  std::string name;
  std::int64_t bound = 0;
};

/// A tensor that lives in the context from one call to the next, dense and row-major.
struct StateSlot {
  TensorInfo tensor;
  std::int64_t offsetBytes = 0;
  /// Whether `reset` restores it. Trained weights and optimizer state are not carried.
  bool carried = false;
};

/// What `run` returns. Code `FirstCheck + i` reports `Signature::checks[i]`.
enum Status : std::uint8_t { Success = 0, BadContext = 1, BadExtent = 2, FirstCheck = 16 };

/// An object compiled under the name `net` defines:
///
///     int  net_init(void *context);
///     int  net_run(void *context, [int64_t extent,] inputs..., outputs...);
///     int  net_run_array(void *context, int64_t extent, void *const *tensors);
///     void net_reset(void *context);
///     void net_set_parallel_for(void *context, net_parallel_for run, void *pool);
struct Signature {
  std::string name;
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
  std::optional<Extent> extent;
  std::vector<StateSlot> states;
  /// The message of each check that a call can fail.
  std::vector<std::string> checks;
  std::int64_t contextBytes = 0;
  std::int64_t constantBytes = 0;
  /// The most tasks that one `parallel_for` is given.
  int threads = 1;
};

inline constexpr std::int64_t kContextAlignment = 64;

} // namespace benday
