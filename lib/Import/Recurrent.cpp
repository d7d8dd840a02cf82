// RNN, GRU and LSTM: their cells, and ONNX's way of packing their operands.
//
// A step has one product for each gate, all from the same state, and not one wide product. Planning
// then makes a single kernel of them and of the formulas that follow.

#include "Operators.h"
#include "RecurrentLoop.h"

namespace benday {

namespace {

using Activation = std::function<Tensor(Tensor)>;

/// The operands of one direction. Those that are vectors or matrices are cut into gates.
struct Direction {
  int64_t index = 0;
  Tensor inputWeights;
  /// [H, H], transposed so that the state multiplies from the left.
  Tensors recurrentWeights;
  /// [G * H], or null.
  Tensor inputBias, recurrentBias;
  ArrayRef<Activation> activations;
  std::optional<double> clip;

  /// Applies an activation to a gate's input.
  Tensor gate(size_t activation, Tensor x) const {
    return activations[activation](clip ? clamp(x, -*clip, *clip) : x);
  }
  Tensor bothBiases() const { return inputBias ? inputBias + recurrentBias : Tensor(); }
};

struct CellKind {
  int64_t gateCount;
  int64_t stateCount;
  SmallVector<std::string> defaultActivations;
  Cell (*describe)(Node &, const Direction &);
};

} // namespace

static Cell simpleCell(Node &, const Direction &d) {
  return {d.inputWeights, d.bothBiases(), 1, [d](ArrayRef<Tensor> states, ArrayRef<Tensor> x) {
            return Tensors{d.gate(0, matMul(states[0], d.recurrentWeights[0]) + x[0])};
          }};
}

/// The gates are z, r, h.
static Cell gruCell(Node &n, const Direction &d) {
  bool resetsAfter = n.attr("linear_before_reset", 0);
  Tensor bias = d.bothBiases();
  Tensor innerBias;
  if (resetsAfter && bias) {
    Tensors parts = chunk(bias, 0, 3);
    bias = concat({parts[0], parts[1], chunk(d.inputBias, 0, 3)[2]}, 0);
    innerBias = chunk(d.recurrentBias, 0, 3)[2];
  }
  auto step = [=](ArrayRef<Tensor> states, ArrayRef<Tensor> x) {
    Tensor h = states[0];
    Tensor z = d.gate(0, matMul(h, d.recurrentWeights[0]) + x[0]);
    Tensor r = d.gate(0, matMul(h, d.recurrentWeights[1]) + x[1]);
    Tensor recalled = matMul(resetsAfter ? h : r * h, d.recurrentWeights[2]);
    if (resetsAfter)
      recalled = r * (innerBias ? recalled + innerBias : recalled);
    Tensor candidate = d.gate(1, recalled + x[2]);
    return Tensors{candidate + z * (h - candidate)};
  };
  return {d.inputWeights, bias, 3, step};
}

/// The gates are i, o, f, c.
static Cell lstmCell(Node &n, const Direction &d) {
  bool isCoupled = n.attr("input_forget", 0);
  Tensors peepholes;
  if (n.hasInput(7)) {
    requireShape(n.input(7), {n.input(1).size(0), 3 * n.input(2).size(2)}, "the input P");
    peepholes = chunk(pick(n.input(7), 0, d.index), 0, 3);
  }
  auto step = [=](ArrayRef<Tensor> states, ArrayRef<Tensor> x) {
    auto net = [&](size_t gate, Tensor c) {
      Tensor total = matMul(states[0], d.recurrentWeights[gate]) + x[gate];
      return gate < peepholes.size() ? total + peepholes[gate] * c : total;
    };
    Tensor c = states[1];
    Tensor i = d.gate(0, net(0, c));
    Tensor f = isCoupled ? 1 - i : d.gate(0, net(2, c));
    Tensor candidate = d.gate(1, net(3, c));
    c = f * c + i * candidate;
    Tensor o = d.gate(0, net(1, c));
    return Tensors{o * d.activations[2](c), c};
  };
  return {d.inputWeights, d.bothBiases(), 4, step};
}

/// `alpha` and `beta` give the next value of their list, or the default passed to them.
static Activation activationNamed(const std::string &name, llvm::function_ref<double(double)> alpha,
                                  llvm::function_ref<double(double)> beta) {
  std::string key = llvm::StringRef(name).lower();
  llvm::StringMap<Tensor (*)(Tensor)> plain{{"relu", relu},
                                            {"tanh", tanh},
                                            {"sigmoid", sigmoid},
                                            {"softsign", softsign},
                                            {"softplus", softplus}};
  if (plain.contains(key))
    return plain[key];
  if (key == "leakyrelu")
    return [a = alpha(0.01)](Tensor x) { return leakyRelu(x, a); };
  if (key == "thresholdedrelu")
    return [a = alpha(1)](Tensor x) { return thresholdedRelu(x, a); };
  if (key == "elu")
    return [a = alpha(1)](Tensor x) { return elu(x, a); };
  if (key == "hardsigmoid")
    return [a = alpha(0.2), b = beta(0.5)](Tensor x) { return hardSigmoid(x, a, b); };
  if (key == "affine")
    return [a = alpha(1), b = beta(0)](Tensor x) { return a * x + b; };
  if (key == "scaledtanh")
    return [a = alpha(1), b = beta(1)](Tensor x) { return a * tanh(b * x); };
  refuseChoice("activations", name);
}

static SmallVector<Activation> readActivations(Node &n, const CellKind &kind, int64_t directions) {
  SmallVector<std::string> defaults;
  for (int64_t direction = 0; direction < directions; ++direction)
    llvm::append_range(defaults, kind.defaultActivations);
  SmallVector<std::string> names = n.attrOr("activations", defaults);
  // RNN's default in the schema lists two even for one direction, and some exporters copy it.
  if (names.size() != defaults.size() && names.size() != 2 * kind.defaultActivations.size())
    refuse("there should be ", defaults.size(), " activations, not ", names.size());

  auto reader = [&](llvm::StringRef attribute) {
    return [values = n.attrOr(attribute, SmallVector<double>()),
            next = size_t(0)](double fallback) mutable {
      return next < values.size() ? values[next++] : fallback;
    };
  };
  auto alpha = reader("activation_alpha");
  auto beta = reader("activation_beta");
  SmallVector<Activation> activations;
  for (const std::string &name : names)
    activations.push_back(activationNamed(name, alpha, beta));
  return activations;
}

/// Whether each step of each row of `x` counts; null if they all do.
static Tensor maskFromLengths(Node &n, Tensor x) {
  if (!n.hasInput(4))
    return {};
  requireShape(n.input(4), x.size(1), "the input sequence_lens");
  Tensor lengths = cast(n.input(4), DType::Int64);
  check((lengths >= 0) & (lengths <= sizesTensor(n.builder(), x.size(0))),
        "a sequence length is negative, or more than the input has steps");
  return unsqueeze(iota(n.builder(), x.size(0)), 1) < lengths;
}

static Direction readDirection(Node &n, int64_t index, int64_t gateCount) {
  Direction d{.index = index, .inputWeights = pick(n.input(1), 0, index)};
  d.recurrentWeights =
      llvm::map_to_vector(chunk(pick(n.input(2), 0, index), 0, gateCount), transposeMatrices);
  if (n.hasInput(3)) {
    Tensors halves = chunk(pick(n.input(3), 0, index), 0, 2);
    d.inputBias = halves[0];
    d.recurrentBias = halves[1];
  }
  if (n.has("clip"))
    d.clip = n.attr<double>("clip");
  return d;
}

static Tensors recurrentLayer(Node &n, const CellKind &kind) {
  n.ignore("output_sequence");
  auto reversals = n.choice<SmallVector<bool>>(
      "direction", {{"forward", {false}}, {"reverse", {true}}, {"bidirectional", {false, true}}});
  int64_t directions = std::ssize(reversals);
  int64_t batchAxis = n.attr("layout", 0) ? 0 : 1;
  requireRank(n.input(0), 3, 3);
  requireRank(n.input(2), 3, 3);
  Tensor x = moveAxis(n.input(0), batchAxis, 1);
  int64_t hidden = n.input(2).size(2);
  requireFixed(hidden, "the hidden size");
  if (n.attrOr("hidden_size", hidden) != hidden)
    refuse("hidden_size contradicts the input R, which has ", hidden, " columns");
  int64_t rows = kind.gateCount * hidden;
  requireShape(n.input(1), {directions, rows, x.size(2)}, "the input W");
  requireShape(n.input(2), {directions, rows, hidden}, "the input R");
  if (n.hasInput(3))
    requireShape(n.input(3), {directions, 2 * rows}, "the input B");

  auto initialState = [&](int64_t input, int64_t direction) {
    if (!n.hasInput(input))
      return full(n.builder(), x.dtype(), {x.size(1), hidden}, 0);
    Tensor all = moveAxis(n.input(input), batchAxis, 1);
    requireShape(all, {directions, x.size(1), hidden}, "an initial state");
    return pick(all, 0, direction);
  };
  SmallVector<Activation> activations = readActivations(n, kind, directions);
  size_t activationCount = kind.defaultActivations.size();
  Tensor mask = maskFromLengths(n, x);

  Tensors outputs;
  SmallVector<Tensors> lastStates(kind.stateCount);
  for (int64_t index : llvm::seq(directions)) {
    Direction direction = readDirection(n, index, kind.gateCount);
    direction.activations = ArrayRef(activations).slice(index * activationCount, activationCount);
    Tensors states = llvm::map_to_vector(
        llvm::seq(kind.stateCount), [&](int64_t state) { return initialState(5 + state, index); });
    CellRun run = runCell(kind.describe(n, direction), x, states, mask, reversals[index]);
    outputs.push_back(run.outputs);
    for (auto [all, last] : llvm::zip(lastStates, run.lastStates))
      all.push_back(last);
  }

  Tensors results{batchAxis == 0 ? moveAxis(stack(outputs, 1), 2, 0) : stack(outputs, 1)};
  for (const Tensors &all : lastStates)
    results.push_back(stack(all, 1 - batchAxis));
  return results;
}

/// PopART's LSTM. Its operands are put into ONNX's layout, so both round in the same way.
static Tensors packedLstm(Node &n) {
  Tensor x = n.input(0);
  requireRank(x, 3, 3);
  requireRank(n.input(1), 3, 3);
  int64_t features = x.size(2), hidden = n.input(1).size(2);
  requireFixed(std::min(features, hidden), "the size of a cell");
  requireShape(n.input(1), {4, features + hidden, hidden}, "the input of weights");
  // From forget, input, cell, output.
  auto inOnnxOrder = [](Tensor gates) {
    return concat({pick(gates, 0, 1), pick(gates, 0, 3), pick(gates, 0, 0), pick(gates, 0, 2)}, 0);
  };
  Tensor weights = transposeMatrices(n.input(1));
  SmallVector<Activation> activations{static_cast<Tensor (*)(Tensor)>(sigmoid)};
  activations.append(2, static_cast<Tensor (*)(Tensor)>(tanh));
  Direction direction{.inputWeights = inOnnxOrder(narrow(weights, 2, 0, features)),
                      .activations = activations};
  direction.recurrentWeights = llvm::map_to_vector(
      chunk(inOnnxOrder(narrow(weights, 2, features, hidden)), 0, 4), transposeMatrices);
  Cell cell = lstmCell(n, direction);
  if (n.hasInput(2)) {
    requireShape(n.input(2), {4, hidden}, "the bias");
    cell.bias = inOnnxOrder(n.input(2));
  }

  Ints stateShape{2, x.size(1), hidden};
  Tensor start = n.hasInput(3) ? n.input(3) : full(n.builder(), x.dtype(), stateShape, 0);
  requireShape(start, stateShape, "the initial state");
  CellRun run = runCell(cell, x, {pick(start, 0, 0), pick(start, 0, 1)}, maskFromLengths(n, x),
                        /*reverse=*/false);
  return {n.attr("outputFullSequence", 1) ? run.outputs : run.lastStates[0], run.lastStates[1]};
}

void addRecurrentOperators(OperatorTable &ops) {
  ops.add("RNN", 1, [](Node &n) { return recurrentLayer(n, {1, 1, {"Tanh"}, simpleCell}); });
  ops.add("GRU", 1,
          [](Node &n) { return recurrentLayer(n, {3, 1, {"Sigmoid", "Tanh"}, gruCell}); });
  ops.add("LSTM", 1,
          [](Node &n) { return recurrentLayer(n, {4, 2, {"Sigmoid", "Tanh", "Tanh"}, lstmCell}); });
  ops.addGraphcore("LSTM", packedLstm);
}

} // namespace benday
