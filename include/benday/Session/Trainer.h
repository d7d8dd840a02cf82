#pragma once

#include "benday/Session/Stream.h"

namespace benday {

/// A stream whose calls are training steps. Its model was compiled with an optimizer.
class Trainer : public Stream {
public:
  using Stream::Stream;

  /// The names of the weights that a step changes, in the file's order.
  std::vector<std::string> trained() const;
  /// Those, and the other floating-point initializers, as they are now and in the file's order.
  std::vector<std::pair<std::string, Array>> weights() const;
  /// Writes the model that was given, with the trained weights, and for inference unless it is to
  /// go on `training`.
  void save(const std::string &path, bool training) const;

  /// The forward pass as in inference, perhaps with the loss. `run` takes its variants too, and
  /// lends them the weights.
  const Model &predictor(bool withLoss = false);
  /// The same if it has been made, which may take a compile; otherwise null.
  const Model *findPredictor(bool withLoss = false) const { return predictors[withLoss]; }

  /// Takes over the values of `next`, which may differ only in settings that are not constant.
  void setOptimizer(const Optimizer &next);

private:
  std::mutex predictorMutex;
  std::array<std::atomic<const Model *>, 2> predictors = {};
};

/// The bytes of `model` in standard ONNX. `statePath` is empty, or names state that a C program has
/// saved. Its weights then replace the model's, and the result is for inference.
std::string convertToOnnx(const ModelFile &model, const CompileOptions &options,
                          const std::string &statePath);
/// The same as a `.weights` file.
std::string convertToWeights(const ModelFile &model, const std::string &statePath);

} // namespace benday
