#pragma once

#include "onnx/onnx_pb.h"

#include <array>
#include <map>

namespace benday::formats {

/// The local functions of a model, which must outlive it.
class FunctionIndex {
public:
  explicit FunctionIndex(const onnx::ModelProto &model);
  /// Null if the node is no call of one.
  const onnx::FunctionProto *calledBy(const onnx::NodeProto &node) const;

private:
  std::map<std::array<std::string_view, 3>, const onnx::FunctionProto *> functions;
};

/// Counts the nodes of a model as it unfolds, and refuses too many or too deep a nesting.
class NodeBudget {
public:
  explicit NodeBudget(std::string label) : label(std::move(label)) {}
  /// The nodes lie `depth` levels deep, directly within the operator `owner`.
  void spend(std::int64_t nodes, const std::string &owner, int depth);

private:
  std::string label;
  std::int64_t total = 0;
};

/// Refuses a model with too many nodes or too deep a nesting, as it would be with its functions
/// inlined. A small file can describe a vast graph in that way.
void requireBoundedGraph(const onnx::ModelProto &model, const std::string &label);

/// Refuses a model in the text syntax that would overflow the stack of ONNX's parser.
void requireShallowText(std::string_view source, const std::string &label);

} // namespace benday::formats
