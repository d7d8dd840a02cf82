// Calls that remember: carried tensors, and the weights of a training run.
#pragma once

#include "benday/Driver/Model.h"

namespace benday {

/// A series of calls to one model, each of which starts from the state that the last one left.
/// Calls from several threads take turns.
class Stream {
public:
  explicit Stream(std::shared_ptr<const Model> model) : shared(std::move(model)) {}

  const Model &model() const { return *shared; }

  /// `variant` is the model's for `arguments`. The state follows from one variant to the next.
  void run(const Variant &variant, Arguments arguments, std::span<void *const> outputs);
  /// Restores the carried tensors, and keeps trained weights.
  void reset();

protected:
  /// Copies of the state that `reset` keeps. Empty before the first call.
  std::map<std::string, Array> lastingState() const;

private:
  void switchTo(const Variant &variant);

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
};

/// A stream whose calls are training steps. Its model was compiled with an optimizer.
class Trainer : public Stream {
public:
  using Stream::Stream;

  /// The floating-point initializers as they are now, trained or not, in the file's order.
  std::vector<std::pair<std::string, Array>> weights() const;
  /// Writes the model that was given, with the trained weights.
  void save(const std::string &path) const;
};

} // namespace benday
