include "mlir/Pass/PassBase.td"

def LowerToLinalgPass : Pass<"benday-lower-to-linalg", "mlir::ModuleOp"> {
  let summary = "Chooses layouts and tiles, and outlines each kernel as linalg on strided memory";
  let description = [{
    The function becomes `@run`, which calls the kernels, and `@prepare`, which computes and packs
    constants once. Views become strides, and producers write straight into the concatenations,
    paddings, outputs and states that their results go to. Equal kernels share one function.
  }];
  let options = [
    Option<"vectorBytes", "vector-bytes", "int64_t", "32", "The size of a vector register">,
    Option<"registers", "registers", "int64_t", "16", "The number of vector registers">,
    Option<"cacheBytes", "cache-bytes", "int64_t", "524288", "The size of one core's cache">,
    Option<"unrolledSteps", "unrolled-steps", "int64_t", "1", "The steps of a long sum in one trip">,
    Option<"threads", "threads", "int64_t", "1", "The most parts that a kernel is split into">,
    Option<"marksCalls", "mark-calls", "bool", "false", "Keep the running kernel's number in a state">
  ];
  let dependentDialects = [
    "mlir::arith::ArithDialect", "mlir::cf::ControlFlowDialect", "mlir::linalg::LinalgDialect",
    "mlir::math::MathDialect", "mlir::memref::MemRefDialect", "mlir::scf::SCFDialect",
    "mlir::vector::VectorDialect"
  ];
}

def PlanMemoryPass : Pass<"benday-plan-memory", "mlir::ModuleOp"> {
  let summary = "Gives every buffer a place in the context or among the constants";
  let description = [{
    Scratch buffers whose lifetimes do not overlap share memory. `@run` gains the context and the
    constants as its first arguments, and `@prepare` the constants.
  }];
  let dependentDialects = ["mlir::arith::ArithDialect", "mlir::memref::MemRefDialect"];
}
