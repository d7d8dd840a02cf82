// ONNX's preview of training: steps of optimizers, and gradients, as operators.

#include "Operators.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace benday::importing {

/// Gives a new tensor and its new moments, from the tensor, its regularised gradient and moments.
using UpdateFormula = llvm::function_ref<Tensors(Tensor rate, Tensor step, Tensor x,
                                                 Tensor gradient, ArrayRef<Tensor> moments)>;

/// The inputs are the rate and the step, then all tensors, all gradients, and each moment of all.
static Tensors updateEach(Node &n, int64_t momentCount, UpdateFormula formula) {
  int64_t count = (n.inputCount() - 2) / (momentCount + 2);
  if (count < 1 || n.inputCount() != 2 + count * (momentCount + 2))
    refuse("it should have two inputs, and then ", momentCount + 2, " for each tensor");
  Tensors outputs(count * (momentCount + 1));
  for (int64_t index : llvm::seq(count)) {
    auto own = [&](int64_t role) { return n.input(2 + role * count + index); };
    auto scalar = [&](int64_t input) { return cast(reshape(n.input(input), {}), own(0).dtype()); };
    Tensors updated =
        formula(scalar(0), scalar(1), own(0), own(1) + n.attr("norm_coefficient", 0.0) * own(0),
                llvm::map_to_vector(axisRange(2, 2 + momentCount), own));
    for (auto [role, tensor] : llvm::enumerate(updated))
      outputs[role * count + index] = tensor;
    for (int64_t role : llvm::seq(momentCount + 1))
      n.setResultType(role * count + index, n.givenInput(2 + index).dtype());
  }
  return outputs;
}

static Tensors adagradStep(Node &n) {
  return updateEach(n, 1, [&](Tensor rate, Tensor step, Tensor x, Tensor g, auto moments) {
    Tensor squares = moments[0] + g * g;
    rate = rate / (1 + step * n.attr("decay_factor", 0.0));
    return Tensors{x - rate * g / (sqrt(squares) + n.attr("epsilon", 1e-6)), squares};
  });
}

static Tensors momentumStep(Node &n) {
  auto alpha = n.attr<double>("alpha"), beta = n.attr<double>("beta");
  bool looksAhead = n.choice<bool>("mode", {{"standard", false}, {"nesterov", true}});
  return updateEach(n, 1, [&](Tensor rate, Tensor step, Tensor x, Tensor g, auto moments) {
    Tensor velocity = alpha * moments[0] + select(step > 0, beta * g, g);
    return Tensors{x - rate * (looksAhead ? g + alpha * velocity : velocity), velocity};
  });
}

static Tensors adamStep(Node &n) {
  double alpha = n.attr("alpha", 0.9), beta = n.attr("beta", 0.999);
  return updateEach(n, 2, [&](Tensor rate, Tensor step, Tensor x, Tensor g, auto moments) {
    Tensor mean = alpha * moments[0] + (1 - alpha) * g;
    Tensor squares = beta * moments[1] + (1 - beta) * g * g;
    rate = select(step > 0, rate * sqrt(1 - pow(beta, step)) / (1 - pow(alpha, step)), rate);
    x = x - rate * mean / (sqrt(squares) + n.attr("epsilon", 1e-6));
    return Tensors{(1 - n.attr("norm_coefficient_post", 0.0)) * x, mean, squares};
  });
}

static Tensors gradientsOfTensor(Node &n) {
  auto names = n.attr<SmallVector<std::string>>("xs");
  size_t count = names.size();
  llvm::append_range(names, n.attrOr<SmallVector<std::string>>("zs", {}));
  for (auto [index, name] : llvm::enumerate(names))
    if (n.inputName(static_cast<int64_t>(index)) != name)
      refuse("a gradient at other values than those of \"", name,
             "\" is not supported; give it the tensors that xs and zs name");
  Tensors wrt = n.inputs();
  wrt.truncate(count);
  // Rewrites could go around any other tensor.
  for (auto [x, name] : llvm::zip(wrt, names))
    if (!x.isFloat() || x.value().getDefiningOp())
      refuse("a gradient for \"", name, "\" is not supported; make it a float input of the graph");
  Tensor y = n.tensorNamed(n.attr<std::string>("y"));
  if (!y.isFloat() || !mlir::isa<mlir::func::FuncOp>(n.builder().getBlock()->getParentOp()))
    refuse("this gradient is not supported; take it of a float tensor, in the main graph");
  SmallVector<Value> values = valuesOf(wrt);
  auto op = n.builder().create<GradOp>(mlir::ValueRange(values).getTypes(), y.value(), values);
  return tensorsOf(n.builder(), op.getResults());
}

void addOptimizerOperators(OperatorTable &ops) {
  ops.add("ai.onnx.preview.training.Adagrad", 1, adagradStep);
  ops.add("ai.onnx.preview.training.Momentum", 1, momentumStep);
  ops.add("ai.onnx.preview.training.Adam", 1, adamStep);
  ops.add("ai.onnx.preview.training.Gradient", 1, gradientsOfTensor);
  ops.markAsNarrow({"ai.onnx.preview.training.Gradient"});
}

} // namespace benday::importing
