// RNN, GRU and LSTM. The weights keep the file's order of gates, and nodes put them into ONNX's.

#include "Layer.h"

namespace benday::formats::ncnn {

namespace {

struct CellKind {
  std::string type;
  /// For each of ONNX's gates, its place among ncnn's.
  Ints gates;
  /// The same for the rows of ONNX's two biases. One past ncnn's last row stands for zeros.
  Ints biases;
  std::int64_t biasRows;
};

} // namespace

/// Picks among the blocks of `height` rows that each direction of `x` has.
static Blob pickBlocks(const Blob &x, const Ints &blocks, std::int64_t height) {
  Blobs parts;
  for (std::int64_t block : blocks)
    parts.push_back(narrow(x, 1, block * height, height));
  return concat(parts, 1);
}

static Formula recurrent(Layer &layer, const CellKind &kind) {
  layer.requireFloat(8);
  bool isLstm = kind.type == "LSTM";
  std::size_t direction = layer.choice(2, 3);
  std::int64_t directions = direction == 2 ? 2 : 1;
  std::int64_t width = layer.size(0), hidden = isLstm ? layer.size(3, width) : width;
  std::int64_t rows = std::ssize(kind.gates) * hidden;
  std::int64_t features = layer.remainingSize(1, {directions, rows});
  layer.flagged("weight_xc", {directions, rows, features});
  layer.flagged("bias_c", {directions, kind.biasRows, hidden});
  layer.flagged("weight_hc", {directions, rows, width});
  if (hidden != width)
    layer.flagged("weight_hr", {directions, width, hidden});

  Ints stateSizes = isLstm ? Ints{width, hidden} : Ints{width};
  for (std::size_t count : {layer.inputCount(), layer.outputCount()})
    if (count != 1 && count != 1 + stateSizes.size())
      refuse("it should have 1 or ", 1 + stateSizes.size(), " inputs, and likewise outputs");

  Attributes attributes{
      {"hidden_size", hidden},
      {"direction", std::array{"forward", "reverse", "bidirectional"}[direction]}};
  if (kind.type == "GRU")
    attributes.emplace_back("linear_before_reset", 1);

  return [=, outputCount = layer.outputCount()](Graph &g, const Blobs &in) {
    Blob x = withRank(in[0], 2);
    Size steps = x.size(0);
    requireShape(x, {steps, features}, "its input");
    Blob bias = reshape(g.weight("bias_c"), {directions, kind.biasRows * hidden});
    Blobs operands{reshape(x, {steps, 1, features}),
                   pickBlocks(g.weight("weight_xc"), kind.gates, hidden),
                   pickBlocks(g.weight("weight_hc"), kind.gates, hidden),
                   pickBlocks(padLastAxes(bias, {0}, {hidden}, 0), kind.biases, hidden)};
    constexpr std::size_t firstState = 5, projection = 9;
    operands.resize(projection + 1);
    operands[projection] = g.weight("weight_hr");
    std::vector<Sizes> shapes{{steps, directions, 1, width}};
    for (std::size_t state = 0; state < stateSizes.size(); ++state) {
      shapes.push_back({directions, 1, stateSizes[state]});
      if (in.size() > 1)
        operands[firstState + state] = reshape(in[1 + state], shapes.back());
    }
    shapes.resize(outputCount);

    Blobs results =
        nodes(hidden == width ? kind.type : "ai.benday.LSTM", operands, shapes, attributes);
    results[0] = reshape(results[0], {steps, directions * width});
    for (std::size_t index = 1; index < results.size(); ++index)
      results[index] =
          reshape(results[index],
                  in.size() > 1 ? in[index].shape : Sizes{directions, stateSizes[index - 1]});
    return results;
  };
}

void addRecurrentLayers(LayerTable &layers) {
  // ncnn's LSTM has the gates i, f, o, g. Its GRU has r, z, n, with two biases for n.
  for (const CellKind &kind :
       {CellKind{"RNN", {0}, {0, 1}, 1}, CellKind{"GRU", {1, 0, 2}, {1, 0, 2, 4, 4, 3}, 4},
        CellKind{"LSTM", {0, 2, 1, 3}, {0, 2, 1, 3, 4, 4, 4, 4}, 4}})
    layers[kind.type] = [=](Layer &l) { return recurrent(l, kind); };
}

} // namespace benday::formats::ncnn
