// The fused LSTM, RNN and SVDF. Their states are variables of the file, and are always carried.

#include "Call.h"

#include "llvm/ADT/STLExtras.h"

#include <cmath>

namespace benday::formats::tflite {

namespace {

/// Where one direction of an operator has its inputs.
struct Direction {
  std::size_t weights, state;
  /// Of the weights for the auxiliary input, and of an LSTM's norms. 0 if there can be none.
  std::size_t auxiliaryWeights = 0, norms = 0;
  bool isReversed = false;
  /// The sequence, and a second one that has weights of its own, or else 0.
  std::size_t input = 0, auxiliaryInput = 0;
};

/// One of an LSTM's input, forget, cell and output gates.
struct Gate {
  /// For all steps: what the inputs add to it.
  Tensor fromInput;
  Tensor recurrent, peephole, norm, bias;
  /// An integer kernel keeps its sums in 16 bits, which reach this far. Otherwise 0.
  double limit = 0;
};

enum GateIndex : std::uint8_t { InputGate, ForgetGate, CellGate, OutputGate };

/// Where an LSTM's inputs are, from the first weights of a direction on.
constexpr std::size_t kRecurrentWeights = 4, kPeepholes = 8, kBiases = 11, kProjection = 15;
/// Among its intermediates, the output before the projection.
constexpr std::size_t kHidden = 4;

} // namespace

/// The first converters wrote an empty tensor for one that is left out.
static bool isGiven(Call &call, std::size_t index) {
  return call.has(index) && !llvm::is_contained(call.declared(index).shape, 0);
}

static Tensor optionalWeight(Call &call, std::size_t index) {
  return isGiven(call, index) ? call.weight(index) : Tensor();
}

static bool isTimeMajor(Call &call) {
  return !call.options.exists("time_major") ||
         call.options.flag("time_major", call.op.type == "BIDIRECTIONAL_SEQUENCE_LSTM");
}

/// The real [steps, batch, features] of an input. That of a single step has no axis for them.
static Tensor sequenceOf(Call &call, std::size_t index) {
  Tensor x = call.input(index);
  bool isSequence = call.options.exists("time_major");
  requireRank(x, 2 + isSequence, 2 + isSequence);
  return call.real(index, !isSequence         ? unsqueeze(x, {0})
                          : isTimeMajor(call) ? x
                                              : moveAxis(x, 1, 0));
}

static Tensor inLayoutOfInput(Call &call, const Tensor &y) {
  return !call.options.exists("time_major") ? squeeze(y, {0})
         : isTimeMajor(call)                ? y
                                            : moveAxis(y, 0, 1);
}

static Activation cellActivation(Call &call) {
  return static_cast<Activation>(
      call.options.choice("activation", static_cast<int>(Activation::Tanh) + 1));
}

static Tensor clipped(const Tensor &x, double limit) {
  return limit > 0 ? clip(x, -limit, limit) : x;
}

/// Those of an integer LSTM hold the scales of its four gates' sums, and of its output before the
/// projection.
static const FileTensor &intermediate(Call &call, std::size_t index) {
  const Ints &all = call.op.intermediates;
  if (all.size() != 5 || !call.subgraph.tensors[all[index]].quantization.isPerTensor())
    refuse("of integer LSTMs, only those with 16-bit gates and five intermediate tensors are "
           "supported; convert the model again");
  return call.subgraph.tensors[all[index]];
}

static Gate readGate(Call &call, const Direction &direction, const Tensor &x, std::size_t index) {
  std::size_t weights = direction.weights + index, bias = weights + kBiases;
  Gate gate{.recurrent = call.weight(weights + kRecurrentWeights)};
  if (index != CellGate)
    gate.peephole = optionalWeight(call, weights + kPeepholes - (index == OutputGate));
  if (direction.norms)
    gate.norm = optionalWeight(call, direction.norms + index);
  if (call.declared(direction.input).quantization)
    gate.limit = gate.norm ? std::ldexp(intermediate(call, index).quantization.scales[0], 15) : 8;
  // The bias follows a norm.
  if (gate.norm)
    gate.bias = call.weight(bias);
  gate.fromInput = dense(x, call.weight(weights),
                         gate.norm ? Tensor() : call.bias(bias, direction.input, weights));
  if (direction.auxiliaryInput)
    gate.fromInput = gate.fromInput + dense(sequenceOf(call, direction.auxiliaryInput),
                                            call.weight(direction.auxiliaryWeights + index));
  gate.fromInput = clipped(gate.fromInput, gate.limit);
  return gate;
}

/// What a gate's activation is applied to.
static Tensor gateSum(const Gate &gate, const Tensor &fromInput, const Tensor &h, const Tensor &c) {
  Tensor sum =
      fromInput + (gate.recurrent.rank() == 1 ? h * gate.recurrent : dense(h, gate.recurrent));
  if (gate.peephole)
    sum = clipped(sum, gate.limit) + c * gate.peephole;
  sum = clipped(sum, gate.limit);
  if (!gate.norm)
    return sum;
  sum = node("LayerNormalization", {sum, gate.norm, gate.bias}, sum.shape, {{"epsilon", 1e-8F}});
  return clipped(sum, gate.limit > 0 ? 8 : 0);
}

/// Rounds `y` to 8 bits. LiteRT subtracts the zero point here, which moves where it saturates.
static Tensor beforeProjection(Call &call, const Tensor &y) {
  const Quantization &hidden = intermediate(call, kHidden).quantization;
  auto zero = static_cast<double>(hidden.zeroPoint());
  double scale = hidden.scales.front();
  return clip(map("Round", {y / scale}), zero + INT8_MIN, zero + INT8_MAX) * scale;
}

/// Gives the stored outputs of all steps.
static Tensor runLstm(Call &call, const Direction &direction) {
  Tensor x = sequenceOf(call, direction.input);
  // Without an input gate, the cell takes in as much as it forgets.
  bool isCoupled = !isGiven(call, direction.weights);
  std::array<Gate, 4> gates;
  Tensors fromInputs;
  for (std::size_t index = isCoupled; index < gates.size(); ++index) {
    gates[index] = readGate(call, direction, x, index);
    fromInputs.push_back(gates[index].fromInput);
  }
  std::size_t projectionInput = direction.weights + kProjection;
  Tensor projection = optionalWeight(call, projectionInput);
  Tensor projectionBias = optionalWeight(call, projectionInput + 1);
  bool isInteger = static_cast<bool>(call.declared(direction.input).quantization);
  Activation activation = isInteger ? Activation::Tanh : cellActivation(call);

  Size units = gates[OutputGate].fromInput.size(-1);
  std::size_t hInput = direction.state, cInput = direction.state + 1;
  Tensors states{call.state(hInput, x, 1, projection ? projection.size(0) : units),
                 call.state(cInput, x, 1, units)};
  auto stored = [&](const Tensor &real, const FileTensor &like) {
    return quantize(real, like.quantization, like.dtype());
  };
  Tensors results =
      scan(states, fromInputs, direction.isReversed, [&](const Tensors &last, const Tensors &step) {
        Tensor h = call.real(hInput, last[0]), c = call.real(cInput, last[1]);
        auto sum = [&](GateIndex index) {
          return gateSum(gates[index], step[index - isCoupled], h, c);
        };
        Tensor forget = map("Sigmoid", {sum(ForgetGate)});
        Tensor input = isCoupled ? 1 - forget : map("Sigmoid", {sum(InputGate)});
        Tensor next = forget * c + input * activate(sum(CellGate), activation);
        next = stored(clipped(next, call.options.number("cell_clip")), call.declared(cInput));
        c = call.real(cInput, next);
        Tensor y = map("Sigmoid", {sum(OutputGate)}) * activate(c, activation);
        if (projection)
          y = clipped(dense(isInteger ? beforeProjection(call, y) : y, projection, projectionBias),
                      call.options.number("proj_clip"));
        // The same integers are the state and the output, even where those have other scales.
        y = stored(y,
                   isInteger && !projection ? intermediate(call, kHidden) : call.declared(hInput));
        return Tensors{y, next, y};
      });
  call.updateState(hInput, results[0]);
  call.updateState(cInput, results[1]);
  return inLayoutOfInput(call, results[2]);
}

static Tensor runRnn(Call &call, const Direction &direction) {
  Tensor x = sequenceOf(call, direction.input), recurrent = call.weight(direction.weights + 1);
  Tensor fromInput = dense(x, call.weight(direction.weights), call.weight(direction.weights + 2));
  if (direction.auxiliaryInput)
    fromInput = fromInput + dense(sequenceOf(call, direction.auxiliaryInput),
                                  call.weight(direction.auxiliaryWeights));
  Tensor state = call.state(direction.state, x, 1, fromInput.size(-1));
  Tensors results = scan({state}, {fromInput}, direction.isReversed,
                         [&](const Tensors &last, const Tensors &step) {
                           Tensor h = step[0] + dense(last[0], recurrent);
                           return Tensors(2, activate(h, cellActivation(call)));
                         });
  call.updateState(direction.state, results[0]);
  return inLayoutOfInput(call, results[1]);
}

/// An auxiliary input without weights is what the backward direction reads in place of the first.
static Tensors bothWays(Call &call, Tensor (*run)(Call &, const Direction &), Direction forward,
                        Direction backward, std::size_t auxiliaryInput) {
  backward.isReversed = true;
  bool hasWeights = false;
  for (std::size_t index = forward.auxiliaryWeights; index < call.inputCount(); ++index)
    hasWeights |= isGiven(call, index);
  if (hasWeights)
    forward.auxiliaryInput = backward.auxiliaryInput = auxiliaryInput;
  else if (isGiven(call, auxiliaryInput))
    backward.input = auxiliaryInput;
  Tensors both{run(call, forward), run(call, backward)};
  return call.options.flag("merge_outputs") ? Tensors{concat(both, -1)} : both;
}

/// Each filter keeps its latest responses to the input, and weighs them. A unit sums `rank`
/// filters.
static Tensor svdf(Call &call) {
  constexpr std::size_t kState = 4;
  Tensor x = call.real(0), timeWeights = call.weight(2);
  requireRank(x, 2, 2);
  requireRank(timeWeights, 2, 2);
  Tensor state = call.state(kState, x, 0, countOf(timeWeights.shape));
  Tensor latest =
      quantize(dense(x, call.weight(1)), call.declared(kState).quantization, state.dtype);
  Tensor earlier = slice(regroup(state, 1, 2, timeWeights.shape.fixed()), 2, 1, {});
  Tensor history = concat({earlier, unsqueeze(latest, {2})}, 2);
  call.updateState(kState, regroup(history, 1, 3, {-1}));

  Tensor terms =
      regroup(call.real(kState, history) * timeWeights, 1, 2, {-1, call.options.count("rank")});
  Tensor y = reduce("ReduceSum", terms, {2, 3}, /*keepsAxes=*/false);
  if (Tensor bias = call.bias(3, kState, 2))
    y = y + bias;
  // LiteRT's integer kernel leaves the activation to the range of the output.
  return call.declared(0).quantization ? y : activate(y, cellActivation(call));
}

void addRecurrentOperators(OperatorTable &ops) {
  auto lstm = [](Call &call) { return runLstm(call, {.weights = 1, .state = 18, .norms = 20}); };
  ops.add("UNIDIRECTIONAL_SEQUENCE_LSTM", lstm);
  ops.add("LSTM", [=](Call &call) {
    call.options.choice("kernel_type", 1);
    return lstm(call);
  });
  ops.add("BIDIRECTIONAL_SEQUENCE_LSTM",
          [](Call &call) { return bothWays(call, runLstm, {1, 35, 40}, {18, 37, 44}, 39); });
  for (const char *type : {"RNN", "UNIDIRECTIONAL_SEQUENCE_RNN"})
    ops.add(type, [](Call &call) { return runRnn(call, {.weights = 1, .state = 4}); });
  ops.add("BIDIRECTIONAL_SEQUENCE_RNN",
          [](Call &call) { return bothWays(call, runRnn, {1, 4, 10}, {5, 8, 11}, 9); });
  ops.add("SVDF", svdf);
}

} // namespace benday::formats::tflite
