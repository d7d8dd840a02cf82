#pragma once

#include "benday/Driver/Stream.h"

namespace benday {

/// A stream whose calls are training steps. Its model was compiled with an optimizer.
class Trainer : public Stream {
public:
  using Stream::Stream;

  /// The floating-point initializers as they are now, trained or not, in the file's order.
  std::vector<std::pair<std::string, Array>> weights() const;
  /// Writes the model that was given, with the trained weights.
  void save(const std::string &path) const;

  /// Takes over the values of `next`, which may differ only in settings that are not constant.
  void setOptimizer(const Optimizer &next);
};

/// The bytes of `model` in standard ONNX. `statePath` is empty, or names state that a C program has
/// saved, whose weights then replace the model's.
std::string convertToOnnx(const ModelFile &model, const CompileOptions &options,
                          const std::string &statePath);

} // namespace benday
