#include "RecurrentScan.h"

#include "../GraphWriter.h"

namespace benday::formats {

namespace {

using Names = std::vector<std::string>;

class CellWriter {
public:
  CellWriter(GraphWriter &graph, const RecurrentScan &layer) : graph(graph), layer(layer) {
    std::int64_t gateCount = layer.type == "LSTM" ? 4 : layer.type == "GRU" ? 3 : 1;
    std::string all = graph.node("MatMul", {layer.x, transposed(layer.w)});
    if (!layer.bias.empty())
      all = add(all, gates(layer.bias, 0, gateCount));
    inputProducts = all;
    std::string r = transposed(layer.r);
    for (std::int64_t gate = 0; gate < gateCount; ++gate) {
      recurrentWeights.push_back(gates(r, gate));
      recurrentBiases.push_back(layer.bias.empty() ? "" : gates(layer.bias, gateCount + gate));
    }
    if (!layer.projection.empty())
      projection = transposed(layer.projection);
  }

  /// Zeros for each row of the batch, as wide as h or as the cell.
  std::string zeroState(bool isCell) {
    auto size = [&](const std::string &tensor) {
      return graph.node("Gather", {graph.node("Shape", {tensor}), graph.ints({1})});
    };
    std::string width = isCell ? graph.ints({layer.hiddenSize}) : size(layer.r);
    return graph.node("ConstantOfShape",
                      {graph.node("Concat", {size(layer.x), width}, {{"axis", std::int64_t(0)}})});
  }

  /// The next states, from one step of `inputProducts`.
  Names step(const Names &states, const std::string &input) {
    const std::string &h = states[0];
    auto net = [&](int gate) { return add(gates(input, gate), recalled(h, gate)); };
    const auto &activate = layer.activations;
    if (layer.type == "RNN")
      return {activate[0](net(0))};
    if (layer.type == "GRU") {
      std::string update = activate[0](net(0));
      std::string reset = activate[0](net(1));
      std::string past =
          layer.resetsAfterProduct ? mul(reset, recalled(h, 2)) : recalled(mul(reset, h), 2);
      std::string candidate = activate[1](add(gates(input, 2), past));
      return {add(candidate, mul(update, graph.node("Sub", {h, candidate})))};
    }
    // The gates are i, o, f, c.
    auto gate = [&](int index, const std::string &cell) {
      return activate[0](layer.peepholes.empty()
                             ? net(index)
                             : add(net(index), mul(gates(layer.peepholes, index), cell)));
    };
    std::string in = gate(0, states[1]);
    std::string forget =
        layer.couplesInputAndForget ? graph.node("Sub", {graph.scalar(1), in}) : gate(2, states[1]);
    std::string cell = add(mul(forget, states[1]), mul(in, activate[1](net(3))));
    std::string output = mul(gate(1, cell), activate[2](cell));
    return {projection.empty() ? output : graph.node("MatMul", {output, projection}), cell};
  }

  /// What the input adds to each gate, for all steps.
  std::string inputProducts;

private:
  std::string add(const std::string &a, const std::string &b) { return graph.node("Add", {a, b}); }
  std::string mul(const std::string &a, const std::string &b) { return graph.node("Mul", {a, b}); }
  std::string transposed(const std::string &matrix) {
    return graph.node("Transpose", {matrix}, {{"perm", std::vector<std::int64_t>{1, 0}}});
  }
  /// The part of the last axis that belongs to `count` gates.
  std::string gates(const std::string &all, std::int64_t first, std::int64_t count = 1) {
    return graph.node("Slice",
                      {all, graph.ints({first * layer.hiddenSize}),
                       graph.ints({(first + count) * layer.hiddenSize}), graph.ints({-1})});
  }
  std::string recalled(const std::string &h, int gate) {
    std::string product = graph.node("MatMul", {h, recurrentWeights[gate]});
    return layer.bias.empty() ? product : add(product, recurrentBiases[gate]);
  }

  GraphWriter &graph;
  const RecurrentScan &layer;
  Names recurrentWeights, recurrentBiases;
  std::string projection;
};

} // namespace

std::vector<std::string> RecurrentScan::write(GraphWriter &graph) const {
  CellWriter cell(graph, *this);
  Names states = initialStates;
  std::size_t stateCount = type == "LSTM" ? 2 : 1;
  states.resize(stateCount);
  for (std::size_t index = 0; index < stateCount; ++index)
    if (states[index].empty())
      states[index] = cell.zeroState(/*isCell=*/index == 1);
  Names sequences{cell.inputProducts};
  if (!mask.empty())
    sequences.push_back(graph.node("Unsqueeze", {mask, graph.ints({2})}));
  // The previous output starts from zeros even where h does not.
  bool keepsOutput = !mask.empty() && repeatsOutput;
  if (keepsOutput)
    states.push_back(cell.zeroState(/*isCell=*/false));

  Names results = graph.scan(states, sequences, isReversed, [&](const Names &arguments) {
    Names next = cell.step(arguments, arguments[states.size()]);
    std::string output = next[0];
    if (!mask.empty()) {
      const std::string &counts = arguments.back();
      output = graph.node("Where",
                          {counts, output, keepsOutput ? arguments[stateCount] : graph.scalar(0)});
      for (std::size_t index = 0; index < stateCount; ++index)
        next[index] = graph.node("Where", {counts, next[index], arguments[index]});
    }
    next.insert(next.end(), keepsOutput ? 2 : 1, output);
    return next;
  });
  results.insert(results.begin(), std::string(results.back()));
  results.resize(1 + stateCount);
  return results;
}

} // namespace benday::formats
