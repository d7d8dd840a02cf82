// SimpleRNN, GRU, LSTM, the ConvLSTMs, RNN and Bidirectional: what they do around their cells.

#include "RecurrentCell.h"

#include "benday/Support/Error.h"

namespace benday::formats::keras {

static std::size_t stateCount(const Layer &cell) {
  std::string type = frameRank(cell.className) > 0 ? "LSTM" : cellType(cell.className);
  if (type.empty())
    refuse("its cell is a ", cell.className, "; use SimpleRNNCell, GRUCell or LSTMCell");
  return type == "LSTM" ? 2 : 1;
}

namespace {

struct RecurrentInputs {
  Tensor x;
  Tensor mask;
  Tensors states;
};

} // namespace

/// Before Keras 3, the initial states follow the input in one list.
static RecurrentInputs readRecurrentInputs(Call &call) {
  if (call.integer("num_constants", 0) != 0)
    call.refuseValue("num_constants");
  Tensors all = call.inputs();
  for (const Tensor &state : call.tensors(1, {"initial_state"}))
    all.push_back(state);
  for (Tensor &tensor : all)
    tensor = cast(tensor, DType::Float32);
  bool isWrapper = call.layer.className == "Bidirectional";
  std::int64_t rank = 3 + frameRank((isWrapper ? call.layer.parts.front() : call.layer).className);
  requireRank(all.front(), rank, rank);
  return {all.front(), call.maskOf(all.front()), {all.begin() + 1, all.end()}};
}

/// The mask that the steps follow. Keras 3 hands on an input's own mask only to a call that has no
/// other tensor.
static Tensor stepMask(Call &call, const RecurrentInputs &inputs) {
  Tensor mask = call.version().major >= 3 && !inputs.states.empty() ? call.maskOf({}) : inputs.mask;
  if (mask && mask.rank() == 3)
    mask = squeeze(mask, {2});
  if (mask)
    requireRank(mask, 2, 2);
  return mask ? cast(mask, DType::Bool) : mask;
}

static bool keepsState(Call &call, const RecurrentInputs &inputs) {
  if (!call.flag("stateful", false))
    return false;
  // Given states win over the kept ones, except in TensorFlow's later versions of Keras 2.
  const Version &version = call.version();
  if (!inputs.states.empty() && version.major == 2 && version.minor >= 3 && !version.isStandalone)
    call.refuseValue("stateful", "this version uses the initial_state only while its own states "
                                 "are zero, so remove one of the two");
  if (!inputs.states.empty())
    return false;
  if (!call.translation.statefulLayers.insert(&call.layer).second)
    call.refuseValue("stateful", "the model calls the layer twice, so use one layer for each call");
  return true;
}

/// Runs the cells one after another. Returns the outputs of the last, and the states of all.
static Tensors runCells(Call &call, CellRun run) {
  if (call.layer.parts.empty() && call.layer.className == "RNN")
    call.refuseValue("cell");
  std::span cells = call.layer.parts.empty() ? std::span(&call.layer, 1) : call.layer.parts;
  Tensors given = run.initialStates;
  std::size_t expected = 0;
  for (const Layer &cell : cells)
    expected += stateCount(cell);
  if (!given.empty() && given.size() != expected)
    refuse("it is given ", given.size(), " initial states, but has ", expected,
           "; save the model again");

  Tensors results{run.x};
  for (const Layer &cell : cells) {
    if (&cell != &call.layer && frameRank(cell.className) > 0)
      call.refuseValue("cell");
    run.x = results.front();
    if (!given.empty()) {
      std::span own = std::span(given).subspan(results.size() - 1, stateCount(cell));
      run.initialStates.assign(own.begin(), own.end());
    }
    Tensors own;
    if (&cell == &call.layer) {
      own = runCell(call, run);
    } else {
      Call part = call.openPart(cell);
      own = runCell(part, run);
      part.finish();
    }
    results.front() = own.front();
    results.insert(results.end(), own.begin() + 1, own.end());
  }
  return results;
}

static Tensors recurrentLayer(Call &call) {
  call.ignore({"unroll", "cell"});
  RecurrentInputs inputs = readRecurrentInputs(call);
  bool isTimeMajor = call.flag("time_major", false);
  auto swapBatchAndTime = [&](const Tensor &x) {
    return x && !isTimeMajor ? moveAxis(x, 0, 1) : x;
  };
  CellRun run{.x = swapBatchAndTime(inputs.x),
              .mask = swapBatchAndTime(stepMask(call, inputs)),
              .initialStates = inputs.states,
              .isReversed = call.flag("go_backwards", false),
              .repeatsOutput = !call.flag("zero_output_for_mask", false),
              .isStateful = keepsState(call, inputs)};
  Tensors results = runCells(call, run);

  Tensor &y = results.front();
  if (call.flag("return_sequences", false)) {
    // Keras leaves the outputs in the order of the run, unless a Bidirectional turns them round.
    bool isFlipped = run.isReversed != call.layer.isBackwardHalf;
    y = swapBatchAndTime(isFlipped ? flip(y, 0) : y).withMask(inputs.mask);
  } else if (!run.mask && call.layer.parts.size() <= 1) {
    y = results[1];
  } else {
    y = pick(y, 0, run.isReversed ? 0 : -1);
  }
  results.resize(call.flag("return_state", false) ? results.size() : 1);
  return results;
}

static Tensors bidirectional(Call &call) {
  call.ignore({"layer", "backward_layer"});
  RecurrentInputs inputs = readRecurrentInputs(call);
  Tensor mask = stepMask(call, inputs);
  auto middle = inputs.states.begin() + std::ssize(inputs.states) / 2;
  auto runHalf = [&](const Layer &half, Tensors states) {
    if (half.className != "RNN")
      stateCount(half);
    states.insert(states.begin(), inputs.x.withMask({}));
    Arguments arguments = Arguments::of(states);
    if (mask)
      arguments.keywords["mask"] = {mask};
    return call.callPart(half, arguments);
  };
  Tensors forward = runHalf(call.layer.parts[0], {inputs.states.begin(), middle});
  Tensors backward = runHalf(call.layer.parts[1], {middle, inputs.states.end()});

  const Tensor &a = forward.front(), &b = backward.front();
  std::string mode = call.word("merge_mode", "none");
  Tensors results;
  if (mode == "none")
    results = {a, b};
  else if (mode == "concat")
    results = {concat({a, b}, -1)};
  else if (mode == "sum" || mode == "ave")
    results = {mode == "sum" ? a + b : (a + b) / 2};
  else if (mode == "mul")
    results = {a * b};
  else
    call.refuseValue("merge_mode");
  for (Tensor &y : results)
    y = y.withMask(y.rank() == inputs.x.rank() ? inputs.mask : Tensor());
  results.insert(results.end(), forward.begin() + 1, forward.end());
  results.insert(results.end(), backward.begin() + 1, backward.end());
  return results;
}

static Tensor bareCell(Call &) {
  refuse("a cell is supported only within an RNN layer; wrap it in one");
}

void addRecurrentLayers(LayerTable &layers) {
  for (const char *name : {"SimpleRNN", "GRU", "LSTM", "CuDNNGRU", "CuDNNLSTM", "ConvLSTM1D",
                           "ConvLSTM2D", "ConvLSTM3D"})
    layers.add(name, Masks::SetByLayer, recurrentLayer, std::bind_front(cellWeights, name));
  for (const char *name : {"SimpleRNNCell", "GRUCell", "LSTMCell"})
    layers.add(name, Masks::Dropped, bareCell, std::bind_front(cellWeights, name));
  layers.add("RNN", Masks::SetByLayer, recurrentLayer);
  layers.add("Bidirectional", Masks::SetByLayer, bidirectional);
}

} // namespace benday::formats::keras
