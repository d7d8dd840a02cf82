#pragma once

#include "onnx/onnx_pb.h"
#include "llvm/ADT/STLFunctionalExtras.h"

namespace benday::formats {

/// Visits `graph`, and then the branches and bodies within it.
inline void forEachGraph(const onnx::GraphProto &graph,
                         llvm::function_ref<void(const onnx::GraphProto &)> visit) {
  visit(graph);
  for (const onnx::NodeProto &node : graph.node())
    for (const onnx::AttributeProto &attribute : node.attribute())
      if (attribute.has_g())
        forEachGraph(attribute.g(), visit);
}

/// A node comes after those whose results it reads.
inline void forEachNode(const onnx::GraphProto &graph,
                        llvm::function_ref<void(const onnx::NodeProto &)> visit) {
  forEachGraph(graph, [&](const onnx::GraphProto &each) {
    for (const onnx::NodeProto &node : each.node())
      visit(node);
  });
}

/// Null if the node lacks it.
inline const onnx::AttributeProto *findAttribute(const onnx::NodeProto &node,
                                                 std::string_view name) {
  auto found = std::ranges::find(node.attribute(), name, &onnx::AttributeProto::name);
  return found == node.attribute().end() ? nullptr : &*found;
}

/// Whether `node` is a batch norm that uses the statistics of its batch.
inline bool normalizesByBatch(const onnx::NodeProto &node) {
  const onnx::AttributeProto *mode = findAttribute(node, "training_mode");
  return node.op_type() == "BatchNormalization" && node.input_size() == 5 &&
         (node.output_size() > 1 || (mode && (mode->i() != 0 || mode->has_ref_attr_name())));
}

} // namespace benday::formats
