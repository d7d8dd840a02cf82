// The recurrent operators: how each packs the operands of its cell.

#include "../LastingState.h"
#include "Operators.h"
#include "RecurrentLoop.h"

#include "benday/Dialect/Folding.h"

namespace benday::importing {

namespace {

/// What tells RNN, GRU and LSTM apart.
struct LayerKind {
  int64_t gateCount;
  SmallVector<const char *> stateNames;
  SmallVector<std::string> defaultActivations;
  Cell (*describe)(Node &, const CellOperands &, int64_t direction, Tensor projection);
  /// Where the operator of our own domain has its further inputs.
  int64_t maskInput;
  std::optional<int64_t> projectionInput;
  Activation beforeProduct = std::identity();
};

} // namespace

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

static SmallVector<Activation> readActivations(Node &n, const LayerKind &kind, int64_t directions) {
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

static Activation plainActivation(const std::string &name) {
  return activationNamed(name, std::identity(), std::identity());
}

/// The lengths of the sequences in `x`; null if none is shorter than `x`.
static Tensor readLengths(Node &n, Tensor x) {
  if (!n.hasInput(4))
    return {};
  Tensor given = withShape(n.input(4), x.size(1), "the input sequence_lens");
  std::optional<Sizes> known = traceSizes(n.input(4).value());
  if (known && llvm::count(*known, x.size(0)) == x.size(1))
    return {};
  x.size(2).fixed("the number of features");
  Tensor lengths = cast(given, DType::Int64);
  check((lengths >= 0) & (lengths <= sizesTensor(n.builder(), x.size(0))),
        "a sequence length is negative, or more than the input has steps");
  return lengths;
}

static CellOperands readDirection(Node &n, int64_t direction) {
  CellOperands cell{.inputWeights = pick(n.input(1), 0, direction),
                    .recurrentWeights = transposeMatrices(pick(n.input(2), 0, direction))};
  if (n.hasInput(3)) {
    Tensors halves = chunk(pick(n.input(3), 0, direction), 0, 2);
    cell.inputBias = halves[0];
    cell.recurrentBias = halves[1];
  }
  if (n.has("clip"))
    cell.clip = n.attr<double>("clip");
  return cell;
}

static Cell describeLstm(Node &n, const CellOperands &cell, int64_t direction, Tensor projection) {
  LstmOptions options{.isCoupled = n.attr("input_forget", 0) != 0};
  if (n.hasInput(7)) {
    requireShape(n.input(7), {n.input(1).size(0), 3 * floorDiv(n.input(1).size(1), 4)},
                 "the input P");
    options.peepholes = chunk(pick(n.input(7), 0, direction), 0, 3);
  }
  if (projection)
    options.projection = transposeMatrices(pick(projection, 0, direction));
  return lstmCell(cell, options);
}

/// Checks the weights against `x`, and returns the hidden size.
static int64_t checkWeights(Node &n, const LayerKind &kind, int64_t directions, Tensor x,
                            Tensor projection) {
  requireRank(n.input(2), 3, 3);
  int64_t width = n.input(2).size(2).fixed("the hidden size"), hidden = width;
  if (projection) {
    requireRank(projection, 3, 3);
    hidden = projection.size(2).fixed("the hidden size");
    requireShape(projection, {directions, width, hidden}, "the input Wr");
  }
  if (n.attrOr("hidden_size", hidden) != hidden)
    refuse("hidden_size contradicts the input ", projection ? "Wr" : "R", ", which has ", hidden,
           " columns");
  int64_t rows = kind.gateCount * hidden;
  requireShape(n.input(1), {directions, rows, x.size(2)}, "the input W");
  requireShape(n.input(2), {directions, rows, width}, "the input R");
  if (n.hasInput(3))
    requireShape(n.input(3), {directions, 2 * rows}, "the input B");
  return hidden;
}

/// A file of fixed shapes spells out the zeros for each row. If those are the steps of a stream, it
/// matters that they are all alike.
static Tensor initialState(Node &n, int64_t input) {
  Tensor given = n.optionalInput(input);
  bool mayBeZeros =
      given && n.streams() && !n.keepsWeights() && !splatOf(given.value()) && n.isConstant(given);
  return mayBeZeros && llvm::all_of(n.constantFloats(input), std::logical_not())
             ? fullLike(given, 0)
             : given;
}

static void markAsRecurrent(Node &n, const CellRun &run) {
  Tensor y = run.outputs[0];
  if (n.streams())
    y.value().getDefiningOp()->setAttr(kRecurrentAttr, y.builder().getStringAttr(n.layerMark()));
}

/// ONNX's operators, and with `isOurs` those of the domain ai.benday, which add to them.
static Tensors recurrentLayer(Node &n, const LayerKind &kind, bool isOurs) {
  n.ignore("output_sequence");
  auto reversals = n.choice<SmallVector<bool>>(
      "direction", {{"forward", {false}}, {"reverse", {true}}, {"bidirectional", {false, true}}});
  int64_t directions = std::ssize(reversals);
  int64_t batchAxis = n.attr("layout", 0) ? 0 : 1;
  requireRank(n.input(0), 3, 3);
  Tensor x = moveAxis(n.input(0), batchAxis, 1);
  if (n.input(1).rank() == 3)
    x = conform(x, setAxes(x.shape(), 2, n.input(1).size(2)));
  Tensor projection =
      isOurs && kind.projectionInput ? n.optionalInput(*kind.projectionInput) : Tensor();
  int64_t hidden = checkWeights(n, kind, directions, x, projection);

  Steps steps{.ragged = {.lengths = readLengths(n, x)}, .clearsPadding = n.hasLoss()};
  if (isOurs && n.hasInput(kind.maskInput)) {
    Tensor mask = withShape(n.input(kind.maskInput), n.input(0).shape().drop_back(), "the mask");
    steps.mask = moveAxis(cast(mask, DType::Bool), batchAxis, 1);
  }
  steps.repeatsOutput =
      isOurs && n.choice<bool>("masked_output", {{"zero", false}, {"last", true}}) && steps.mask;

  // The states are kept as the operator takes and gives them, with all directions in one tensor.
  bool isStateful = isOurs && n.attr("stateful", 0);
  Tensors initial, carried;
  auto addState = [&](const char *name, const Size &width, Tensor given, bool lasts) {
    Sizes shape{directions, x.size(1), width};
    std::swap(shape[batchAxis], shape[1]);
    if (given)
      given = withShape(given, shape, "an initial state");
    initial.push_back(given ? given : full(n.builder(), x.dtype(), shape, 0));
    if (lasts)
      std::tie(carried.emplace_back(), initial.back()) = n.carry(name, initial.back());
  };
  Size width = n.input(2).size(2);
  for (auto [index, name] : llvm::enumerate(kind.stateNames))
    addState(name, index == 0 ? width : hidden, initialState(n, 5 + static_cast<int64_t>(index)),
             isStateful || n.isCarried());
  if (steps.repeatsOutput)
    addState("y", width, {}, n.isCarried() && !isStateful);

  SmallVector<Activation> activations = readActivations(n, kind, directions);
  size_t activationCount = kind.defaultActivations.size();
  SmallVector<CellRun, 2> runs;
  for (int64_t direction : llvm::seq(directions)) {
    CellOperands cell = readDirection(n, direction);
    cell.beforeProduct = kind.beforeProduct;
    llvm::append_range(cell.activations,
                       ArrayRef(activations).slice(direction * activationCount, activationCount));
    Tensors states = llvm::map_to_vector(
        initial, [&](Tensor all) { return pick(all, 1 - batchAxis, direction); });
    steps.reverse = reversals[direction];
    runs.push_back(runCell(kind.describe(n, cell, direction, projection), x, states, steps));
    markAsRecurrent(n, runs.back());
  }

  Tensor y = stack(llvm::map_to_vector(runs, [](CellRun &run) { return run.outputs[0]; }), 1);
  Tensors results{batchAxis == 0 ? moveAxis(y, 2, 0) : y};
  for (size_t state : llvm::seq(initial.size()))
    results.push_back(
        stack(llvm::map_to_vector(runs, [&](CellRun &run) { return run.lastStates[state]; }),
              1 - batchAxis));
  for (auto [state, last] : llvm::zip(carried, llvm::drop_begin(results)))
    n.lastingState().store(state, castLazily(last, state.dtype()));
  results.truncate(1 + kind.stateNames.size());
  return results;
}

static LayerKind lstmKind(const Activation &beforeProduct = std::identity()) {
  return {4, {"h", "c"}, {"Sigmoid", "Tanh", "Tanh"}, describeLstm, 8, 9, beforeProduct};
}

Tensors lstmLayer(Node &n, Tensor (*beforeProduct)(Tensor)) {
  return recurrentLayer(n, lstmKind(beforeProduct), /*isOurs=*/false);
}

/// Runs an LSTM of one direction, whose states last between the calls of a stream if all do.
static CellRun runLstm(Node &n, const Cell &cell, Tensor x, Tensors states, const Steps &steps) {
  Tensors carried;
  if (n.isCarried())
    for (auto [name, state] : llvm::zip(std::array{"h", "c"}, states))
      std::tie(carried.emplace_back(), state) = n.carry(name, state);
  CellRun run = runCell(cell, x, states, steps);
  for (auto [state, last] : llvm::zip(carried, run.lastStates))
    n.lastingState().store(state, castLazily(last, state.dtype()));
  markAsRecurrent(n, run);
  return run;
}

/// PopART's LSTM. Its gates are forget, input, cell, output.
static Tensors packedLstm(Node &n) {
  Tensor x = n.input(0);
  requireRank(x, 3, 3);
  requireRank(n.input(1), 3, 3);
  int64_t features = x.size(2).fixed("the size of a cell");
  int64_t hidden = n.input(1).size(2).fixed("the size of a cell");
  requireShape(n.input(1), {4, features + hidden, hidden}, "the input of weights");
  Tensor weights = reshape(transposeMatrices(n.input(1)), {4 * hidden, features + hidden});
  CellOperands cell{.inputWeights = narrow(weights, 1, 0, features),
                    .recurrentWeights = transposeMatrices(narrow(weights, 1, features, hidden))};
  for (const char *name : {"sigmoid", "tanh", "tanh"})
    cell.activations.push_back(plainActivation(name));
  if (n.hasInput(2)) {
    requireShape(n.input(2), {4, hidden}, "the bias");
    cell.inputBias = reshape(n.input(2), 4 * hidden);
  }

  Sizes stateShape{2, x.size(1), hidden};
  Tensor start = n.hasInput(3) ? n.input(3) : full(n.builder(), x.dtype(), stateShape, 0);
  requireShape(start, stateShape, "the initial state");
  CellRun run = runLstm(n, lstmCell(cell, {.places = {1, 3, 0, 2}}), x,
                        {pick(start, 0, 0), pick(start, 0, 1)},
                        {.ragged = {.lengths = readLengths(n, x)}, .clearsPadding = n.hasLoss()});
  return {n.attr("outputFullSequence", 1) ? run.outputs[0] : run.lastStates[0], run.lastStates[1]};
}

static Activation paddleActivation(Node &n, llvm::StringRef attribute, const char *fallback) {
  std::string name = n.attr(attribute, fallback);
  if (name == "identity")
    return std::identity();
  if (!llvm::is_contained({"sigmoid", "sigmoid_v2", "tanh", "tanh_v2", "relu"}, name))
    refuse("the attribute \"", attribute.str(), "\" cannot be \"", name,
           "\"; use sigmoid, tanh, relu or identity");
  return plainActivation(name.substr(0, name.find('_')));
}

static Raggedness readOffsets(Tensor offsets, const Size &rows) {
  requireRank(offsets, 1, 1);
  int64_t count = offsets.size(0).fixed("the number of sequences") - 1;
  if (offsets.isFloat() || count < 0)
    refuse("Offsets should be integers, one more than there are sequences");
  offsets = cast(offsets, DType::Int64);
  Tensor starts = narrow(offsets, 0, 0, count), ends = narrow(offsets, 0, 1, count);
  check(starts <= ends, "the offsets fall; each must be at least the one before it");
  check(equal(pick(offsets, 0, 0), 0) &
            equal(pick(offsets, 0, count), sizesTensor(offsets.builder(), rows)),
        "the offsets must start at 0 and end at the number of rows of Input");
  return {ends - starts, starts};
}

/// Paddle's LSTM, for sequences that lie back to back. Its gates are cell, input, forget, output.
static Tensors lodLstm(Node &n) {
  Tensor x = n.input(0), weights = n.input(2);
  requireRank(x, 2, 2);
  requireRank(weights, 2, 2);
  int64_t hidden = weights.size(0).fixed("the hidden size");
  requireShape(weights, {hidden, 4 * hidden}, "Weight");
  requireShape(x, {x.size(0), 4 * hidden}, "Input");
  int64_t parts = n.attr("use_peepholes", 0) ? 7 : 4;
  requireShape(n.input(3), {1, parts * hidden}, "Bias");
  Tensor bias = squeeze(n.input(3), 0);

  CellOperands cell{.recurrentWeights = weights,
                    .inputBias = narrow(bias, 0, 0, 4 * hidden),
                    .activations = {paddleActivation(n, "gate_activation", "sigmoid"),
                                    paddleActivation(n, "candidate_activation", "tanh"),
                                    paddleActivation(n, "cell_activation", "tanh")}};
  LstmOptions options{.places = {1, 3, 2, 0}};
  if (parts == 7)
    for (int64_t part : {4, 6, 5})
      options.peepholes.push_back(narrow(bias, 0, part * hidden, hidden));

  Steps steps{.reverse = n.attr("is_reverse", 0) != 0,
              .ragged = readOffsets(n.input(1), x.size(0)),
              .outputsAllStates = true};
  if (n.hasInput(4) && !n.hasInput(5))
    refuse("it has H0 but no C0; give both");
  Sizes shape{steps.ragged.lengths.size(0), hidden};
  Tensors states;
  for (int64_t input : {4, 5}) {
    states.push_back(n.hasInput(input) ? n.input(input) : full(n.builder(), x.dtype(), shape, 0));
    requireShape(states.back(), shape, input == 4 ? "H0" : "C0");
  }
  return runLstm(n, lstmCell(cell, options), x, states, steps).outputs;
}

void addRecurrentOperators(OperatorTable &ops) {
  auto addLayer = [&](const std::string &name, const LayerKind &kind) {
    ops.add(name, 1, [kind](Node &n) { return recurrentLayer(n, kind, /*isOurs=*/false); });
    ops.add("ai.benday." + name, 1,
            [kind](Node &n) { return recurrentLayer(n, kind, /*isOurs=*/true); });
  };
  auto describeRnn = [](Node &, const CellOperands &cell, int64_t, Tensor) {
    return simpleCell(cell);
  };
  auto describeGru = [](Node &n, const CellOperands &cell, int64_t, Tensor) {
    return gruCell(cell, n.attr("linear_before_reset", 0));
  };
  addLayer("RNN", {1, {"h"}, {"Tanh"}, describeRnn, 6, {}});
  addLayer("GRU", {3, {"h"}, {"Sigmoid", "Tanh"}, describeGru, 6, {}});
  addLayer("LSTM", lstmKind());
  ops.add("ai.benday.LodLSTM", 1, lodLstm);
  ops.addGraphcore("LSTM", packedLstm);
}

} // namespace benday::importing
