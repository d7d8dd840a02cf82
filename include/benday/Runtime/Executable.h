// Compiled code, loaded into this process.
#pragma once

#include "benday/Runtime/ThreadPool.h"
#include "benday/Support/Signature.h"

#include <cstdlib>

namespace benday {

/// A loaded shared library that defines the functions of `signature`.
class Executable {
public:
  Executable(std::string_view sharedLibrary, Signature signature);

  const Signature &signature() const { return interface; }

private:
  friend class Context;

  Signature interface;
  std::shared_ptr<void> library;
  int (*init)(void *context);
  void (*restart)(void *context);
  /// For each of the signature's entries.
  std::vector<int (*)(void *context, const std::int64_t *sizes, void *const *tensors)> entries;
  void (*reset)(void *context);
  void (*setParallelFor)(void *context, decltype(&parallelFor) hook, void *pool);
};

/// The scratch memory and state for one call at a time. Its executable must outlive it.
class Context {
public:
  explicit Context(const Executable &executable);

  const Signature &signature() const { return executable->signature(); }

  /// `sizes` are for the signature's symbols, and `tensors` are the inputs, then the outputs.
  /// Refuses with the message of a check that fails.
  void run(std::span<const std::int64_t> sizes, void *const *tensors);
  /// Ends a training step whose gradients the ranks have added up.
  void update();
  /// Restores all state, as in a new context.
  void restart();
  /// Restores the carried state.
  void reset() { executable->reset(memory.get()); }

  std::span<std::byte> bytesOf(const StateSlot &slot) const;

private:
  void lendThreads();

  const Executable *executable;
  std::unique_ptr<std::byte, decltype(&std::free)> memory;
};

} // namespace benday
