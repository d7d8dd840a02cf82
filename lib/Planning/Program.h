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
  /// The body of `@run`, or if a single step has a version of its own, the other version.
  mlir::Block &blockOfLongCalls();
  /// From then on, the nest's symbols have the values that it gives them.
  Kernel read(NestOp nest);
  /// Gives the kernel's op what the kernel has now, and its symbols their values.
  void store(const Kernel &kernel);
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
  void unbind(const Symbol &symbol) { symbolValues.erase(symbol); }
  /// Whether each of them has a value by now.
  bool knows(const Sizes &sizes) const;
  /// A size of a tensor, as an index in `@run`.
  Value sizeValue(const Size &size);
  /// The argument of `@run` for `symbol`. For one from data, that is the most that it has room for.
  Value argumentFor(const Symbol &symbol) const;
  /// The int64 of the context in which a call leaves the value of `size`.
  View slotFor(const Size &size);

  /// The caller's memory for a tensor, counting the inputs and then the outputs.
  View callerTensor(unsigned index, mlir::Type type);
  /// New memory, with axes nested as in `order`.
  View allocate(mlir::Type element, const Sizes &shape, IntsRef order, bool isConstant);
  View viewOf(ConstantOp op);
  View viewOf(WeightOp op) { return weight(op.getName(), op.getType()); }
  View viewOf(StateOp op);
  View addState(llvm::StringRef name, mlir::RankedTensorType type, Role role);

  /// `view`, moved on by `index * stride` elements.
  View shifted(View view, Value index, const Size &stride);
  /// `view` at `index` along its first axis.
  View row(const View &view, Value index);
  /// `count` elements of the view's buffer, from `view.shift + first` on, as a memref.
  Value memrefOf(const View &view, const Size &first, int64_t count);

  /// Builds a loop of `@run`, with `body` inside it.
  void loop(Value count, llvm::function_ref<void(Value)> body);
  /// A loop whose turns may run in any order. Threads share them, if they divide evenly.
  void independentLoop(const Size &count, int64_t threads, llvm::function_ref<void(Value)> body);
  /// Within a loop's body: from now on the loop's `symbol` is `value`, which is at most `limit`.
  void defineInLoop(const Size &symbol, Value value, const Size &limit);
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
  llvm::StringMap<View> states;
  llvm::DenseMap<SizesAttr, View> sizeSlots;
};

} // namespace benday::planning
