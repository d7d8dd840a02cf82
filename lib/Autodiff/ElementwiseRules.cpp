// Gradients of the elementwise ops. At kinks and ties they follow PyTorch.

#include "Backward.h"

#include <numbers>

namespace benday::autodiff {

static Grads shareBetween(Tensor dy, Tensor aLoses, Tensor bLoses) {
  Tensor share = select(aLoses | bLoses, dy, 0.5 * dy);
  return {select(aLoses, 0, share), select(bLoses, 0, share)};
}

static void selectRule(SelectOp op, Backward &back) {
  Tensor dy = back.gradientOf(op);
  Tensor condition = back.tensor(op.getCondition());
  back.add(op.getOnTrue(), select(condition, dy, 0));
  back.add(op.getOnFalse(), select(condition, 0, dy));
}

static void dequantizeRule(DequantizeOp op, Backward &back) {
  Tensor steps = dequantize(back.tensor(op.getInput()), 1, back.tensor(op.getZero()));
  back.add(op.getScale(), back.gradientOf(op) * steps);
}

static void sumRule(SumOp op, Backward &back) {
  for (Value term : op.getInputs())
    back.add(term, back.gradientOf(op));
}

static void addUnaryRules(RuleTable &rules) {
  rules.add<WatchOp>([](Tensor dy, Tensor, Tensor) { return dy; });
  rules.add<CastOp>([](Tensor dy, Tensor, Tensor x) { return castLazily(dy, x.dtype()); });
  rules.add<NegOp>([](Tensor dy, Tensor, Tensor) { return -dy; });
  rules.add<AbsOp>([](Tensor dy, Tensor, Tensor x) { return dy * sign(x); });
  rules.add<FloorOp>([](Tensor dy, Tensor, Tensor) { return fullLike(dy, 0); });
  rules.add<RoundOp>([](Tensor dy, Tensor, Tensor) { return fullLike(dy, 0); });
  rules.add<LogOp>([](Tensor dy, Tensor, Tensor x) { return dy / x; });
  rules.add<Log1pOp>([](Tensor dy, Tensor, Tensor x) { return dy / (1 + x); });
  rules.add<SinOp>([](Tensor dy, Tensor, Tensor x) { return dy * cos(x); });
  rules.add<CosOp>([](Tensor dy, Tensor, Tensor x) { return -dy * sin(x); });
  rules.add<ErfOp>([](Tensor dy, Tensor, Tensor x) {
    return dy * (2 * std::numbers::inv_sqrtpi) * exp(-x * x);
  });

  // These use the result, which the next layer keeps anyway, so the input need not be stored.
  rules.add<ReluOp>([](Tensor dy, Tensor y, Tensor) { return select(y <= 0, 0, dy); });
  rules.add<SigmoidOp>([](Tensor dy, Tensor y, Tensor) { return dy * y * (1 - y); });
  rules.add<TanhOp>([](Tensor dy, Tensor y, Tensor) { return dy * (1 - y * y); });
  rules.add<ExpOp>([](Tensor dy, Tensor y, Tensor) { return dy * y; });
  rules.add<Expm1Op>([](Tensor dy, Tensor y, Tensor) { return dy * (y + 1); });
  rules.add<SqrtOp>([](Tensor dy, Tensor y, Tensor) { return dy / (2 * y); });
}

void addElementwiseRules(RuleTable &rules) {
  addUnaryRules(rules);
  rules.add(selectRule);
  rules.add(dequantizeRule);
  rules.add(sumRule);

  rules.add<AddOp>([](Tensor dy, Tensor, Tensor, Tensor) { return Grads{dy, dy}; });
  rules.add<SubOp>([](Tensor dy, Tensor, Tensor, Tensor) { return Grads{dy, -dy}; });
  rules.add<MulOp>([](Tensor dy, Tensor, Tensor a, Tensor b) { return Grads{dy * b, dy * a}; });
  // Reusing y avoids b * b, which overflows early.
  rules.add<DivOp>([](Tensor dy, Tensor y, Tensor, Tensor b) {
    Tensor da = dy / b;
    return Grads{da, -da * y};
  });
  rules.add<RemOp>(
      [](Tensor dy, Tensor y, Tensor a, Tensor b) { return Grads{dy, dy * round((y - a) / b)}; });
  rules.add<MaxOp>(
      [](Tensor dy, Tensor, Tensor a, Tensor b) { return shareBetween(dy, a < b, b < a); });
  rules.add<MinOp>(
      [](Tensor dy, Tensor, Tensor a, Tensor b) { return shareBetween(dy, b < a, a < b); });
  rules.add<PowOp>([](Tensor dy, Tensor y, Tensor a, Tensor b) {
    return Grads{select(equal(b, 0), 0, dy * b * pow(a, b - 1)),
                 select(equal(a, 0) & (b >= 0), 0, dy * y * log(a))};
  });
  rules.add<Atan2Op>([](Tensor dy, Tensor, Tensor a, Tensor b) {
    Tensor squares = a * a + b * b;
    Tensor scale = select(equal(squares, 0), 0, dy / squares);
    return Grads{scale * b, -scale * a};
  });
}

} // namespace benday::autodiff
