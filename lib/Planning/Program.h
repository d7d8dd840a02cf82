#pragma once

#include "Kernel.h"

#include "benday/Dialect/Tensor.h"

#include <map>

namespace benday::planning {

/// `size` as an index.
Value buildSize(Builder &builder, const Size &size,
                llvm::function_ref<Value(const Symbol &)> valueOf);

/// The module under construction: `@run`, `@prepare`, their buffers and their nests.
class Program {
public:
  /// Of a module that has the two functions. Both builders start at their ends.
  explicit Program(mlir::ModuleOp module);
  /// Adds the two functions for `source`, empty as yet.
  static void declare(func::FuncOp source);

  const Machine &machine() const { return description; }
  func::FuncOp runFunction() const { return run; }
  Kernel read(NestOp nest) const { return Kernel::read(nest, globals, description); }
  /// Calls `change` on each nest, with the builder of `@run` just before it, and stores the result
  /// unless it no longer has an op.
  void forEachNest(llvm::function_ref<void(Kernel &)> change);
  /// Adds a function or a global, under a name that nothing else has.
  void addSymbol(Operation *op) { globals.insert(op); }

  /// The builder of `@prepare` for constant work, and of `@run` for the rest.
  Builder &builder(bool isConstant = false) { return isConstant ? prepareBuilder : runBuilder; }
  void setLocation(mlir::Location location);

  /// From now on `symbol` is `value`.
  void bind(const Symbol &symbol, Value value) { symbolValues[symbol] = value; }
  /// A size of a tensor, as an index in `@run`.
  Value sizeValue(const Size &size);

  /// The caller's memory for a tensor, counting the inputs and then the outputs.
  View callerTensor(unsigned index, mlir::Type type);
  /// New memory, with axes nested as in `order`.
  View allocate(mlir::Type element, const Sizes &shape, IntsRef order, bool isConstant);
  View viewOf(ConstantOp op);
  View viewOf(WeightOp op) { return weight(op.getName(), op.getType()); }
  View viewOf(StateOp op);
  View addState(llvm::StringRef name, mlir::RankedTensorType type, Role role);

  /// `view`, moved on by `index * stride` elements.
  View shifted(View view, Value index, int64_t stride);
  /// `view` at `index` along its first axis.
  View row(const View &view, Value index);
  /// `count` elements of the view's buffer, from `view.shift + first` on, as a memref.
  Value memrefOf(const View &view, int64_t first, int64_t count);

  /// Builds a loop of `@run`, with `body` inside it.
  void loop(Value count, llvm::function_ref<void(Value)> body);
  /// A loop whose turns may run in any order. Threads share them, if they divide evenly.
  void independentLoop(int64_t count, int64_t threads, llvm::function_ref<void(Value)> body);
  /// Whether the current place is within such a share.
  bool isWithinThread() const;

  /// An element of a vector of int64 in memory, as an index in `@run`.
  Value loadIndex(const View &vector, Value at);
  void storeIndex(Value index, const View &vector, Value at);

private:
  View dense(Buffer buffer, mlir::Type element, const Sizes &shape, IntsRef order = {}) const;
  View addGlobal(llvm::StringRef stem, mlir::Type element, const Sizes &shape, IntsRef order = {});
  View addConstant(mlir::DenseElementsAttr value);
  View weight(llvm::StringRef name, mlir::RankedTensorType type);

  mlir::SymbolTable globals;
  Machine description;
  std::map<Symbol, Value> symbolValues;
  func::FuncOp prepare;
  func::FuncOp run;
  Builder prepareBuilder;
  Builder runBuilder;
  int64_t globalCount = 0;
  llvm::StringMap<View> weights;
};

} // namespace benday::planning
