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

def PostNReplPass : Pass<"benday-post-n-repl", "mlir::func::FuncOp"> {
  let summary = "Drops a sum of one tensor, or a pad of nothing, wherever it stands";
  let description = [{ Its readers read its input instead. }];
}

def OpToIdentityPass : Pass<"benday-op-to-identity", "mlir::func::FuncOp"> {
  let summary = "Drops ops that give back their input";
  let description = [{
    These are a view, cast, concatenation or pooling that changes nothing, and a product with 1.
  }];
}

def TransposeToReshapePass : Pass<"benday-transpose-to-reshape", "mlir::func::FuncOp"> {
  let summary = "Turns a transpose that moves only unit axes into a reshape";
  let description = [{ The elements keep their order, so it can merge with the reshapes beside it. }];
}

def ViewSimplifyPass : Pass<"benday-view-simplify", "mlir::func::FuncOp"> {
  let summary = "Merges two reshapes, transposes, broadcasts or slices in a row";
  let description = [{ Slices along the run-time extent stay as they are. }];
}

def SumToAddPass : Pass<"benday-sum-to-add", "mlir::func::FuncOp"> {
  let summary = "Turns a sum of two tensors into an addition";
  let description = [{ Longer sums are split when the layers are decomposed. }];
}

def PadSumPass : Pass<"benday-pad-sum", "mlir::func::FuncOp"> {
  let summary = "Turns a sum of zero-padded tensors that lie side by side into their concatenation";
  let description = [{
    The gradient of a split has this form. Each part can then be computed straight into its place.
  }];
}

def NegativeOneScalePass : Pass<"benday-negative-one-scale", "mlir::func::FuncOp"> {
  let summary = "Turns a product with -1 into a negation";
  let description = [{ The constant may be either operand. }];
}

def ExpandCastPass : Pass<"benday-expand-cast", "mlir::func::FuncOp"> {
  let summary = "Casts before a broadcast instead of after it";
  let description = [{ Each element is then converted once. }];
}
