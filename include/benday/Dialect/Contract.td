include "mlir/Pass/PassBase.td"

// See `TensorPass` in Contract.h.
class TensorPass<string name> : Pass<name, "mlir::func::FuncOp"> {
  let baseClass = "::benday::TensorPass";
}
