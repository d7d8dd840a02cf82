// The coefficients minimise the largest relative error, by Lawson's reweighted least squares.
// Products and sums stay apart, so that LLVM contracts them only where the CPU has an FMA.

#include "Approximations.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/IR/ImplicitLocOpBuilder.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

#include <numbers>

namespace benday::codegen {

using llvm::ArrayRef;
using mlir::Value;

namespace {

/// Formulas on the operand of one op, which is a scalar or a vector.
class Formula {
public:
  explicit Formula(mlir::Operation *op) : builder(op->getLoc(), op), x(op->getOperand(0)) {}

  Value exp() {
    auto [r, halfPower] = splitExponent();
    return multiply(
        polynomial(r, {2, 1.99999941F, 0.999982922F, 0.333352802F, 0.0837967838F, 0.0165804593F}),
        halfPower);
  }

  Value expm1() {
    auto [r, halfPower] = splitExponent();
    Value rest = multiply(r, polynomial(r, {1, 0.499999981F, 0.166665432F, 0.0416672018F,
                                            0.00836658059F, 0.00138825104F}));
    Value half =
        multiplyAdd(rest, halfPower, builder.create<arith::SubFOp>(halfPower, number(0.5F)));
    return multiply(half, number(2));
  }

  Value tanh() {
    return saturating(8.7F, {1, 0.134032145F, 3.52193791e-3F, 2.10437482e-5F, 1.39620632e-8F},
                      {1, 0.46736539F, 0.0259772224F, 3.32875562e-4F, 8.02388699e-7F});
  }

  Value erf() {
    return saturating(
        3.9F,
        {1.12837917F, 0.189160509F, 0.0526018245F, 3.71658066e-3F, 2.84564207e-4F, 2.07040813e-6F},
        {1, 0.500972106F, 0.113610154F, 0.0148710577F, 1.15206125e-3F, 3.82843984e-5F});
  }

private:
  Value number(float value) {
    return mlir::createScalarOrSplatConstant(builder, builder.getLoc(), x.getType(),
                                             llvm::APFloat(value));
  }
  Value multiply(Value a, Value b) { return builder.create<arith::MulFOp>(a, b); }
  Value multiplyAdd(Value a, Value b, Value c) {
    return builder.create<arith::AddFOp>(multiply(a, b), c);
  }

  /// r and 2^(n - 1), where x = n ln 2 + r. Halving the power keeps it finite for n = 128.
  std::pair<Value, Value> splitExponent() {
    constexpr float kLn2High = 355.0F / 512; // So short that its product with n is exact.
    constexpr auto kLn2Low = static_cast<float>(std::numbers::ln2 - kLn2High);
    constexpr int kFractionBits = 23;
    // A sum with this is rounded to an integer, and its lowest bits are the power's exponent.
    constexpr float kShifter = (3 << (kFractionBits - 1)) + 126;

    Value bounded = atMost(atLeast(x, -87.5F), 89);
    Value shifted = multiplyAdd(bounded, number(std::numbers::log2e_v<float>), number(kShifter));
    Value n = builder.create<arith::SubFOp>(shifted, number(kShifter));
    Value r = multiplyAdd(n, number(-kLn2Low), multiplyAdd(n, number(-kLn2High), bounded));

    mlir::Type bits = builder.getI32Type();
    if (auto vector = mlir::dyn_cast<mlir::VectorType>(x.getType()))
      bits = vector.clone(bits);
    Value power = builder.create<arith::ShLIOp>(
        builder.create<arith::BitcastOp>(bits, shifted),
        mlir::createScalarOrSplatConstant(builder, builder.getLoc(), bits, kFractionBits));
    return {r, builder.create<arith::BitcastOp>(x.getType(), power)};
  }

  /// NaN passes through.
  Value limited(Value value, arith::CmpFPredicate isBeyond, float limit) {
    Value bound = number(limit);
    return builder.create<arith::SelectOp>(builder.create<arith::CmpFOp>(isBeyond, value, bound),
                                           bound, value);
  }
  Value atLeast(Value value, float low) { return limited(value, arith::CmpFPredicate::OLT, low); }
  Value atMost(Value value, float high) { return limited(value, arith::CmpFPredicate::OGT, high); }

  /// The constant coefficient comes first.
  Value polynomial(Value at, ArrayRef<float> coefficients) {
    Value total = number(coefficients.back());
    for (float coefficient : llvm::reverse(coefficients.drop_back()))
      total = multiplyAdd(total, at, number(coefficient));
    return total;
  }

  /// x p(x²) / q(x²), for an odd function that rounds to 1 from `reach` on. Beyond that the
  /// quotient stays as it is, so the product passes 1 and is cut to exactly that.
  Value saturating(float reach, ArrayRef<float> p, ArrayRef<float> q) {
    Value square = atMost(multiply(x, x), reach * reach);
    Value above = multiply(x, polynomial(square, p));
    return atMost(atLeast(builder.create<arith::DivFOp>(above, polynomial(square, q)), -1), 1);
  }

  mlir::ImplicitLocOpBuilder builder;
  Value x;
};

} // namespace

void expandActivations(mlir::Operation *root) {
  root->walk([](mlir::Operation *op) {
    auto formula = llvm::TypeSwitch<mlir::Operation *, Value (Formula::*)()>(op)
                       .Case([](math::ExpOp) { return &Formula::exp; })
                       .Case([](math::ExpM1Op) { return &Formula::expm1; })
                       .Case([](math::TanhOp) { return &Formula::tanh; })
                       .Case([](math::ErfOp) { return &Formula::erf; })
                       .Default([](mlir::Operation *) { return nullptr; });
    if (!formula || !mlir::getElementTypeOrSelf(op->getResult(0)).isF32())
      return;
    op->getResult(0).replaceAllUsesWith((Formula(op).*formula)());
    op->erase();
  });
}

} // namespace benday::codegen
