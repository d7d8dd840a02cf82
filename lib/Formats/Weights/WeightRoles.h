// What a stored tensor does in its graph, as far as the nodes tell without shapes.
#pragma once

#include "benday/Formats/StoredTensors.h"

#include "llvm/ADT/StringMap.h"
#include "llvm/ADT/StringSet.h"

namespace benday::formats {

class WeightRoles {
public:
  WeightRoles(const onnx::ModelProto &model, const std::vector<StoredTensor> &stored);

  /// The tensors from which a gradient may come to `loss`.
  llvm::StringSet<> sourcesOf(const std::string &loss) const;
  /// Whether it is the weight, bias or scale of a product, convolution, recurrent layer, embedding,
  /// normalization or PRelu.
  bool belongsToLayer(const StoredTensor &stored) const;
  bool isOnlyAnExponent(const StoredTensor &stored) const;

private:
  struct Use {
    const onnx::NodeProto *node;
    int index;
  };

  /// The uses of a tensor and of its rearrangements and multiples, other than making those.
  std::vector<Use> usesOf(const StoredTensor &stored) const;
  /// Whether `use` scales a weight, as weight normalization does.
  bool scales(Use use, const StoredTensor &stored) const;
  /// The node that computes a tensor or what that is a rearrangement of; null for an input.
  const onnx::NodeProto *sourceOf(std::string tensor) const;
  bool rearranges(const onnx::NodeProto &node, int index) const;
  bool isNormalized(const std::string &tensor) const;
  /// Whether the tensor is the result of a layer that has no bias yet.
  bool lacksBias(const std::string &tensor, bool ofOneUnit) const;
  bool hasOneUnit(const onnx::NodeProto &layer) const;

  llvm::StringMap<const onnx::NodeProto *> producers;
  llvm::StringMap<std::vector<Use>> readers;
  llvm::StringMap<Shape> storedShapes;
  /// The tensors that follow from no input.
  llvm::StringSet<> fixed;
};

} // namespace benday::formats
