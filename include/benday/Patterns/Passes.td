include "mlir/Pass/PassBase.td"

def PreUniReplPass : Pass<"benday-pre-uni-repl", "mlir::func::FuncOp"> {
  let summary = "Drops a sum of one tensor, or a pad of nothing, after a computed tensor";
  let description = [{
    The op must be the only reader of its input, so that the producer can take its place.
  }];
}

def Slice2SliceSubsamplePass : Pass<"benday-slice2slice-subsample", "mlir::func::FuncOp"> {
  let summary = "Splits a slice with long steps into a slice with unit steps and a subsample";
  let description = [{
    The slice keeps each axis's direction, and the subsample takes over the lengths of the steps.
  }];
}
