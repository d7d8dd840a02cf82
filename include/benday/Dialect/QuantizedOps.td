// Ops on small integers that stand for real numbers. Scalar.cpp says exactly what they compute.

#ifndef BENDAY_DIALECT_QUANTIZEDOPS_TD
#define BENDAY_DIALECT_QUANTIZEDOPS_TD

include "benday/Dialect/Base.td"

def Benday_SmallIntegerTensor : RankedTensorOf<[SignlessIntOfWidths<[2, 4, 8, 16]>,
                                                UnsignedIntOfWidths<[2, 4, 8, 16]>]>;

def Benday_QuantizeOp : Benday_Op<"quantize", [
    Pure, Elementwise, AllTypesMatch<["input", "scale"]>, AllTypesMatch<["zero", "result"]>,
    Benday_SameSizes<["input", "result"]>]> {
  let summary = "round(input / scale) + zero, with ties to even, kept within the result's type";
  let description = [{ NaN becomes the lowest value, or either limit on a CPU without vectors. }];
  let arguments = (ins RankedTensorOf<[F32]>:$input, RankedTensorOf<[F32]>:$scale,
                       Benday_SmallIntegerTensor:$zero);
  let results = (outs Benday_SmallIntegerTensor:$result);
  let assemblyFormat = "$input `,` $scale `,` $zero attr-dict `:` type($input) `->` type($result)";
}

def Benday_DequantizeOp : Benday_Op<"dequantize", [
    Pure, Elementwise, AllTypesMatch<["input", "zero"]>, AllTypesMatch<["scale", "result"]>,
    Benday_SameSizes<["input", "result"]>]> {
  let summary = "(input - zero) * scale, where the difference is taken in 32 bits";
  let arguments = (ins Benday_IntegerTensor:$input, RankedTensorOf<[F32]>:$scale,
                       Benday_IntegerTensor:$zero);
  let results = (outs RankedTensorOf<[F32]>:$result);
  let assemblyFormat = "$input `,` $scale `,` $zero attr-dict `:` type($input) `->` type($result)";
}

def Benday_WordsOp : Benday_Op<"words", [Pure]> {
  let summary = "Joins neighbours along the last axis into wider integers, the first one lowest";
  let description = [{
    Zeros fill the last word. Where the elements lie side by side already, this takes no code.

    (C1) A word holds two or four elements. (C2) The last axis has as many words as that takes.
    (C3) If only a call tells that axis, it is a whole number of words.

    Example: `benday.words %x : tensor<5x10xi8> -> tensor<5x3xi32>`
  }];
  let arguments = (ins RankedTensorOf<[I8, UI8, I16]>:$input);
  let results = (outs RankedTensorOf<[I16, I32]>:$result);
  let assemblyFormat = "$input attr-dict `:` type($input) `->` type($result)";
  let extraClassDeclaration = [{
    /// How many elements a word holds.
    int64_t getCount() {
      return getType().getElementTypeBitWidth() / getInput().getType().getElementTypeBitWidth();
    }
  }];
  let hasVerifier = 1;
}

def Benday_DotOp : Benday_Op<"dot", [Pure, Elementwise, Benday_SameSizes<["lhs", "rhs", "result"]>]> {
  let summary = "The sum of the products of the parts of two words";
  let description = [{
    Each word is cut into `terms` equal parts. They are signed, unless `unsigned` says that those of
    `lhs` are not. A sum of these is a sum of products whose lanes take several terms in a step.

    If the result is float32, the parts are bfloat16.

    (C1) There are two or four terms, of at least a byte each. (C2) Those of a float32 take 16 bits.

    Example: `benday.dot 4 unsigned %x, %w : tensor<8xi32>, tensor<8xi32> -> tensor<8xi32>`
  }];
  let arguments = (ins I64Attr:$terms, UnitAttr:$is_unsigned, RankedTensorOf<[I16, I32]>:$lhs,
                       RankedTensorOf<[I16, I32]>:$rhs);
  let results = (outs RankedTensorOf<[I32, F32]>:$result);
  let assemblyFormat = [{
    $terms (`unsigned` $is_unsigned^)? $lhs `,` $rhs attr-dict `:` type($lhs) `,` type($rhs)
    `->` type($result)
  }];
  let hasVerifier = 1;
}

#endif
