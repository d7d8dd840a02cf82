// What ONNX Runtime's optimisers make of a product or a convolution and its neighbours.

#include "Operators.h"

namespace benday::importing {

static Tensor convActivation(Node &n, Tensor y) {
  std::string name = n.attr("activation", "");
  auto parameters = n.attrOr("activation_params", SmallVector<double>());
  size_t needed = name == "LeakyRelu" ? 1 : name == "Clip" || name == "HardSigmoid" ? 2 : 0;
  if (parameters.size() < needed)
    refuse("activation_params should hold ", needed, " number(s) for ", name);
  if (name.empty())
    return y;
  if (name == "LeakyRelu")
    return leakyRelu(y, parameters[0]);
  if (name == "Clip")
    return clamp(y, parameters[0], parameters[1]);
  if (name == "HardSigmoid")
    return hardSigmoid(y, parameters[0], parameters[1]);
  if (!llvm::is_contained({"Relu", "Sigmoid", "Tanh"}, name))
    refuseChoice("activation", name);
  return n.applyStandard(name, y)[0];
}

static Tensor fusedConv(Node &n) {
  Tensor y = addChannelBias(convolve(n, n.input(0), n.input(1)), n.optionalInput(2));
  return convActivation(n, n.hasInput(3) ? y + withShape(n.input(3), y.shape(), "the input Z") : y);
}

static Tensor gemmActivation(Node &n, Tensor y) {
  std::string name = n.attr("activation", "");
  auto alpha = [&](double fallback) { return n.attr("activation_alpha", fallback); };
  if (name.empty())
    return y;
  if (name == "LeakyRelu")
    return leakyRelu(y, alpha(0.01));
  if (name == "ThresholdedRelu")
    return thresholdedRelu(y, alpha(1));
  if (name == "Elu")
    return elu(y, alpha(1));
  if (name == "Selu")
    return n.attr<double>("activation_gamma") * elu(y, n.attr<double>("activation_alpha"));
  if (name == "HardSigmoid")
    return hardSigmoid(y, alpha(0.2), n.attr("activation_beta", 0.5));
  if (!llvm::is_contained({"Relu", "Sigmoid", "Softplus", "Softsign", "Tanh"}, name))
    refuseChoice("activation", name);
  return n.applyStandard(name, y)[0];
}

static Tensor fusedMatMul(Node &n) {
  auto operand = [&](int64_t index, llvm::StringRef rowsFirst, llvm::StringRef transposed) {
    Tensor x = n.attr(rowsFirst, 0) ? moveAxis(n.input(index), 0, -2) : n.input(index);
    return n.attr(transposed, 0) && x.rank() > 1 ? transposeMatrices(x) : x;
  };
  Tensor a = operand(0, "transBatchA", "transA");
  return scaled(n.attr("alpha", 1.0), matMul(a, operand(1, "transBatchB", "transB")));
}

static Tensor biasedInput(Node &n) {
  Tensor x = n.input(0);
  return n.hasInput(1) ? x + withShape(n.input(1), x.size(-1), "the bias") : x;
}

void addFusedLayerOperators(OperatorTable &ops) {
  ops.addMicrosoft("FusedConv", 4, fusedConv);
  ops.addMicrosoft("FusedGemm", 3, [](Node &n) {
    Tensors operands{n.input(0), n.input(1), n.optionalInput(2)};
    return gemmActivation(n, n.applyStandard("Gemm", operands)[0]);
  });
  ops.addMicrosoft("FusedMatMul", 2, fusedMatMul);
  ops.addMicrosoft("TransposeMatMul", 2, fusedMatMul);

  ops.addMicrosoft("Gelu", 1, [](Node &n) { return geluByErf(n.input(0)); });
  ops.addMicrosoft("BiasGelu", 2, [](Node &n) { return geluByErf(biasedInput(n)); });
  ops.addMicrosoft("FastGelu", 2, [](Node &n) { return geluByTanh(biasedInput(n)); });
  ops.addMicrosoft("QuickGelu", 1, [](Node &n) {
    return n.input(0) * sigmoid(scaled(n.attr("alpha", 1.702), n.input(0)));
  });
}

} // namespace benday::importing
