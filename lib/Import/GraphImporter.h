#pragma once

#include "LastingState.h"
#include "Node.h"

#include "benday/Import/Import.h"

#include "llvm/ADT/StringSet.h"

namespace onnx {
class GraphProto;
class NodeProto;
} // namespace onnx

namespace benday::importing {

/// Walks a model's graphs, keeps track of names, and hands each node to its operator's entry.
class GraphImporter {
  /// First, since `state` refers to it.
  ImportedGraph result;

public:
  GraphImporter(const ModelFile &model, const ImportOptions &options, mlir::MLIRContext &context);

  ImportedGraph run() &&;

  /// The tensor of that name in the graph being imported, or in one around it.
  Tensor lookup(const std::string &name);
  Item lookupItem(const std::string &name);
  Items importSubgraph(const onnx::GraphProto &graph, ArrayRef<Item> arguments);
  /// What `value` holds; see `Ancestry::evaluate` and `Node::valueFromData`. Fixing the inputs is
  /// no remedy for one that `isData`.
  Array valueOf(Value value, const std::string &what, ArrayRef<Tensor> kept = {},
                bool isData = false);
  /// As the functions of `Node`. A symbol is named after the tensor `name`.
  bool mayBecomeSymbol(Value count, bool isData) const;
  Symbol makeSymbol(const std::string &name, const Size &most);
  /// A small constant is written into the IR. Any other becomes a weight, named after `name`.
  Tensor makeConstant(const Array &array, const std::string &name, bool keepAsWeight = false);
  /// As `Node::carry`, for the node at the builder's location.
  std::pair<Tensor, Tensor> carry(llvm::StringRef role, Tensor initial);

  const WeightStore &weights() const { return result.weights; }
  mlir::func::FuncOp function() const { return result.function; }

  const ModelFile &model;
  const ImportOptions &options;
  Builder builder;
  LastingState state{builder, result.weights, options.seed};
  /// The step of each loop around the node being imported.
  Tensors loopSteps;
  /// How often each node, by its first output, has drawn: a graph may be called more than once.
  llvm::StringMap<int64_t> draws;

private:
  struct Scope {
    llvm::StringMap<Value> tensors;
    /// Sequences and empty optionals.
    llvm::StringMap<Item> containers;
    /// Imported on first use: a model may hold more than the chosen outputs need.
    llvm::StringMap<const onnx::TensorProto *> initializers;
    /// Where the graph may be cut: the last node that reads each name, and the one being imported.
    llvm::StringMap<size_t> lastReaders;
    size_t position = 0;
  };

  void enter(const onnx::GraphProto &graph);
  void define(Scope &scope, const std::string &name, const Item &item);
  Tensor addArgument(const std::string &name, DType dtype, const Sizes &shape);
  Item importArgument(const TensorInfo &input);
  void importInputs();
  void importNamedWeights();
  SmallVector<Value> importOutputs(ArrayRef<std::string> names);
  /// The named tensors that the current node or a later one reads.
  Tensors liveTensors();
  void importNodes(ArrayRef<const onnx::NodeProto *> nodes, ArrayRef<std::string> outputs);
  void importNode(const onnx::NodeProto &proto);
  Items applyOperator(const onnx::NodeProto &proto);
  Tensors importFunctionBody(Node &node, const onnx::NodeProto &proto);

  /// Within an operator's function body: the standard opset that it is written in.
  std::optional<int64_t> bodyOpset;
  /// The tensors of the main graph that nodes write.
  llvm::StringSet<> written;
  /// Of `ImportOptions::weights`, by the message that holds each in the file.
  llvm::DenseMap<const void *, Tensor> namedWeights;
  SmallVector<Scope, 1> scopes;
  int64_t importedNodes = 0;
  /// How many symbols have been named after each tensor.
  llvm::StringMap<int64_t> symbolCounts;
};

} // namespace benday::importing
