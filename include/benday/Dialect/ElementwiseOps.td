// Ops that work on each element alone. Scalar.cpp says exactly what each one computes.

#ifndef BENDAY_DIALECT_ELEMENTWISEOPS_TD
#define BENDAY_DIALECT_ELEMENTWISEOPS_TD

include "benday/Dialect/Base.td"

class Benday_UnaryOp<string mnemonic, Type type, string text>
    : Benday_Op<mnemonic, [Pure, Elementwise, AllTypesMatch<["input", "result"]>]> {
  let summary = text;
  let arguments = (ins type:$input);
  let results = (outs type:$result);
  let assemblyFormat = "$input attr-dict `:` type($result)";
}

def Benday_NegOp : Benday_UnaryOp<"neg", Benday_Tensor, "Negation">;
def Benday_AbsOp : Benday_UnaryOp<"abs", Benday_Tensor, "Magnitude">;
def Benday_ReluOp : Benday_UnaryOp<"relu", Benday_Tensor, "Zero in place of negative values">;
def Benday_ExpOp : Benday_UnaryOp<"exp", Benday_FloatTensor, "Natural exponential">;
def Benday_Expm1Op : Benday_UnaryOp<"expm1", Benday_FloatTensor, "exp(x) - 1, accurate near 0">;
def Benday_LogOp : Benday_UnaryOp<"log", Benday_FloatTensor, "Natural logarithm">;
def Benday_Log1pOp : Benday_UnaryOp<"log1p", Benday_FloatTensor, "log(1 + x), accurate near 0">;
def Benday_SqrtOp : Benday_UnaryOp<"sqrt", Benday_FloatTensor, "Square root">;
def Benday_TanhOp : Benday_UnaryOp<"tanh", Benday_FloatTensor, "Hyperbolic tangent">;
def Benday_SigmoidOp : Benday_UnaryOp<"sigmoid", Benday_FloatTensor, "1 / (1 + exp(-x))">;
def Benday_ErfOp : Benday_UnaryOp<"erf", Benday_FloatTensor, "Error function">;
def Benday_SinOp : Benday_UnaryOp<"sin", Benday_FloatTensor, "Sine">;
def Benday_CosOp : Benday_UnaryOp<"cos", Benday_FloatTensor, "Cosine">;
def Benday_FloorOp : Benday_UnaryOp<"floor", Benday_FloatTensor, "Rounds down">;
def Benday_RoundOp : Benday_UnaryOp<"round", Benday_FloatTensor, "Rounds to nearest, ties to even">;

class Benday_BinaryOp<string mnemonic, Type type, string text>
    : Benday_Op<mnemonic, [Pure, Elementwise, AllTypesMatch<["lhs", "rhs", "result"]>]> {
  let summary = text;
  let arguments = (ins type:$lhs, type:$rhs);
  let results = (outs type:$result);
  let assemblyFormat = "$lhs `,` $rhs attr-dict `:` type($result)";
}

def Benday_AddOp : Benday_BinaryOp<"add", Benday_Tensor, "Sum">;
def Benday_SubOp : Benday_BinaryOp<"sub", Benday_Tensor, "Difference">;
def Benday_MulOp : Benday_BinaryOp<"mul", Benday_Tensor, "Product">;
def Benday_DivOp : Benday_BinaryOp<"div", Benday_Tensor, "Quotient; integers truncate, and x / 0 is 0">;
def Benday_RemOp : Benday_BinaryOp<"rem", Benday_Tensor, "Remainder with the sign of lhs">;
def Benday_MaxOp : Benday_BinaryOp<"max", Benday_Tensor, "The larger value, or NaN if either is">;
def Benday_MinOp : Benday_BinaryOp<"min", Benday_Tensor, "The smaller value, or NaN if either is">;
def Benday_PowOp : Benday_BinaryOp<"pow", Benday_FloatTensor, "Power">;
def Benday_Atan2Op : Benday_BinaryOp<"atan2", Benday_FloatTensor, "Angle of the point (rhs, lhs)">;
def Benday_AndOp : Benday_BinaryOp<"and", Benday_IntegerTensor, "Bitwise or logical and">;
def Benday_OrOp : Benday_BinaryOp<"or", Benday_IntegerTensor, "Bitwise or logical or">;
def Benday_XorOp : Benday_BinaryOp<"xor", Benday_IntegerTensor, "Bitwise or logical exclusive or">;
def Benday_ShiftLeftOp : Benday_BinaryOp<"shift_left", Benday_IntegerTensor, "Shifts zeros in">;
def Benday_ShiftRightOp : Benday_BinaryOp<"shift_right", Benday_IntegerTensor, "Shifts zeros in">;

class Benday_IsMaskOf<string values, string mask>
    : TypesMatchWith<mask # " holds one bool for each element of " # values, values, mask,
                     "::llvm::cast<::mlir::ShapedType>($_self).clone(::mlir::IntegerType::get($_self.getContext(), 1))">;

class Benday_CompareOp<string mnemonic, string text>
    : Benday_Op<mnemonic, [Pure, Elementwise, AllTypesMatch<["lhs", "rhs"]>,
                           Benday_IsMaskOf<"lhs", "result">]> {
  let summary = text;
  let arguments = (ins Benday_Tensor:$lhs, Benday_Tensor:$rhs);
  let results = (outs Benday_BoolTensor:$result);
  let assemblyFormat = "$lhs `,` $rhs attr-dict `:` type($lhs)";
}

def Benday_EqualOp : Benday_CompareOp<"equal", "lhs == rhs; false for NaN">;
def Benday_LessOp : Benday_CompareOp<"less", "lhs < rhs; false for NaN">;
def Benday_LessEqualOp : Benday_CompareOp<"less_equal", "lhs <= rhs; false for NaN">;

def Benday_SelectOp : Benday_Op<"select", [
    Pure, Elementwise, AllTypesMatch<["onTrue", "onFalse", "result"]>,
    Benday_IsMaskOf<"result", "condition">]> {
  let summary = "Chooses between two values";
  let arguments = (ins Benday_BoolTensor:$condition, Benday_Tensor:$onTrue, Benday_Tensor:$onFalse);
  let results = (outs Benday_Tensor:$result);
  let assemblyFormat = "$condition `,` $onTrue `,` $onFalse attr-dict `:` type($result)";
}

def Benday_CastOp : Benday_Op<"cast", [Pure, Elementwise, Benday_SameSizes<["input", "result"]>]> {
  let summary = "Converts to another element type, as C does";
  let description = [{
    A `lazy` cast from float32 to a narrower float rounds only if its result goes to memory, as
    every other op on such floats does. One to float64 only asks for more digits, and
    `--benday-avoid-doubles` may drop it.
  }];
  let arguments = (ins Benday_Tensor:$input, UnitAttr:$lazy);
  let results = (outs Benday_Tensor:$result);
  let assemblyFormat = "(`lazy` $lazy^)? $input attr-dict `:` type($input) `->` type($result)";
}

def Benday_BitcastOp : Benday_Op<"bitcast", [Pure, Elementwise, Benday_SameSizes<["input", "result"]>]> {
  let summary = "The same bits as another element type";
  let description = [{ (C1) The types are equally wide. A bool counts as a byte. }];
  let arguments = (ins Benday_Tensor:$input);
  let results = (outs Benday_Tensor:$result);
  let assemblyFormat = "$input attr-dict `:` type($input) `->` type($result)";
  let hasVerifier = 1;
}

#endif
