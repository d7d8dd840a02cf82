include "benday/Dialect/Contract.td"

def PreUniReplPass : TensorPass<"benday-pre-uni-repl"> {
  let summary = "Drops a sum of one tensor, or a pad of nothing, after a computed tensor";
  let description = [{
    The op must be the only reader of its input, so that the producer can take its place.
  }];
}

def Slice2SliceSubsamplePass : TensorPass<"benday-slice2slice-subsample"> {
  let summary = "Splits a slice with long steps into a slice with unit steps and a subsample";
  let description = [{
    The slice keeps each axis's direction, and the subsample takes over the lengths of the steps.
  }];
}

def PostNReplPass : TensorPass<"benday-post-n-repl"> {
  let summary = "Drops a sum of one tensor, or a pad of nothing, wherever it stands";
  let description = [{ Its readers read its input instead. }];
}

def OpToIdentityPass : TensorPass<"benday-op-to-identity"> {
  let summary = "Drops ops that give back their input";
  let description = [{
    These are a view, cast, concatenation or pooling that changes nothing, and a product with 1.
  }];
}

def TransposeToReshapePass : TensorPass<"benday-transpose-to-reshape"> {
  let summary = "Turns a transpose that moves only unit axes into a reshape";
  let description = [{ The elements keep their order, so it can merge with the reshapes beside it. }];
}

def ViewSimplifyPass : TensorPass<"benday-view-simplify"> {
  let summary = "Merges two reshapes, transposes, broadcasts or slices in a row";
  let description = [{ The merged view reads the input of the first. }];
}

def SumToAddPass : TensorPass<"benday-sum-to-add"> {
  let summary = "Turns a sum of two tensors into an addition";
  let description = [{ Longer sums are split when the layers are decomposed. }];
}

def PadSumPass : TensorPass<"benday-pad-sum"> {
  let summary = "Turns a sum of zero-padded tensors that lie side by side into their concatenation";
  let description = [{
    The gradient of a split has this form. Each part can then be computed straight into its place.
  }];
}

def NegativeOneScalePass : TensorPass<"benday-negative-one-scale"> {
  let summary = "Turns a product with -1 into a negation";
  let description = [{ The constant may be either operand. }];
}

def ExpandCastPass : TensorPass<"benday-expand-cast"> {
  let summary = "Casts before a broadcast instead of after it";
  let description = [{ Each element is then converted once. }];
}
