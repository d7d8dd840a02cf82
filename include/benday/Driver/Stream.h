#pragma once

#include "benday/Driver/Model.h"
#include "benday/Formats/Npz.h"

namespace benday {

/// A series of calls to one model, each of which starts from the state that the last one left.
/// Calls from several threads take turns.
class Stream {
public:
  explicit Stream(std::shared_ptr<const Model> model);

  const Model &model() const { return *shared; }
  const std::shared_ptr<const Model> &sharedModel() const { return shared; }

  /// `variant` is the model's for `arguments`. The state follows from one variant to the next.
  void run(const Variant &variant, Arguments arguments, std::span<void *const> outputs);
  /// Restores the carried tensors, and keeps trained weights.
  void reset();

  /// A copy of all state. A model that waits for a call to compile has only what has been set.
  NamedArrays state() const;
  /// Replaces the named state, or refuses and changes nothing. With `isWhole` it also refuses to
  /// leave any out. A model that waits for a call to compile refuses in that call.
  void setState(const NamedArrays &arrays, bool isWhole = false);

  /// A checkpoint is all state, so a run goes on from it as if it had never stopped.
  void saveCheckpoint(const std::string &path) const;
  /// Also takes the state that a C program has saved.
  void loadCheckpoint(const std::string &path);

  /// For a model with `Ranks`: the buffer in which the latest call left its gradients. Once that
  /// holds the sum of all ranks, `update` ends the step.
  std::pair<DType, std::span<std::byte>> exchanged();
  void update();

private:
  /// Whether the model has been compiled for it, so that `state` is whole.
  bool hasStarted() const;
  const StateSlot &exchangedSlot() const;
  void switchTo(const Variant &variant);
  void checkFit(const NamedArrays &arrays, bool isWhole, const Variant &variant) const;

  /// Where the latest value of a piece of state is.
  struct Home {
    const StateSlot *slot;
    std::span<std::byte> bytes;
  };

  std::shared_ptr<const Model> shared;
  mutable std::mutex mutex;
  std::map<const Variant *, Context> contexts;
  std::map<std::string, Home> homes;
  const Variant *current = nullptr;
  Context *currentContext = nullptr;
  /// State that was set while no variant was current.
  NamedArrays waiting;
  bool waitingIsWhole = false;
};

} // namespace benday
