// Ops that move elements without computing on them. Shapes.cpp checks their constraints.
// Where one depends on the sizes of a call, a `benday.require` must see to it.

#ifndef BENDAY_DIALECT_MOVEMENTOPS_TD
#define BENDAY_DIALECT_MOVEMENTOPS_TD

include "benday/Dialect/Base.td"

// A view needs no code: planning turns it into an offset and strides.
class Benday_ViewOp<string mnemonic, dag attributes, string format>
    : Benday_Op<mnemonic, [Pure, SameOperandsAndResultElementType]> {
  let arguments = !con((ins Benday_Tensor:$input), attributes);
  let results = (outs Benday_Tensor:$result);
  let assemblyFormat = "$input " # format # " attr-dict `:` type($input) `->` type($result)";
  let hasVerifier = 1;
}

def Benday_ReshapeOp : Benday_ViewOp<"reshape", (ins), ""> {
  let summary = "The same elements in the same order, under another shape";
  let description = [{
    (C1) The element counts agree.

    Example: `benday.reshape %x : tensor<?x6xf32> -> tensor<?x2x3xf32>`
  }];
}

def Benday_TransposeOp : Benday_ViewOp<"transpose", (ins DenseI64ArrayAttr:$perm), "$perm"> {
  let summary = "Reorders the axes";
  let description = [{
    (C1) `perm` lists each axis once. (C2) Result axis i is input axis `perm[i]`.

    Example: `benday.transpose %x [1, 0] : tensor<2x3xf32> -> tensor<3x2xf32>`
  }];
}

def Benday_BroadcastOp : Benday_ViewOp<"broadcast", (ins), ""> {
  let summary = "Repeats the input along new leading axes and along axes of size 1";
  let description = [{
    (C1) Counting from the last, each input axis has the result's size or size 1.

    Example: `benday.broadcast %bias : tensor<3xf32> -> tensor<2x3xf32>`
  }];
}

def Benday_SliceOp : Benday_ViewOp<"slice", (ins Benday_SizeList:$starts, DenseI64ArrayAttr:$steps),
                                   "`starts` custom<SizeList>($starts) `steps` $steps"> {
  let summary = "Takes elements `starts + i * steps`, as many as the result holds";
  let description = [{
    (C1) There is a start and a non-zero step for each axis. (C2) Every element taken exists.
    Along `?`, a start that is a negative number counts from the end.

    Example: `benday.slice %x starts [4] steps [-2] : tensor<5xf32> -> tensor<2xf32>`
  }];
  let extraClassDeclaration = [{
    /// The starts, all counted from the beginning.
    Sizes getFirsts();
  }];
}

def Benday_SubsampleOp : Benday_ViewOp<"subsample", (ins DenseI64ArrayAttr:$strides), "$strides"> {
  let summary = "Takes every `strides`-th element, from the first";
  let description = [{
    (C1) There is a positive stride for each axis.

    Example: `benday.subsample %x [2] : tensor<5xf32> -> tensor<3xf32>`
  }];
}

def Benday_WindowOp : Benday_ViewOp<"window",
    (ins DenseI64ArrayAttr:$sizes, DenseI64ArrayAttr:$strides, DenseI64ArrayAttr:$dilations),
    "$sizes `strides` $strides `dilations` $dilations"> {
  let summary = "Every place of a window that slides over the last axes";
  let description = [{
    The last axes become the window's places, and new axes after them hold its elements.
    (C1) The attributes are positive and equally long. (C2) The window fits at least once.

    Example: `benday.window %x [3] strides [2] dilations [1] : tensor<8x9xf32> -> tensor<8x4x3xf32>`
  }];
}

def Benday_PadOp : Benday_Op<"pad", [Pure, SameOperandsAndResultElementType]> {
  let summary = "Puts `value` before, after and between the elements";
  let description = [{
    (C1) `low`, `high` and `between` hold a count for each axis, none negative.

    Example: `benday.pad %x, %zero low [1] high [0] between [1] : tensor<2xf32>, tensor<f32> -> tensor<4xf32>`
  }];
  let arguments = (ins Benday_Tensor:$input, 0DTensorOf<[AnyType]>:$value, Benday_SizeList:$low,
                       Benday_SizeList:$high, DenseI64ArrayAttr:$between);
  let results = (outs Benday_Tensor:$result);
  let assemblyFormat = [{
    $input `,` $value `low` custom<SizeList>($low) `high` custom<SizeList>($high)
    `between` $between attr-dict `:` type($input) `,` type($value) `->` type($result)
  }];
  let hasVerifier = 1;
}

def Benday_ConcatOp : Benday_Op<"concat", [Pure, SameOperandsAndResultElementType]> {
  let summary = "Joins tensors along an axis";
  let description = [{
    (C1) The inputs agree on every other axis.

    Example: `benday.concat %a, %b axis 0 : (tensor<2xf32>, tensor<3xf32>) -> tensor<5xf32>`
  }];
  let arguments = (ins Variadic<Benday_Tensor>:$inputs, I64Attr:$axis);
  let results = (outs Benday_Tensor:$result);
  let assemblyFormat = "$inputs `axis` $axis attr-dict `:` functional-type(operands, results)";
  let hasVerifier = 1;
}

def Benday_GatherOp : Benday_Op<"gather", [
    Pure, AllElementTypesMatch<["data", "result"]>, Benday_SameSizes<["indices", "result"]>]> {
  let summary = "Reads `data` at each position, with the index along `axis` taken from `indices`";
  let description = [{
    (C1) On every other axis `data` has the size of `indices`, or size 1.
    An index out of range reads the nearest element; a `benday.check` is what refuses it.
  }];
  let arguments = (ins Benday_Tensor:$data, Benday_IndexTensor:$indices, I64Attr:$axis);
  let results = (outs Benday_Tensor:$result);
  let assemblyFormat = "$data `[` $indices `]` `axis` $axis attr-dict `:` functional-type(operands, results)";
  let hasVerifier = 1;
}

def Benday_ScatterOp : Benday_Op<"scatter", [
    Pure, AllTypesMatch<["data", "result"]>, AllElementTypesMatch<["data", "updates"]>,
    Benday_SameSizes<["indices", "updates"]>]> {
  let summary = "Combines `updates` into the places of `data` that `benday.gather` would read";
  let description = [{
    (C1) As for `benday.gather`. Updates to one place apply in order along `axis`.
    Any index out of range, a negative one too, means the last element.
  }];
  let arguments = (ins Benday_Combiner:$combiner, Benday_Tensor:$data, Benday_IndexTensor:$indices,
                       Benday_Tensor:$updates, I64Attr:$axis);
  let results = (outs Benday_Tensor:$result);
  let assemblyFormat = [{
    $combiner $data `[` $indices `]` `,` $updates `axis` $axis attr-dict `:` functional-type(operands, results)
  }];
  let hasVerifier = 1;
}

#endif
