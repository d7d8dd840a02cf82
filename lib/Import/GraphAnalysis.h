// What can be told from an ONNX graph without importing it.
#pragma once

#include "benday/Import/Import.h"

#include "llvm/ADT/StringSet.h"

namespace onnx {
class GraphProto;
class NodeProto;
} // namespace onnx

namespace benday::importing {

using NodeList = SmallVector<const onnx::NodeProto *>;

/// The nodes of `graph` that the named tensors depend on, in the graph's order. A node whose job
/// is to write a weight is always needed.
NodeList nodesNeededFor(const onnx::GraphProto &graph, ArrayRef<std::string> tensors);
/// For each name, the position of the last of `nodes` that reads it. `outputs` are read after all.
llvm::StringMap<size_t> lastReadersAmong(ArrayRef<const onnx::NodeProto *> nodes,
                                         ArrayRef<std::string> outputs);
/// The tensors that `nodes`, or the graphs within them, give a new value for the next call.
llvm::StringSet<> tensorsWrittenBy(const NodeList &nodes, bool isTraining);

/// The name of the node's operator in the `OperatorTable`.
std::string operatorName(const onnx::NodeProto &node);
/// The version of the node's domain that `model` uses, or 0.
int64_t opsetOf(const onnx::NodeProto &node, const ModelFile &model);
/// The node's own name, or else its first output's.
std::string nodeName(const onnx::NodeProto &node);

/// As `findUnsupportedOperators`, for `nodes` and the graphs within them.
std::vector<std::string> unsupportedAmong(const NodeList &nodes, const ModelFile &model);

} // namespace benday::importing
