include "benday/Dialect/Contract.td"

def PrunePass : TensorPass<"benday-prune"> {
  let summary = "Removes ops, and operands and outputs of scans, that nothing uses";
  let description = [{
    An unused op would count as a reader of its operands, and so force them into memory.
  }];
}

def AddSingleStepPass : Pass<"benday-add-single-step", "mlir::ModuleOp"> {
  let summary = "Gives a stream with `hidden` histories a second function, for calls of one step";
  let description = [{
    `@single_step` is the function with its only symbol fixed at 1. It is fused and tiled by itself, and
    `--benday-place` makes it a branch of `@run`, with the same states and rings.
  }];
}

def AvoidDoublesPass : TensorPass<"benday-avoid-doubles"> {
  let summary = "Computes in float32 what is float64 only for accuracy, where the CPU has no float64";
  let description = [{
    That is all that follows from a `lazy` cast to float64 and from constants, as a norm or a Fourier
    transform of float32 does. A float64 of the model's own stays.
  }];
  let dependentDialects = ["benday::BendayDialect"];
}

def MoveNarrowPass : TensorPass<"benday-move-narrow"> {
  let summary = "Moves quantised numbers while they are still integers";
  let description = [{
    Views, padding with zeros, concatenation, gathers and max pools that follow a `benday.dequantize`
    come before it. A `benday.quantize` that undoes a `benday.dequantize` goes. No result changes.
  }];
  let dependentDialects = ["benday::BendayDialect"];
}

def HoistScalesPass : TensorPass<"benday-hoist-scales"> {
  let summary = "Takes the scales of quantised operands out of products and sums";
  let description = [{
    A product or a convolution of two quantised tensors of bytes becomes one of int32, of the bytes
    less their zero points, and its result is scaled. That is the form in which the `QLinear` and
    `Integer` operators arrive. Sums and average pools become integer sums. Where only the weights
    are quantised, their scale moves to the result; weights with a scale for each block are decoded
    as terms, and those of four bits lie two in a byte.
  }];
  let dependentDialects = ["benday::BendayDialect"];
}

def FoldScalesPass : TensorPass<"benday-fold-scales"> {
  let summary = "Folds the division of a `benday.quantize` into the scales before it";
  let description = [{
    Requantising a sum then takes one product. A ReLU or a clip goes if the type's range does its
    work. This may move a result that lies almost halfway between two steps to the other one.
  }];
  let dependentDialects = ["benday::BendayDialect"];
}

def DotProductsPass : TensorPass<"benday-dot-products"> {
  let summary = "Writes products of bytes as sums of `benday.dot`";
  let description = [{
    The machine's `dot_unit` says how many terms a word holds, and of which type the activations
    must be. The weights become signed bytes, and the zero points a correction of the sum. A
    depthwise convolution takes one term in each lane. Every sum stays exact.
  }];
  let dependentDialects = ["benday::BendayDialect"];
}

def AttentionPass : TensorPass<"benday-attention"> {
  let summary = "Spares attention the memory for its scores, and those that a causal mask hides";
  let description = [{
    Between its two products, the softmax leaves its division to the smaller result. Many keys then go
    through a scan, a block at a time, with a running maximum and sum for each query. Long attention
    with a mask for each query and key gets a branch. If the mask hides all later keys, the queries
    go in blocks, of which each reads only the keys up to its last query. A constant mask is examined
    in `@prepare`, and any other in each call. An infinity or a NaN that is hidden then has no effect.
  }];
  let dependentDialects = ["benday::BendayDialect"];
}

def WinogradPass : TensorPass<"benday-winograd"> {
  let summary = "Computes convolutions with fewer products, where an estimate says that it pays";
  let description = [{
    A float32 convolution of stride 1, with constant weights and up to five taps along one or two
    axes, becomes a transform of tiles of its input, a matrix product for each point of a tile, and a
    transform back, which also takes in a bias and a ReLU. That rounds more, and spreads an infinity or a NaN over the whole tile. The
    weights grow by up to four times, so small images with many channels are left alone. So is a result
    that is soon cut to whole numbers. Weights that change between calls qualify only in a transposed
    convolution, which the gradient of an input is.
  }];
  let options = [
    Option<"vectorBytes", "vector-bytes", "int64_t", "-1", "The size of a vector register, in place of the machine's">
  ];
  let dependentDialects = ["benday::BendayDialect"];
}

def DecomposePass : TensorPass<"benday-decompose"> {
  let summary = "Rewrites layers as views, elementwise ops and reductions";
  let description = [{
    A matrix product or a convolution becomes the sum of a product of two views, pooling a
    reduction of a window, and the norms their formulas. After this one kind of loop nest serves
    every layer. A scan of a single step becomes its body. Constant factors move from the operands
    of a matrix product to its result, which changes rounding. A product that is only read in a few
    blocks of columns, as the gates of a cell are, becomes a product for each block; in a step of a
    scan, so does elementwise work, and a product over up to four terms is written out. A very
    long sum runs in float64. A convolution along one axis with few channels gets that axis as its lanes.
  }];
  let dependentDialects = ["benday::BendayDialect"];
}

def RoundProductsPass : TensorPass<"benday-round-products"> {
  let summary = "Rounds the operands of float32 products to bfloat16";
  let description = [{
    Where the machine's `bfloat_terms` is 2, both operands are rounded where they are made, and the
    sum is one of `benday.dot` over pairs. Elsewhere only constant weights are rounded, and the kernel
    widens them as it reads. Depthwise convolutions and quantised weights stay as they are, and so
    does an operand that is computed in each call for fewer than eight readers.
  }];
  let dependentDialects = ["benday::BendayDialect"];
}

def SplitSumsPass : TensorPass<"benday-split-sums"> {
  let summary = "Cuts a long sum of products into parts that fit the cache";
  let description = [{
    The tiles of a matrix product read the same operands again and again, each along the whole sum.
    Each part becomes a kernel that adds to the one before it. This changes rounding.
  }];
  let dependentDialects = ["benday::BendayDialect"];
}

def SinkViewsPass : TensorPass<"benday-sink-views"> {
  let summary = "Moves reshapes and transposes past the elementwise ops that follow them";
  let description = [{
    Such a view would keep an elementwise op from fusing with the op before the view. The cast of
    an input of bytes has no op before it, so it moves the other way, to fuse with its readers.
  }];
  let dependentDialects = ["benday::BendayDialect"];
}

def FusePass : TensorPass<"benday-fuse"> {
  let summary = "Groups elementwise ops and reductions into kernels";
  let description = [{
    An elementwise op with one user goes with that user. Any other joins the kernel of its latest
    operand, if it reads that kernel at its own position. Reductions over a common operand, such
    as the gates of a recurrent cell, share a kernel, and so do ops of one shape on slices of one
    tensor. What follows from constants alone stays apart, and comes first.
  }];
  let dependentDialects = ["benday::BendayDialect"];
}
