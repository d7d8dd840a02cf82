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

/// A place at which the import cannot go on without the value of a tensor.
struct Cut {
  Value wanted;
  /// Tensors that later ops will use. They may use others too.
  SmallVector<Value> kept;
  /// The loop or branch at the end of the function that is still being built, if any.
  Operation *unfinished = nullptr;
};

struct ImportOptions {
  std::map<std::string, Sizes> shapes;
  std::map<std::string, Array> constants;
  /// Of sizes that the data decides, by name.
  std::map<std::string, int64_t> bounds;
  /// Whether such a size may become a symbol, and whether it may also where it follows from small
  /// inputs alone. Otherwise the import asks for its value.
  bool countsFromData = false;
  bool countsFromSmallInputs = false;
  /// Inputs that no wanted tensor depends on, and that the function shall not take.
  std::set<std::string> idle;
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
  /// Other stored tensors to keep so, such as those of Constant nodes, by `StoredTensor::name`.
  /// They may be integers of the main graph too.
  std::set<std::string> weights;
  /// Initializers that `keepWeights` leaves to fold.
  std::set<std::string> folded;
  /// Starts the series of random numbers.
  uint64_t seed = 0;
  /// Imports a training step: Dropout drops, and running statistics become state.
  bool training = false;
  /// Imports a chunk of a stream, and marks the scan of each recurrent layer for
  /// --benday-plan-stream.
  bool carryAll = false;
  /// The layers whose state is then carried, by the text of those marks.
  std::set<std::string> carriedLayers;
  /// Whether gradients may be taken.
  bool hasLoss = false;
  /// Compiles and runs a module whose function has no arguments and one result. This is how a
  /// constant that decides a shape is found when folding does not reach it.
  std::function<Array(mlir::ModuleOp, const WeightStore &)> evaluate;

  /// Set where the graph is imported for one call, in parts. The function's arguments are then the
  /// tensors of these, in the order of the graph's inputs.
  const std::map<std::string, Datum> *arguments = nullptr;
  /// With `arguments`: runs the function as far as it has been built.
  std::function<Array(const Cut &, const WeightStore &)> runUpTo;
};

/// How many of the function's results an output takes.
struct OutputLayout {
  /// In the order of the alternatives of a `Datum`.
  enum class Kind : std::uint8_t { Tensor, Sequence, Nothing };
  Kind kind = Kind::Tensor;
  size_t count = 1;
};

struct ImportedGraph {
  mlir::OwningOpRef<mlir::ModuleOp> module;
  mlir::func::FuncOp function;
  WeightStore weights;
  /// Only with `ImportOptions::arguments` can an output be other than a tensor.
  SmallVector<OutputLayout> outputs;
  /// The imported tensors of the main graph.
  llvm::StringMap<Value> tensors;
  /// `ImportOptions::weights`, and then the main graph's initializers that became weights.
  SmallVector<WeightOp> initializers;
  /// The weights whose values the import has gone by, as it does for a shape.
  std::set<std::string> decisive;
};

/// The model's inputs less the constant ones, with no size open.
std::vector<TensorInfo> resolveInputs(const ModelFile &model, const ImportOptions &options);

/// Imports the nodes that the requested tensors depend on.
ImportedGraph importModel(const ModelFile &model, const ImportOptions &options,
                          mlir::MLIRContext &context);

/// Makes `value` the last result of `function`.
void appendResult(mlir::func::FuncOp function, const std::string &name, Value value);

/// A module whose function takes `inputs`, holds copies of `ops`, and returns `outputs`.
mlir::OwningOpRef<mlir::ModuleOp> extractModule(ArrayRef<Operation *> ops, mlir::ValueRange inputs,
                                                mlir::ValueRange outputs);

/// The operators that have an entry, by name. Each comes with its first opset, and with whether
/// gradients pass from its float outputs to its float inputs.
std::map<std::string, std::pair<int64_t, bool>> listOperatorEntries();

/// The inputs of `model` on which none of `tensors` depends.
std::set<std::string> inputsNotNeededFor(const ModelFile &model, ArrayRef<std::string> tensors);

/// One line for each operator of `model` that the importer lacks, with the nodes that use it.
std::vector<std::string> findUnsupportedOperators(const ModelFile &model);

} // namespace benday
