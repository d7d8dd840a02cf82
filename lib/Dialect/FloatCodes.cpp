#include "FloatCodes.h"

#include "benday/Dialect/Scalar.h"

namespace benday::dialect {

using llvm::APFloat;

namespace {

// The layout of float32.
constexpr int kFractionBits = 23;
constexpr int kBias = 127;
constexpr uint32_t kMagnitudeMask = 0x7FFFFFFF, kInfinity = 0x7F800000, kQuietNaN = 0x7FC00000;

/// The layout of one coded type, and the 32-bit arithmetic that converts it.
class FloatCoder {
public:
  FloatCoder(mlir::ImplicitLocOpBuilder &builder, mlir::Type element)
      : builder(builder), element(element),
        semantics(mlir::cast<mlir::FloatType>(element).getFloatSemantics()) {}

  Value decode(Value stored) {
    Value code = make<arith::ExtUIOp>(builder.getI32Type(), stored);
    if (element.isBF16())
      return floatOf(make<arith::ShLIOp>(code, word(16)));
    if (isAllExponent())
      return floatOf(select(exceeds(code, largest), word(kQuietNaN),
                            make<arith::MaxUIOp>(make<arith::ShLIOp>(code, word(kFractionBits)),
                                                 word(1U << (kFractionBits - 1)))));

    Value magnitude = make<arith::AndIOp>(code, word(signBit - 1));
    Value normal =
        make<arith::ShLIOp>(make<arith::AddIOp>(magnitude, word(rebias())), word(dropped));
    Value tiny = wordOf(make<arith::MulFOp>(make<arith::SIToFPOp>(builder.getF32Type(), magnitude),
                                            powerOfTwo(minExponent - fractionBits)));
    Value bits = select(exceeds(magnitude, (1U << fractionBits) - 1), normal, tiny);
    bits = select(exceeds(magnitude, largest), word(kQuietNaN), bits);
    if (APFloat::semanticsHasInf(semantics))
      bits = select(is(magnitude, largest + 1), word(kInfinity), bits);
    if (hasOneZero())
      bits = select(is(code, signBit), word(kQuietNaN), bits);
    Value sign = make<arith::ShLIOp>(make<arith::AndIOp>(code, word(signBit)), word(32 - width));
    return floatOf(make<arith::OrIOp>(bits, sign));
  }

  Value encode(Value x) {
    Value magnitude = make<arith::AndIOp>(wordOf(x), word(kMagnitudeMask));
    Value code = make<arith::ShRUIOp>(magnitude, word(dropped));
    if (!isAllExponent()) {
      code = encodeMagnitude(magnitude);
      Value sign =
          make<arith::AndIOp>(make<arith::ShRUIOp>(wordOf(x), word(32 - width)), word(signBit));
      code = make<arith::OrIOp>(code, hasOneZero() ? select(is(code, 0), word(0), sign) : sign);
    }
    return make<arith::TruncIOp>(storageTypeOf(element), code);
  }

private:
  Value encodeMagnitude(Value magnitude) {
    Value truncated = make<arith::ShRUIOp>(magnitude, word(dropped));
    Value half = make<arith::AddIOp>(make<arith::AndIOp>(truncated, word(1)),
                                     word((1U << (dropped - 1)) - 1));
    Value code = make<arith::ShRUIOp>(make<arith::AddIOp>(magnitude, half), word(dropped));
    Value isNaN = exceeds(magnitude, kInfinity);
    if (element.isBF16())
      return select(isNaN, make<arith::MaxUIOp>(truncated, word(largest + 2)), code);

    uint32_t leastNormal = static_cast<uint32_t>(minExponent + kBias) << kFractionBits;
    Value steps = make<arith::MulFOp>(floatOf(make<arith::MinUIOp>(magnitude, word(leastNormal))),
                                      powerOfTwo(fractionBits - minExponent));
    code = select(exceeds(magnitude, leastNormal), make<arith::SubIOp>(code, word(rebias())),
                  make<arith::FPToSIOp>(builder.getI32Type(), make<math::RoundEvenOp>(steps)));
    // The code after the largest is infinity or NaN, if there is one.
    bool hasNaN = APFloat::semanticsHasNaN(semantics);
    code = make<arith::MinUIOp>(code, word(hasNaN ? largest + 1 : largest));
    return select(isNaN, word(hasNaN ? codeOf(APFloat::getQNaN(semantics)) : signBit), code);
  }

  static uint32_t codeOf(const APFloat &value) { return value.bitcastToAPInt().getZExtValue(); }
  bool isAllExponent() const { return fractionBits == 0; }
  /// Such a type uses the code of -0 for NaN.
  bool hasOneZero() const {
    return mlir::isa<mlir::Float8E4M3FNUZType, mlir::Float8E5M2FNUZType>(element);
  }
  /// What a normal code lacks of the leading bits of the same float32.
  uint32_t rebias() const { return static_cast<uint32_t>(kBias + minExponent - 1) << fractionBits; }

  template <typename Op, typename... Arguments>
  Value make(Arguments... arguments) {
    return builder.createOrFold<Op>(arguments...);
  }
  Value word(uint32_t bits) {
    return make<arith::ConstantOp>(builder.getI32IntegerAttr(static_cast<int32_t>(bits)));
  }
  Value powerOfTwo(int exponent) {
    return make<arith::ConstantOp>(builder.getF32FloatAttr(std::ldexp(1.0F, exponent)));
  }
  Value wordOf(Value real) { return make<arith::BitcastOp>(builder.getI32Type(), real); }
  Value floatOf(Value bits) { return make<arith::BitcastOp>(builder.getF32Type(), bits); }
  Value is(Value a, uint32_t b) {
    return make<arith::CmpIOp>(arith::CmpIPredicate::eq, a, word(b));
  }
  Value exceeds(Value a, uint32_t b) {
    return make<arith::CmpIOp>(arith::CmpIPredicate::sgt, a, word(b));
  }
  Value select(Value condition, Value a, Value b) { return make<arith::SelectOp>(condition, a, b); }

  mlir::ImplicitLocOpBuilder &builder;
  mlir::Type element;
  const llvm::fltSemantics &semantics;
  unsigned width = element.getIntOrFloatBitWidth();
  int fractionBits = static_cast<int>(APFloat::semanticsPrecision(semantics)) - 1;
  int dropped = kFractionBits - fractionBits;
  int minExponent = APFloat::semanticsMinExponent(semantics);
  uint32_t signBit = 1U << (width - 1);
  uint32_t largest = codeOf(APFloat::getLargest(semantics));
};

} // namespace

bool isCodedFloat(mlir::Type element) {
  return mlir::isa<mlir::FloatType>(element) &&
         (element.isBF16() || element.getIntOrFloatBitWidth() <= 8);
}

Value decodeFloat(mlir::ImplicitLocOpBuilder &builder, Value code, mlir::Type element) {
  return FloatCoder(builder, element).decode(code);
}

Value encodeFloat(mlir::ImplicitLocOpBuilder &builder, Value x, mlir::Type element) {
  return FloatCoder(builder, element).encode(x);
}

} // namespace benday::dialect
