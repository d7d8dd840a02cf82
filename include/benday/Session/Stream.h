#pragma once

#include "benday/Session/Model.h"
#include "benday/Storage/Npz.h"

namespace benday {

/// A series of calls to one model, each of which starts from the state that the last one left.
/// Calls from several threads take turns.
class Stream {
public:
  /// `seed` starts its random numbers in place of the model's.
  explicit Stream(std::shared_ptr<const Model> model, std::optional<std::uint64_t> seed = {});

  const Model &model() const { return *shared; }
  const std::shared_ptr<const Model> &sharedModel() const { return shared; }

  /// Lends `work` the context of one of the model's variants. The state follows from one variant to
  /// the next.
  void withContext(const SharedVariant &variant, llvm::function_ref<void(Context &)> work);
  /// Restores the carried tensors, and keeps trained weights.
  void reset();

  /// A copy of all state. A model that waits for a call to compile has only what has been set.
  NamedArrays state() const;
  /// Replaces the named state, or refuses and changes nothing. With `isWhole` it also refuses to
  /// leave any out. A model that waits for a call to compile may refuse only in that call.
  void setState(const NamedArrays &arrays, bool isWhole = false);

  /// A checkpoint is all state, so a run goes on from it as if it had never stopped.
  void saveCheckpoint(const std::string &path) const;
  /// Also takes the state that a C program has saved.
  void loadCheckpoint(const std::string &path);

  /// For a model with `Ranks`: the buffer in which the latest call left its gradients. Once that
  /// holds the sum of all ranks, `update` ends the step.
  std::pair<DType, std::span<std::byte>> exchanged();
  void update();

protected:
  /// Whether the model has been compiled for it, so that `state` is whole.
  bool hasStarted() const;
  bool hasState(const std::string &name) const;

  /// Takes over a model that `onlyPredicts`, so that it outlives the contexts of its variants.
  const Model &adopt(std::unique_ptr<const Model> predictor);

private:
  /// One `setState`.
  struct Request {
    NamedArrays arrays;
    bool isWhole = false;
  };
  /// Where the latest value of a piece of state is.
  struct Home {
    const StateSlot *slot;
    std::span<std::byte> bytes;
    const Variant *variant;
  };

  const StateSlot &exchangedSlot() const;
  std::span<std::byte> bytesInUse(const Home &home) const;
  void dropSpareContexts();
  void switchTo(const SharedVariant &variant);
  void lendStateTo(const SharedVariant &predictor);
  Context &moveStateTo(const SharedVariant &variant, bool onlyCarried);
  void checkFit(const Request &request, const Variant &variant) const;
  void checkWeights(const NamedArrays &arrays) const;
  void apply(const Request &request);

  std::shared_ptr<const Model> shared;
  std::vector<std::unique_ptr<const Model>> guests;
  std::optional<std::uint64_t> seed;
  mutable std::mutex mutex;
  std::map<SharedVariant, Context> contexts;
  std::map<std::string, Home> homes;
  /// The latest variant of the model, which says what state there is. Null until a call tells.
  SharedVariant layout;
  /// What was set while there was no layout to check it by.
  std::vector<Request> waiting;
  /// The variant whose context has the latest state, if any does.
  const Variant *current = nullptr;
  Context *currentContext = nullptr;
};

} // namespace benday
