#include "../LastingState.h"
#include "Operators.h"

namespace benday::importing {

static Tensor meanKeepingAxes(Tensor x, IntsRef axes) { return unsqueeze(mean(x, axes), axes); }

/// Centres before squaring, which keeps the digits of a small spread around a large mean.
static Tensor variance(Tensor x, IntsRef axes) {
  Tensor centred = x - meanKeepingAxes(x, axes);
  return mean(centred * centred, axes);
}

/// Input `index`, which has one value for each channel of `x`, shaped to broadcast against it.
static Tensor perChannel(Node &n, int64_t index, Tensor x) {
  Tensor values = withShape(n.input(index), x.size(1), text("input ", index));
  return alongAxis(cast(values, x.dtype()), 1, x.rank());
}

static bool isComputedFromInputs(Tensor tensor) {
  llvm::DenseSet<Value> seen;
  for (SmallVector<Value> work{tensor.value()}; !work.empty();) {
    Operation *op = work.pop_back_val().getDefiningOp();
    if (!op)
      return true;
    for (Value operand : op->getOperands())
      if (seen.insert(operand).second)
        work.push_back(operand);
  }
  return false;
}

/// Moves the running statistic in input `index` towards `batch`. A training step keeps the result.
static Tensor updateStatistic(Node &n, int64_t index, Tensor batch) {
  Tensor given = n.givenInput(index);
  LastingState &state = n.lastingState();
  bool isKept = n.isTraining() && state.holds(given);
  Tensor running = cast(detach(isKept ? state.next(given) : given), batch.dtype());
  double momentum = n.attr("momentum", 0.9);
  Tensor next = cast(running * momentum + batch * (1 - momentum), given.dtype());
  if (isKept)
    state.store(given, next);
  return next;
}

static Tensors batchNormalization(Node &n, bool isUnbiased) {
  requireRank(n.input(0), 1);
  Tensor x = n.input(0);
  if (x.rank() == 1)
    x = unsqueeze(x, 1);
  double epsilon = n.attr("epsilon", 1e-5);
  n.ignore("momentum");
  n.ignore("is_test");
  // Before opset 9, each activation may have statistics of its own.
  bool isSpatial = n.attr("spatial", 1) || n.input(1).rank() == 1;
  Ints axes = isSpatial ? dropAxes(axisRange(0, x.rank()), 1) : Ints{0};
  auto parameter = [&](int64_t index) {
    return cast(withShape(n.input(index), dropAxes(x.shape(), axes), text("input ", index)),
                x.dtype());
  };
  auto affine = [&](Tensor z, Tensor scale, Tensor shift) {
    Tensor y = z * unsqueeze(scale, axes) + unsqueeze(shift, axes);
    return reshape(y, n.input(0).shape());
  };
  // PyTorch's exporter also gives those of the batch here, for a layer that keeps none.
  auto statistic = [&](int64_t index) {
    return isComputedFromInputs(n.input(index)) ? parameter(index) : detach(parameter(index));
  };
  Tensor runningMean = statistic(3);
  Tensor runningVariance = statistic(4);

  bool isTraining = n.opset() < 14 ? n.hasOutput(1) : n.attr("training_mode", 0) != 0;
  if (!isTraining) {
    Tensor scale = parameter(1) / sqrt(runningVariance + epsilon);
    return {affine(x, scale, parameter(2) - runningMean * scale)};
  }
  Tensor batchMean = mean(x, axes);
  Tensor batchVariance = variance(x, axes);
  Tensor count = countAlong(x, axes);
  Tensor estimate = isUnbiased ? batchVariance * (count / max(count - 1, 1)) : batchVariance;
  for (int64_t result : {1, 2, 3, 4})
    n.setResultType(result, n.givenInput(3).dtype());
  return {affine(normalize(x, axes, epsilon), parameter(1), parameter(2)),
          updateStatistic(n, 3, batchMean), updateStatistic(n, 4, estimate), batchMean,
          batchVariance};
}

static Ints trailingAxes(Node &n) {
  int64_t rank = n.input(0).rank();
  return axisRange(normalizeAxis(n.attr("axis", -1), rank), rank);
}

static Tensors layerNormalization(Node &n) {
  Tensor x = n.input(0);
  Ints axes = trailingAxes(n);
  double epsilon = n.attr("epsilon", 1e-5);
  for (int64_t statistic : {1, 2})
    n.setResultType(statistic, dtypeFromOnnx(n.attr("stash_type", 1)));
  // Before opset 17 the operator is ONNX Runtime's, whose scale may be of another type than `x`.
  if (n.opset() < 17)
    n.setResultType(0, n.givenInput(1).dtype());
  Tensor y = normalize(x, axes, epsilon);
  y = y * broadcast(n.input(1), x.shape());
  Tensors results{n.hasInput(2) ? y + broadcast(n.input(2), x.shape()) : y, Tensor(), Tensor()};
  if (n.hasOutput(1))
    results[1] = meanKeepingAxes(x, axes);
  if (n.hasOutput(2))
    results[2] = unsqueeze(1 / sqrt(variance(x, axes) + epsilon), axes);
  return results;
}

static Tensor rmsNormalization(Node &n) {
  Tensor x = n.input(0);
  n.ignore("stash_type");
  n.setResultType(0, n.givenInput(1).dtype());
  Tensor factor = 1 / sqrt(meanKeepingAxes(x * x, trailingAxes(n)) + n.attr("epsilon", 1e-5));
  return cast(x * factor, n.input(1).dtype()) * broadcast(n.input(1), x.shape());
}

static Tensor instanceNormalization(Node &n) {
  Tensor x = n.input(0);
  Tensor y = normalize(x, axisRange(2, x.rank()), n.attr("epsilon", 1e-5)) * perChannel(n, 1, x);
  return y + perChannel(n, 2, x);
}

/// `x` as [batch, group, channel of the group, ...]. If `isStrided`, the groups take turns.
static Tensor groupChannels(Node &n, Tensor x, bool isStrided) {
  auto groups = n.attr<int64_t>("num_groups");
  Size channels = x.size(1);
  if (groups < 1 || (channels.isFixed() && channels.fixed() % groups != 0))
    refuse(channels, " channels do not divide into ", groups, " groups");
  Size each = floorDiv(channels, groups);
  auto split = [&](const Size &outer, const Size &inner) {
    return reshape(x, join({{x.size(0), outer, inner}, x.shape().drop_front(2)}));
  };
  return isStrided ? moveAxis(split(each, groups), 2, 1) : split(groups, each);
}

static Tensors groupNormalizationWithStatistics(Node &n) {
  Tensor x = n.input(0);
  bool isStrided = n.attr("strided", 0);
  double epsilon = n.attr("epsilon", 1e-5);
  Tensor groups = groupChannels(n, x, isStrided);
  Ints axes = axisRange(2, groups.rank());
  Tensor y = normalize(groups, axes, epsilon);
  y = reshape(isStrided ? moveAxis(y, 1, 2) : y, x.shape()) * perChannel(n, 1, x);
  auto flat = [&](Tensor values) { return reshape(values, product(values.shape())); };
  return {y + perChannel(n, 2, x), flat(mean(groups, axes)),
          flat(1 / sqrt(variance(groups, axes) + epsilon))};
}

static Tensor groupNormalization(Node &n) {
  Tensor x = n.input(0);
  n.ignore("stash_type");
  Tensor y = groupChannels(n, x, /*isStrided=*/false);
  y = normalize(y, axisRange(2, y.rank()), n.attr("epsilon", 1e-5));
  // Before opset 21, the scale and the bias have one value for each group.
  if (n.opset() >= 21)
    y = reshape(y, x.shape());
  y = y * perChannel(n, 1, y);
  return reshape(y + perChannel(n, 2, y), x.shape());
}

static Tensor lpNormalization(Node &n) {
  Tensor x = n.input(0);
  int64_t p = n.attr("p", 2);
  if (p != 1 && p != 2)
    refuse("p is ", p, " but should be 1 or 2");
  int64_t axis = n.attr("axis", -1);
  Tensor norm =
      normOf(x, p, [&](Tensor powers) { return reduceKeepingAxes(Combiner::Sum, powers, axis); });
  return cast(cast(x, norm.dtype()) * (1 / select(equal(norm, 0), 1, norm)), x.dtype());
}

static Tensor localResponseNormalization(Node &n) {
  Tensor x = n.input(0);
  auto size = n.attr<int64_t>("size");
  Tensor squares = padLastAxes(moveAxis(x * x, 1, -1), 0, (size - 1) / 2, size / 2);
  Tensor total = moveAxis(pool(Combiner::Sum, squares, size, 1, 1), -1, 1);
  double alpha = n.attr("alpha", 1e-4) / static_cast<double>(size);
  return x / pow(n.attr("bias", 1.0) + alpha * total, n.attr("beta", 0.75));
}

void addNormalizationOperators(OperatorTable &ops) {
  ops.add("BatchNormalization", 6,
          [](Node &n) { return batchNormalization(n, /*isUnbiased=*/false); });
  ops.add("LayerNormalization", 1, layerNormalization);
  ops.add("RMSNormalization", 23, rmsNormalization);
  // ONNX Runtime writes this name into ONNX's own domain.
  ops.add("SimplifiedLayerNormalization", 1, rmsNormalization);
  ops.add("InstanceNormalization", 6, instanceNormalization);
  ops.add("GroupNormalization", 18, groupNormalization);
  ops.add("LpNormalization", 1, lpNormalization);
  ops.add("LRN", 1, localResponseNormalization);
  ops.add("MeanVarianceNormalization", 9, [](Node &n) {
    Tensor x = n.input(0);
    Ints axes = n.attr("axes", Ints{0, 2, 3});
    return (x - meanKeepingAxes(x, axes)) / unsqueeze(rootOf(variance(x, axes), 2) + 1e-9, axes);
  });

  ops.addGraphcore("BatchNormalization",
                   [](Node &n) { return batchNormalization(n, /*isUnbiased=*/true); });
  ops.addGraphcore("GroupNormalization", groupNormalizationWithStatistics);
}

} // namespace benday::importing
