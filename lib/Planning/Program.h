#pragma once

#include "View.h"

#include "benday/Dialect/Tensor.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

#include <map>

namespace benday::planning {

/// `size` as an index.
Value buildSize(Builder &builder, const Size &size,
                llvm::function_ref<Value(const Symbol &)> valueOf);

/// The module under construction: `@run`, `@prepare`, their buffers and their kernels.
class Program {
public:
  Program(mlir::ModuleOp module, mlir::func::FuncOp source, bool marksCalls);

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

  /// `view`, moved on by `index * stride` elements.
  View shifted(View view, Value index, int64_t stride);
  /// `view` at `index` along its first axis.
  View row(const View &view, Value index);
  /// `count` elements of the view's buffer, from `view.shift + first` on, as a memref.
  Value memrefOf(Builder &at, const View &view, int64_t first, int64_t count);

  /// Builds a loop of `@run`, with `body` inside it.
  void loop(Value count, llvm::function_ref<void(Value)> body);
  /// A loop whose turns may run in any order. Threads share them, if they divide evenly.
  void independentLoop(int64_t count, int64_t threads, llvm::function_ref<void(Value)> body);
  /// Whether the current place is within such a share.
  bool isWithinThread() const;
  /// The outermost loop around the current place in which `view` does not change, if any.
  Operation *loopToLeave(const View &view) const;
  /// Whether `view` could be packed just once, in `@prepare` or before a loop.
  bool isInvariant(const View &view) const {
    return (view.buffer.isConstant && !view.shift) || loopToLeave(view);
  }

  /// An element of a vector of int64 in memory, as an index in `@run`.
  Value loadIndex(const View &vector, Value at);
  void storeIndex(Value index, const View &vector, Value at);

  /// Adds `kernel` to the module, or destroys it and returns an equal one that is there already.
  mlir::func::FuncOp addKernel(mlir::func::FuncOp kernel);
  /// If calls are marked, does so for this one of `@run`, which does `flops` each time.
  void mark(mlir::func::CallOp call, const std::string &loops, int64_t flops);
  /// Comes last, since calls are not made in the order in which they run.
  void numberMarkedCalls();

private:
  mlir::MemRefType bytesType(mlir::Type element, const Sizes &shape) const;
  View dense(Buffer buffer, mlir::Type element, const Sizes &shape, IntsRef order = {}) const;
  View addGlobal(llvm::StringRef stem, mlir::Type element, const Sizes &shape, IntsRef order = {});
  View addState(llvm::StringRef name, mlir::RankedTensorType type);
  View weight(llvm::StringRef name, mlir::RankedTensorType type);

  mlir::ModuleOp module;
  std::map<Symbol, Value> symbolValues;
  int64_t extentBound = 1;
  mlir::func::FuncOp prepare;
  mlir::func::FuncOp run;
  Builder prepareBuilder;
  Builder runBuilder;
  int64_t globalCount = 0;
  std::optional<View> runningKernel;
  llvm::StringMap<View> weights;
  llvm::StringMap<mlir::func::FuncOp> kernelsByText;
};

} // namespace benday::planning
