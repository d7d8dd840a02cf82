// Arithmetic on scalars or vectors, written as formulas. Products and sums stay apart, so that LLVM
// contracts them only where the CPU has an FMA.
#pragma once

#include "benday/Dialect/Upstream.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/IR/ImplicitLocOpBuilder.h"
#include "mlir/IR/TypeUtilities.h"

namespace benday::codegen {

/// A value, with the builder that ops on it are created by. A default one stands for "absent".
struct Number {
  mlir::ImplicitLocOpBuilder *builder = nullptr;
  mlir::Value value;

  mlir::Type element() const { return mlir::getElementTypeOrSelf(value); }
  int64_t width() const { return element().getIntOrFloatBitWidth(); }
  bool isFloat() const { return mlir::isa<mlir::FloatType>(element()); }

  template <typename Op, typename... Arguments>
  Number make(Arguments... arguments) const {
    return {builder, builder->create<Op>(arguments...)};
  }
  template <typename Op>
  Number convert(mlir::Type to) const {
    auto vector = mlir::dyn_cast<mlir::VectorType>(value.getType());
    return make<Op>(vector ? mlir::Type(vector.clone(to)) : to, value);
  }
  Number bits() const { return convert<arith::BitcastOp>(builder->getIntegerType(width())); }
  Number asFloat() const {
    return convert<arith::BitcastOp>(width() == 32 ? builder->getF32Type() : builder->getF64Type());
  }

  /// A constant of this type.
  template <typename T>
  Number like(T number) const {
    mlir::TypedAttr scalar;
    if (isFloat())
      scalar = builder->getFloatAttr(element(), static_cast<double>(number));
    else
      scalar = builder->getIntegerAttr(element(), static_cast<int64_t>(number));
    auto vector = mlir::dyn_cast<mlir::VectorType>(value.getType());
    return make<arith::ConstantOp>(vector ? mlir::DenseElementsAttr::get(vector, scalar) : scalar);
  }
  static Number like(Number other) { return other; }

  template <typename FloatOp, typename IntegerOp = FloatOp>
  Number with(auto other) const {
    mlir::Value second = like(other).value;
    return isFloat() ? make<FloatOp>(value, second) : make<IntegerOp>(value, second);
  }
  Number operator+(auto other) const { return with<arith::AddFOp, arith::AddIOp>(other); }
  Number operator-(auto other) const { return with<arith::SubFOp, arith::SubIOp>(other); }
  Number operator*(auto other) const { return with<arith::MulFOp, arith::MulIOp>(other); }
  Number operator/(auto other) const { return with<arith::DivFOp>(other); }
  Number operator&(auto other) const { return with<arith::AndIOp>(other); }
  Number operator|(auto other) const { return with<arith::OrIOp>(other); }
  Number operator^(auto other) const { return with<arith::XOrIOp>(other); }
  Number operator<<(auto count) const { return with<arith::ShLIOp>(count); }
  Number operator>>(auto count) const { return with<arith::ShRUIOp>(count); }

  Number is(arith::CmpFPredicate predicate, auto other) const {
    return make<arith::CmpFOp>(predicate, value, like(other).value);
  }
  Number is(arith::CmpIPredicate predicate, auto other) const {
    return make<arith::CmpIOp>(predicate, value, like(other).value);
  }
  Number operator<(auto other) const { return is(arith::CmpFPredicate::OLT, other); }
  Number operator>(auto other) const { return is(arith::CmpFPredicate::OGT, other); }
  Number equals(auto other) const { return is(arith::CmpFPredicate::OEQ, other); }
  Number hasSignBit() const {
    return (isFloat() ? bits() : *this).is(arith::CmpIPredicate::slt, 0);
  }
};

inline Number select(Number condition, Number onTrue, Number onFalse) {
  return condition.make<arith::SelectOp>(condition.value, onTrue.value, onFalse.value);
}
inline Number abs(Number x) { return x.make<math::AbsFOp>(x.value); }
inline Number withSignOf(Number x, Number sign) { return x.with<math::CopySignOp>(sign); }

// NaN passes through these.
inline Number atLeast(Number x, double low) { return select(x < low, x.like(low), x); }
inline Number atMost(Number x, double high) { return select(x > high, x.like(high), x); }

/// The constant coefficient comes first.
inline Number polynomial(Number x, llvm::ArrayRef<double> coefficients) {
  Number total = x.like(coefficients.back());
  for (double coefficient : llvm::reverse(coefficients.drop_back()))
    total = total * x + coefficient;
  return total;
}

} // namespace benday::codegen
