// Compiled code, loaded into this process.
#pragma once

#include "benday/Runtime/ThreadPool.h"
#include "benday/Support/Signature.h"

#include <cstdlib>

namespace benday {

/// Aligned as a context.
using AlignedMemory = std::unique_ptr<std::byte, decltype(&std::free)>;

/// A loaded shared library that defines the functions of `signature`.
class Executable {
public:
  Executable(std::string_view sharedLibrary, Signature signature);

  const Signature &signature() const { return interface; }
  /// The same code for other weights, which are those that its `WeightInterface` lists.
  Executable withWeights(const void *const *weights) const;

private:
  friend class Context;

  Signature interface;
  std::shared_ptr<void> library;
  int (*init)(void *context);
  void (*restart)(void *context);
  /// For each of the signature's entries.
  std::vector<int (*)(void *context, void *shelves, const std::int64_t *sizes,
                      void *const *tensors)>
      entries;
  void (*reset)(void *context);
  void (*setParallelFor)(void *context, decltype(&parallelFor) hook, void *pool);
  void (*settle)(void *context) = nullptr;
  void (*resume)(void *context) = nullptr;
  int (*prepare)(void *prepared, const void *const *weights) = nullptr;
  int (*setWeights)(void *context, const void *prepared) = nullptr;
  /// Null for the built-in weights.
  std::shared_ptr<void> prepared;
};

/// The scratch memory and state for one call at a time. Its executable must outlive it.
class Context {
public:
  explicit Context(const Executable &executable);

  const Signature &signature() const { return executable->signature(); }

  /// Makes room for a call that gives these sizes. Returns them, and then for each symbol from data
  /// the most that there is room for.
  std::span<const std::int64_t> reserve(std::span<const std::int64_t> given);
  /// After `reserve`. `tensors` are the inputs, then the outputs. Refuses with the message of a
  /// check that fails. Returns false, with no state changed, if the data called for more room: the
  /// next `reserve` makes that.
  [[nodiscard]] bool run(void *const *tensors);
  /// A size of an output, or a symbol from data, as the latest call left it.
  std::int64_t valueOf(const Size &size) const;
  /// Ends a training step whose gradients the ranks have added up.
  void update();
  /// Restores all state, as in a new context.
  void restart();
  /// Restores the carried state.
  void reset() { executable->reset(memory.get()); }

  /// Between `settle` and `resume`, these are the state. They need not be otherwise.
  std::span<std::byte> bytesOf(const StateSlot &slot) const;
  void settle();
  void resume();

private:
  void lendThreadsAndWeights();
  void guessRoom();

  const Executable *executable;

  AlignedMemory memory, shelves;
  std::int64_t shelfBytes = 0;
  /// What `reserve` last returned, and whether the shelves are known to suit that.
  std::vector<std::int64_t> sizes;
  bool isReserved = false;
};

} // namespace benday
