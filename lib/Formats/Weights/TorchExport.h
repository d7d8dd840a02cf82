// What PyTorch's two exporters leave in a file about the module's parameters.
#pragma once

#include "benday/Formats/StoredTensors.h"

#include "llvm/ADT/StringMap.h"
#include "llvm/ADT/StringSet.h"

namespace benday::formats {

class TorchExport {
public:
  explicit TorchExport(const onnx::ModelProto &model);

  /// Whether `stored` is a parameter, or is computed from one. Unset where the file does not say.
  std::optional<bool> isParameter(const StoredTensor &stored) const;

  /// The initializers that stand for several tensors of the module, which merely had equal values.
  std::vector<std::string> mergedInitializers() const;

private:
  struct Origin {
    bool isParameter = false;
    /// The arguments of the exported program that it was made from, such as "p_fc_weight".
    std::vector<std::string> placeholders;
  };

  const onnx::ModelProto &model;
  /// Of the initializers. Only the current exporter records them.
  llvm::StringMap<Origin> origins;
  /// The placeholders of the parameters that no initializer is made from.
  llvm::StringSet<> vanished;
};

} // namespace benday::formats
