include "mlir/Pass/PassBase.td"

def VectorizePass : Pass<"benday-vectorize", "mlir::ModuleOp"> {
  let summary = "Turns each kernel into loops over register tiles of vectors";
  let description = [{
    The linalg ops of a kernel become one loop nest, tiled as its schedule says. Accumulators stay
    in registers, and the ops after the reduction run on them before anything is stored. The edges
    of an axis get smaller tiles of their own, so nothing outside a tensor is touched. A kernel
    that threads divide takes its part as a last argument, and is called from an `scf.parallel`.
  }];
  let dependentDialects = [
    "mlir::arith::ArithDialect", "mlir::scf::SCFDialect", "mlir::vector::VectorDialect"
  ];
}

def LowerToLLVMPass : Pass<"benday-lower-to-llvm", "mlir::ModuleOp"> {
  let summary = "Lowers vector code to the LLVM dialect";
  let description = [{
    Elementary functions become formulas on whole vectors, which call libm only for rare arguments.
    `plan.add_dot` becomes the instructions of the machine's `dot_unit`. Memrefs become bare pointers.
    `@run` returns a status, early where a check fails.
  }];
  let dependentDialects = [
    "mlir::cf::ControlFlowDialect", "mlir::LLVM::LLVMDialect", "mlir::scf::SCFDialect",
    "mlir::vector::VectorDialect"
  ];
}
