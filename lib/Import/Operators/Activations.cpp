#include "Operators.h"

#include <cfloat>
#include <numbers>

namespace benday::importing {

Tensor leakyRelu(Tensor x, const Operand &slope) { return select(x > 0, x, slope * x); }
Tensor thresholdedRelu(Tensor x, double threshold) { return select(x > threshold, x, 0); }
Tensor softsign(Tensor x) { return x / (1 + abs(x)); }
Tensor softplus(Tensor x) { return max(x, 0) + log1p(exp(-abs(x))); }

Tensor hardSigmoid(Tensor x, double alpha, double beta) {
  // Unlike a clamp, this has no gradient at its two corners, as in PyTorch.
  Tensor y = relu(alpha * x + beta);
  return select(y >= 1, 1, y);
}

Tensor elu(Tensor x, double alpha) {
  // The inner select keeps an overflow on the side not taken out of the gradient.
  Tensor isPositive = x > 0;
  return select(isPositive, x, alpha * expm1(select(isPositive, 0, x)));
}

static Tensor clip(Tensor x, Tensor low, Tensor high) {
  if (low)
    x = select(x < reshape(low, {}), reshape(low, {}), x);
  if (high)
    x = select(x > reshape(high, {}), reshape(high, {}), x);
  return x;
}

Tensor geluByTanh(Tensor x) {
  return 0.5 * x * (1 + tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
}

Tensor geluByErf(Tensor x) { return 0.5 * x * (1 + erf(x * std::sqrt(0.5))); }

static Tensor gelu(Node &n) {
  auto formula =
      n.choice<Tensor (*)(Tensor)>("approximate", {{"none", geluByErf}, {"tanh", geluByTanh}});
  return formula(n.input(0));
}

/// Before opset 13, these operators treat all axes from `axis` on as one.
static Ints softmaxAxes(Node &n) {
  int64_t rank = n.input(0).rank();
  if (n.opset() >= 13)
    return {normalizeAxis(n.attr("axis", -1), rank)};
  int64_t axis = n.attr("axis", 1);
  return axisRange(axis == rank ? axis : normalizeAxis(axis, rank), rank);
}

static Tensor hardmax(Node &n) {
  Tensor x = n.input(0);
  Ints axes = softmaxAxes(n);
  int64_t axis = axes.empty() ? x.rank() : axes.front();
  Sizes rest = x.shape().drop_front(axis);
  Tensor rows = reshape(x, join({x.shape().take_front(axis), product(rest.take_front(axes.size())),
                                 rest.drop_front(axes.size())}));
  Tensor isFirst = equal(indexAlong(rows, axis), indexOfExtreme(Combiner::Max, rows, axis));
  return reshape(cast(isFirst, x.dtype()), x.shape());
}

void addActivationOperators(OperatorTable &ops) {
  ops.add("Relu", 1, [](Node &n) { return relu(n.input(0)); });
  ops.add("Sigmoid", 1, [](Node &n) { return sigmoid(n.input(0)); });
  ops.add("Tanh", 1, [](Node &n) { return tanh(n.input(0)); });
  ops.add("Softsign", 1, [](Node &n) { return softsign(n.input(0)); });
  ops.add("Softplus", 1, [](Node &n) { return softplus(n.input(0)); });
  ops.add("Gelu", 20, gelu);
  ops.add("Mish", 18, [](Node &n) { return n.input(0) * tanh(softplus(n.input(0))); });
  ops.add("Swish", 24,
          [](Node &n) { return n.input(0) * sigmoid(n.attr("alpha", 1.0) * n.input(0)); });

  ops.add("LeakyRelu", 1, [](Node &n) { return leakyRelu(n.input(0), n.attr("alpha", 0.01)); });
  ops.add("PRelu", 1, [](Node &n) {
    Tensor x = n.input(0);
    Tensor slope = n.input(1);
    bool isPerChannel = slope.rank() == 1 && x.rank() > 1 && slope.size(0) == x.size(1);
    return leakyRelu(x, isPerChannel ? alongAxis(slope, 1, x.rank()) : slope);
  });
  ops.add("PRelu", 7, [](Node &n) { return leakyRelu(n.input(0), n.input(1)); });
  ops.add("ThresholdedRelu", 1,
          [](Node &n) { return thresholdedRelu(n.input(0), n.attr("alpha", 1.0)); });

  ops.add("Elu", 1, [](Node &n) { return elu(n.input(0), n.attr("alpha", 1.0)); });
  ops.add("Selu", 6, [](Node &n) {
    return n.attr("gamma", 1.05070102214813232421875) *
           elu(n.input(0), n.attr("alpha", 1.67326319217681884765625));
  });
  ops.add("Celu", 12, [](Node &n) {
    Tensor x = n.input(0);
    double alpha = n.attr("alpha", 1.0);
    return select(x > 0, x, alpha * expm1(select(x > 0, 0, x) / alpha));
  });

  ops.add("HardSigmoid", 1, [](Node &n) {
    return hardSigmoid(n.input(0), n.attr("alpha", 0.2), n.attr("beta", 0.5));
  });
  ops.add("HardSwish", 14,
          [](Node &n) { return n.input(0) * hardSigmoid(n.input(0), 1.0 / 6, 0.5); });
  ops.add("Shrink", 9, [](Node &n) {
    Tensor x = n.input(0).isFloat() ? n.input(0) : cast(n.input(0), DType::Float64);
    double bias = n.attr("bias", 0.0);
    double lambda = n.attr("lambd", 0.5);
    Tensor y = select(x < -lambda, x + bias, select(x > lambda, x - bias, 0));
    return cast(y, n.input(0).dtype());
  });

  ops.add("Clip", 1, [](Node &n) {
    Tensor x = n.input(0);
    auto bound = [&](llvm::StringRef name, double fallback) {
      bool isBounded = n.has(name) || (n.opset() >= 6 && x.isFloat());
      return isBounded ? full(n.builder(), x.dtype(), {}, n.attr(name, fallback)) : Tensor();
    };
    Tensor low = bound("min", -FLT_MAX);
    return clip(x, low, bound("max", FLT_MAX));
  });
  ops.add("Clip", 11,
          [](Node &n) { return clip(n.input(0), n.optionalInput(1), n.optionalInput(2)); });

  ops.add("Softmax", 1, [](Node &n) { return softmax(n.input(0), softmaxAxes(n)); });
  ops.add("LogSoftmax", 1, [](Node &n) { return logSoftmax(n.input(0), softmaxAxes(n)); });
  ops.add("Hardmax", 1, hardmax);
  ops.markWithoutGradient("Hardmax");
  ops.markAsNarrow({"Relu", "Sigmoid", "Tanh", "Clip", "Softmax", "LogSoftmax", "Hardmax"});

  ops.addGraphcore("Gelu", [](Node &n) { return geluByTanh(n.input(0)); });
  ops.addGraphcore("GeluErf", [](Node &n) { return geluByErf(n.input(0)); });
  ops.addGraphcore("Swish", [](Node &n) { return n.input(0) * sigmoid(n.input(0)); });
}

} // namespace benday::importing
