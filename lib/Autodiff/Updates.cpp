#include "Updates.h"

#include "llvm/ADT/ScopeExit.h"

namespace benday::autodiff {

using Rule = Optimizer::Rule;

static Tensor squaredNorm(Tensor x) { return sum(x * x, axisRange(0, x.rank())); }

/// The formulas for one weight, `w`.
class UpdateBuilder::WeightUpdate {
public:
  WeightUpdate(UpdateBuilder &step, std::string name, Tensor w, bool isKept = true)
      : owner(step), rule(step.optimizer.rule()), name(std::move(name)), w(w), isKept(isKept) {}

  /// The next value of the weight.
  Tensor apply(Tensor g) {
    bool decays = !isZero("weightDecay");
    if (decays && owner.optimizer.decaysInGradient())
      g = g + value("weightDecay") * w;
    Tensor x = rule == Rule::SGD ? descent(g) : rule <= Rule::AdaMax ? adam(g) : adaptive(g);
    if (decays && !owner.optimizer.decaysInGradient())
      x = x + value("weightDecay") * w;
    if (rule == Rule::Lamb || rule == Rule::LambNoBias)
      x = x * trustRatio(x);
    return w - value("learningRate") * x;
  }

private:
  bool isZero(const char *key) const { return owner.isAlways(0, key, name); }
  Tensor setting(const char *key) { return owner.setting(key, name); }
  /// A scalar of the preamble, for use beside the weight.
  Tensor beside(Tensor scalar) const { return {w.builder(), cast(scalar, w.dtype()).value()}; }
  Tensor value(const char *key) { return beside(setting(key)); }

  /// A state of this weight that starts from zeros, once `advance` has given it its next value.
  Tensor moment(const char *prefix, llvm::function_ref<Tensor(Tensor)> advance) {
    Tensor state(w.builder(), owner.newState(prefix + name, w.dtype(), w.shape()).value());
    Tensor next = advance(state);
    if (isKept)
      owner.commit(state, next);
    return next;
  }

  Tensor blend(Tensor average, const char *key, Tensor x) {
    return value(key) * average + beside(1 - setting(key)) * x;
  }
  Tensor movingAverage(const char *prefix, const char *key, Tensor x) {
    return moment(prefix, [&](Tensor average) { return blend(average, key, x); });
  }
  Tensor withMomentum(const char *prefix, Tensor x) {
    if (isZero("momentum"))
      return x;
    return moment(prefix, [&](Tensor velocity) { return value("momentum") * velocity + x; });
  }

  Tensor descent(Tensor g) {
    Tensor v =
        withMomentum("Accl___", isZero("dampening") ? g : beside(1 - setting("dampening")) * g);
    if (isZero("nesterov"))
      return v;
    return select(value("nesterov") > 0, g + value("momentum") * v, v);
  }

  Tensor adam(Tensor g) {
    auto corrected = [&](Tensor average, const char *key) {
      if (rule == Rule::AdamNoBias || rule == Rule::LambNoBias)
        return average;
      return average * beside(1 / (1 - pow(setting(key), owner.step())));
    };
    Tensor m = corrected(movingAverage("Accl1___", "beta1", g), "beta1");
    if (rule == Rule::AdaMax)
      return m / (moment("Accl2___", [&](Tensor v) { return max(value("beta2") * v, abs(g)); }) +
                  value("eps"));
    return m / (sqrt(corrected(movingAverage("Accl2___", "beta2", g * g), "beta2")) + value("eps"));
  }

  Tensor trustRatio(Tensor x) {
    Tensor weightNorm = min(sqrt(squaredNorm(w)), value("maxWeightNorm"));
    Tensor stepNorm = sqrt(squaredNorm(x));
    return select(equal(weightNorm, 0) | equal(stepNorm, 0), 1, weightNorm / stepNorm);
  }

  Tensor adaptive(Tensor g) {
    Tensor eps = value("eps");
    Tensor squares = rule == Rule::AdaGrad
                         ? moment("Accl1___", [&](Tensor total) { return total + g * g; })
                         : movingAverage("Accl1___", "alpha", g * g);
    if (rule == Rule::CenteredRMSProp) {
      Tensor mean = movingAverage("Accl2___", "alpha", g);
      // Rounding can take a variance just below zero.
      squares = relu(squares - mean * mean);
    }
    Tensor x;
    if (rule == Rule::AdaDelta)
      moment("Accl2___", [&](Tensor steps) {
        x = g * sqrt(steps + eps) / sqrt(squares + eps);
        return blend(steps, "alpha", x * x);
      });
    else
      x = g / (sqrt(squares) + eps);
    return withMomentum("Accl3___", x);
  }

  UpdateBuilder &owner;
  Rule rule;
  std::string name;
  Tensor w;
  /// Whether the new moments replace the old.
  bool isKept;
};

UpdateBuilder::UpdateBuilder(ImportedGraph &graph, Builder &preamble, const Optimizer &optimizer,
                             const Accumulation &accumulation)
    : preamble(preamble), optimizer(optimizer), accumulation(accumulation) {
  if (accumulation.calls < 1)
    refuse("gradients cannot accumulate over ", accumulation.calls, " calls; give 1 or more");
  // Every variable has its state from the start, whether or not a formula comes to read it.
  for (const auto &[name, value] : optimizer.changesFor(optimizer)) {
    graph.weights[name] = value;
    variables[name] = newState(name, DType::Float64, {}, /*isInitialized=*/true);
  }
  if (accumulation.calls == 1)
    return;
  Tensor done = newState("Accumulated___", DType::Int64, {});
  isDue = done + 1 >= accumulation.calls;
  preamble.create<UpdateOp>(done.value(), select(isDue, 0, done + 1).value());
}

bool UpdateBuilder::isAlways(double value, const std::string &key,
                             const std::string &weight) const {
  Optimizer::Setting given = optimizer.get(key, weight);
  return given.isConstant && given.value == value;
}

Tensor UpdateBuilder::setting(const std::string &key, const std::string &weight) {
  Optimizer::Setting given = optimizer.get(key, weight);
  return given.isConstant ? full(preamble, DType::Float64, {}, given.value)
                          : variables.at(optimizer.stateName(key, weight));
}

Tensor UpdateBuilder::newState(const std::string &name, DType dtype, const Sizes &shape,
                               bool isInitialized) {
  auto type = tensorType(shape, typeOf(dtype, preamble.getContext()));
  return {preamble,
          preamble.create<StateOp>(type, name, Role::Kept,
                                   isInitialized ? preamble.getStringAttr(name) : nullptr)};
}

void UpdateBuilder::commit(Tensor state, Tensor next) {
  if (isDue)
    next = select({next.builder(), isDue.value()}, next, state);
  next.builder().create<UpdateOp>(state.value(), next.value());
}

Tensor UpdateBuilder::step() {
  if (!stepNumber) {
    Tensor done = newState("Step___", DType::Float64, {});
    stepNumber = done + 1;
    commit(done, stepNumber);
  }
  return stepNumber;
}

Tensor UpdateBuilder::accumulate(const std::string &weight, Tensor gradient) {
  Builder &builder = gradient.builder();
  Value sofar = newState("Accum___" + weight, gradient.dtype(), gradient.shape()).value();
  Tensor total = gradient + Tensor(builder, sofar);
  builder.create<UpdateOp>(sofar, select({builder, isDue.value()}, 0, total).value());
  return accumulation.takesMean ? total / accumulation.calls : total;
}

void UpdateBuilder::limitNorms(ArrayRef<std::string> names, Tensors &gradients) const {
  for (const Optimizer::NormLimit &limit : optimizer.normLimits()) {
    SmallVector<Tensor *> members;
    Tensors squares;
    for (auto [name, gradient] : llvm::zip(names, gradients)) {
      if (!limit.weights.empty() && !llvm::is_contained(limit.weights, name))
        continue;
      members.push_back(&gradient);
      squares.push_back(cast(squaredNorm(gradient), DType::Float64));
    }
    Tensor scale = limit.maxNorm / max(sqrt(addAll(squares)), limit.maxNorm);
    for (Tensor *gradient : members)
      *gradient = *gradient * cast(scale, gradient->dtype());
  }
}

static std::string nameOf(Tensor weight) {
  return weight.value().getDefiningOp<StateOp>().getName().str();
}

void UpdateBuilder::reserve(Tensor weight) {
  // Only the formulas know which states there are. Nothing reads their results, so they get no
  // code.
  Tensor wide = cast(weight, widened(weight.dtype()));
  WeightUpdate(*this, nameOf(weight), wide, /*isKept=*/false).apply(wide);
}

void UpdateBuilder::update(ArrayRef<Tensor> weights, Tensors gradients) {
  auto names = llvm::map_to_vector(weights, nameOf);
  for (const std::string &name : optimizer.namedWeights())
    if (!llvm::is_contained(names, name))
      refuse("the optimizer names \"", name, "\", which is not a trained weight; those are \"",
             llvm::join(names, "\", \""), "\"");
  if (weights.empty())
    return;

  Builder &builder = weights.front().builder();
  auto restoreLocation =
      llvm::make_scope_exit([&, outer = builder.getLoc()] { builder.setLoc(outer); });
  // A profile names each kernel by this.
  auto workFor = [&](const std::string &name) {
    builder.setLoc(mlir::NameLoc::get(builder.getStringAttr(text("the update of \"", name, '"'))));
  };
  for (auto [name, gradient] : llvm::zip(names, gradients)) {
    workFor(name);
    // Squares of gradients underflow in float16, and small steps vanish.
    if (widened(gradient.dtype()) != gradient.dtype())
      gradient = cast(gradient, DType::Float32);
    if (scalesLoss())
      gradient = gradient * cast(1 / lossScaling(), gradient.dtype());
    if (isDue)
      gradient = accumulate(name, gradient);
  }
  builder.setLoc(mlir::NameLoc::get(builder.getStringAttr("the norm of the gradients")));
  limitNorms(names, gradients);
  for (auto [name, weight, gradient] : llvm::zip(names, weights, gradients)) {
    workFor(name);
    WeightUpdate formulas(*this, name, cast(weight, gradient.dtype()));
    commit(weight, cast(formulas.apply(gradient), weight.dtype()));
  }
}

} // namespace benday::autodiff
