// The layers that networks spend their time in. They stay whole until gradients have been taken,
// and --benday-decompose then rewrites all but `reduce` as views, elementwise ops and reductions.

#ifndef BENDAY_DIALECT_NETWORKOPS_TD
#define BENDAY_DIALECT_NETWORKOPS_TD

include "benday/Dialect/Base.td"

class Benday_LayerOp<string mnemonic, list<Trait> traits = []>
    : Benday_Op<mnemonic, traits # [Pure, SameOperandsAndResultElementType]> {
  let results = (outs Benday_Tensor:$result);
  let hasVerifier = 1;
}

def Benday_ReduceOp : Benday_LayerOp<"reduce"> {
  let summary = "Combines the elements along `axes`, which the result lacks";
  let description = [{
    (C1) There are `axes`, distinct and ascending. (C2) The combiner is not `last`.
    (C3) `lanes` is an axis of the input: the one that vectors should run along, all else being equal.

    Example: `benday.reduce sum %x [1] : tensor<2x3xf32> -> tensor<2xf32>`
  }];
  let arguments = (ins Benday_Combiner:$combiner, Benday_Tensor:$input, DenseI64ArrayAttr:$axes,
                       OptionalAttr<I64Attr>:$lanes);
  let assemblyFormat = "$combiner $input $axes attr-dict `:` type($input) `->` type($result)";
}

def Benday_SumOp : Benday_Op<"sum", [Pure, SameOperandsAndResultType]> {
  let summary = "Adds one or more tensors";
  let arguments = (ins Variadic<Benday_Tensor>:$inputs);
  let results = (outs Benday_Tensor:$result);
  let assemblyFormat = "$inputs attr-dict `:` type($result)";
}

def Benday_MatMulOp : Benday_LayerOp<"matmul"> {
  let summary = "Matrix product over the last two axes";
  let description = [{
    (C1) The operands are [..., M, K] and [..., K, N], with equal leading axes.
  }];
  let arguments = (ins Benday_Tensor:$lhs, Benday_Tensor:$rhs);
  let assemblyFormat = "$lhs `,` $rhs attr-dict `:` functional-type(operands, results)";
}

def Benday_ConvOp : Benday_LayerOp<"conv"> {
  let summary = "Convolution of [N, C, ...] with weights [M, C / groups, ...]";
  let description = [{
    The input has `low` and `high` zeros around each spatial axis.
    (C1) `groups` divides C and M. (C2) The window fits the padded input at least once.
  }];
  let arguments = (ins Benday_Tensor:$input, Benday_Tensor:$weights, DenseI64ArrayAttr:$strides,
                       DenseI64ArrayAttr:$dilations, DenseI64ArrayAttr:$low, DenseI64ArrayAttr:$high,
                       I64Attr:$groups);
  let assemblyFormat = [{
    $input `,` $weights `strides` $strides `dilations` $dilations `low` $low `high` $high
    `groups` $groups attr-dict `:` functional-type(operands, results)
  }];
}

def Benday_PoolOp : Benday_LayerOp<"pool"> {
  let summary = "Combines the elements of each place of a `benday.window`";
  let description = [{
    (C1) The combiner is `sum` or `max`. The gradient of `max` goes to the first largest element.
  }];
  let arguments = (ins Benday_Combiner:$combiner, Benday_Tensor:$input, DenseI64ArrayAttr:$sizes,
                       DenseI64ArrayAttr:$strides, DenseI64ArrayAttr:$dilations);
  let assemblyFormat = [{
    $combiner $input $sizes `strides` $strides `dilations` $dilations attr-dict
    `:` type($input) `->` type($result)
  }];
}

class Benday_NormOp<string mnemonic, string text, dag attributes = (ins)>
    : Benday_Op<mnemonic, [Pure, AllTypesMatch<["input", "result"]>]> {
  let summary = text;
  let description = [{ (C1) `axes` are distinct and ascending. }];
  let arguments = !con((ins Benday_FloatTensor:$input, DenseI64ArrayAttr:$axes), attributes);
  let results = (outs Benday_FloatTensor:$result);
  let assemblyFormat = "$input $axes attr-dict `:` type($result)";
  let hasVerifier = 1;
}

def Benday_SoftmaxOp : Benday_NormOp<"softmax", "exp(x) over its sum along `axes`">;
def Benday_LogSoftmaxOp : Benday_NormOp<"log_softmax", "The logarithm of `benday.softmax`">;
def Benday_NormalizeOp : Benday_NormOp<"normalize", "(x - mean) / sqrt(variance + epsilon) along `axes`",
                                       (ins F64Attr:$epsilon)>;

#endif
