// The cell of ConvLSTM1D, 2D and 3D: an LSTM whose products are convolutions.

#include "../GraphWriter.h"
#include "Composites.h"
#include "RecurrentCell.h"
#include "Windows.h"

#include "llvm/ADT/STLExtras.h"

namespace benday::formats::keras {

/// A state that a stream carries, and the handle by which it is written.
static Tensors readState(Call &cell, const std::string &name, const Tensor &like) {
  if (!like.shape.isFixed())
    cell.refuseValue("stateful", "declare an input whose sizes are fixed, apart from its length");
  GraphWriter &graph = cell.graph();
  std::vector<std::string> outputs = graph.nodeWithOutputs(
      2, "ai.benday.ReadState", {},
      {{"dtype", static_cast<std::int64_t>(like.dtype)}, {"shape", like.shape.fixed()}});
  graph.lastNode().set_name(name);
  return {{&graph, outputs[0], like.dtype, like.shape},
          {&graph, outputs[1], like.dtype, like.shape}};
}

/// The next h and c. `gates` has the channels of i, f, c and o in a row.
static Tensors advance(Call &cell, const Tensor &gates, const Tensor &memory) {
  std::int64_t filters = cell.count("filters");
  auto activate = [&](const Tensor &x, const char *key, const char *fallback) {
    return channelsFirst(cell, cell.activate(inLayerFormat(cell, x), key, fallback), x.rank() - 2);
  };
  auto net = [&](int index) { return slice(gates, 1, index * filters, (index + 1) * filters); };
  auto gate = [&](int index) { return activate(net(index), "recurrent_activation", "sigmoid"); };
  Tensor kept = gate(1) * memory, admitted = gate(0);
  Tensor next = kept + admitted * activate(net(2), "activation", "tanh"), shown = gate(3);
  return {shown * activate(next, "activation", "tanh"), next};
}

Tensors runConvolutionalCell(Call &cell, const CellRun &run) {
  std::int64_t rank = run.x.rank() - 3, filters = cell.count("filters");
  Tensor frames = channelsFirst(cell, foldLeadingAxes(run.x), rank);
  Tensor kernel = readKernel(cell, "kernel", rank, frames.size(1), 4 * filters);
  Tensor inputGates =
      unfoldLeadingAxes(convolve(cell, frames, kernel, 1, readBias(cell, 4 * filters)), run.x);
  Tensor recurrent = onnxKernel(readKernel(cell, "recurrent_kernel", rank, filters, 4 * filters));
  recurrent = {recurrent.graph, recurrent.name(), recurrent.dtype, recurrent.shape};

  Tensor zeros = fullLike(slice(pick(inputGates, 0, 0), 1, 0, filters), 0, DType::Float32);
  Tensors initial = run.initialStates, handles;
  if (run.isStateful)
    for (std::string name = claimStateName(cell); const char *role : {"/h", "/c"}) {
      Tensors state = readState(cell, name + role, inLayerFormat(cell, zeros));
      initial.push_back(state[0]);
      handles.push_back(state[1]);
    }
  // After h and c comes the previous output, which a masked step may repeat.
  std::vector<std::string> states(run.mask && run.repeatsOutput ? 3 : 2, zeros.name());
  for (auto [name, state] : llvm::zip(states, initial))
    name = channelsFirst(cell, state, rank).name();
  std::vector<std::string> sequences{inputGates.name()};
  if (run.mask)
    sequences.push_back(unsqueeze(run.mask, axisRange(2, run.x.rank())).name());

  GraphWriter &graph = cell.graph();
  auto stateNamed = [&](const std::string &name) {
    return Tensor{&graph, name, DType::Float32, zeros.shape};
  };
  auto names = graph.scan(states, sequences, run.isReversed, [&](const auto &arguments) {
    Tensor h = stateNamed(arguments[0]), c = stateNamed(arguments[1]);
    Tensor given{&graph, arguments[states.size()], DType::Float32, inputGates.shape.drop_front()};
    Attributes padding{{"auto_pad", std::string("SAME_UPPER")}};
    Tensors next = advance(cell, given + node("Conv", {h, recurrent}, given.shape, padding), c);
    Tensor output = next[0];
    if (run.mask) {
      Tensor counts{&graph, arguments.back(), DType::Bool, Sizes(h.rank(), 1)};
      output = where(counts, output, run.repeatsOutput ? Operand(stateNamed(arguments[2])) : 0);
      next = {where(counts, next[0], h), where(counts, next[1], c)};
    }
    std::vector<std::string> results{next[0].name(), next[1].name()};
    results.resize(states.size() + 1, output.name());
    return results;
  });

  Tensor outputs = stateNamed(names.back());
  outputs.shape.insert(outputs.shape.begin(), run.x.size(0));
  Tensors results{cell.isChannelsFirst() ? outputs : moveAxis(outputs, 2, -1),
                  inLayerFormat(cell, stateNamed(names[0])),
                  inLayerFormat(cell, stateNamed(names[1]))};
  for (auto [handle, last] : llvm::zip(handles, llvm::drop_begin(results)))
    node("ai.benday.WriteState", {handle, last}, last.shape);
  return results;
}

} // namespace benday::formats::keras
