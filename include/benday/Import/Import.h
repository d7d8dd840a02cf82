// From an ONNX model to the benday dialect.
#pragma once

#include "benday/Dialect/Ops.h"
#include "benday/Formats/ModelFile.h"
#include "benday/Support/Error.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"

namespace benday {

/// The data of each `benday.weight`, by its name.
using WeightStore = llvm::StringMap<Array>;

/// A refusal of `carryAll` that no choice of shapes would lift.
class CannotStream : public Error {
public:
  using Error::Error;
};

struct ImportOptions {
  std::map<std::string, Shape> shapes;
  std::map<std::string, Array> constants;
  /// The largest run-time extent, if `shapes` has one.
  int64_t extentBound = 0;
  /// The function's results. Empty means the graph's outputs.
  std::vector<std::string> outputs;
  /// Off where the caller gives the function its results, from `alsoNeeded`.
  bool wantsOutputs = true;
  /// Further tensors to import, for `ImportedGraph::tensors`.
  std::vector<std::string> alsoNeeded;
  /// Tensors whose gradients will be asked for.
  std::vector<std::string> watched;
  /// Keeps even the smallest float initializers as weights, so that they can be trained.
  bool keepWeights = false;
  /// Imports a training step: Dropout drops, and running statistics become state.
  bool training = false;
  /// Carries the state of every recurrent layer, and the history of every causal convolution.
  bool carryAll = false;
  /// A loss mixes the time steps of a chunk, which `carryAll` then allows.
  bool hasLoss = false;
  /// Compiles and runs a module whose function has no arguments and one result. This is how a
  /// constant that decides a shape is found when folding does not reach it.
  std::function<Array(mlir::ModuleOp, const WeightStore &)> evaluate;
};

struct ImportedGraph {
  mlir::OwningOpRef<mlir::ModuleOp> module;
  mlir::func::FuncOp function;
  WeightStore weights;
  /// The imported tensors of the main graph.
  llvm::StringMap<Value> tensors;
  /// The main graph's initializers that became weights, in the order of the file.
  SmallVector<WeightOp> initializers;
};

/// Imports the nodes that the requested tensors depend on.
ImportedGraph importModel(const ModelFile &model, const ImportOptions &options,
                          mlir::MLIRContext &context);

/// One line for each operator of `model` that the importer lacks, with the nodes that use it.
std::vector<std::string> findUnsupportedOperators(const ModelFile &model);

} // namespace benday
