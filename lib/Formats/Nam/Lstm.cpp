// Each layer has a matrix of [4 * hidden, inputs + hidden], a bias, and then its first h and c. The
// gates are input, forget, cell and output.

#include "../GraphWriter.h"
#include "Capture.h"

#include "benday/Support/Error.h"

#include <nlohmann/json.hpp>

#include <numeric>

namespace benday::formats::nam {

/// One step of the layer whose numbers begin at `layer`, on the state that they hold. Returns the
/// new h, which the next layer's numbers follow by `hidden`.
static std::span<float> step(float *layer, std::span<const float> x, std::int64_t hidden) {
  std::int64_t columns = std::ssize(x) + hidden;
  float *bias = layer + 4 * hidden * columns, *h = bias + 4 * hidden, *c = h + hidden;
  std::vector<float> joined(x.begin(), x.end());
  joined.insert(joined.end(), h, c);
  for (std::int64_t unit = 0; unit < hidden; ++unit) {
    auto sum = [&](std::int64_t gate) {
      std::int64_t row = gate * hidden + unit;
      return std::inner_product(joined.begin(), joined.end(), layer + row * columns, bias[row]);
    };
    auto share = [&](std::int64_t gate) { return 1 / (1 + std::exp(-sum(gate))); };
    c[unit] = share(1) * c[unit] + share(0) * std::tanh(sum(2));
    h[unit] = share(3) * std::tanh(c[unit]);
  }
  return {h, c};
}

/// The player runs half a second of silence first. That is a loop, which `@prepare` cannot run, so
/// it moves the first states in the list itself.
static void warmUp(Capture &capture, std::int64_t layers, std::int64_t hidden) {
  constexpr double kUsualRate = 48000, kHighestRate = 768000;
  Options fields(capture.model);
  double rate = fields.number("sample_rate", kUsualRate);
  if (rate > kHighestRate)
    fields.refuseValue("sample_rate", "export the capture again");
  auto steps = static_cast<std::int64_t>((rate > 0 ? rate : kUsualRate) / 2);
  const std::array silence{0.F};
  for (std::vector<float> before; steps-- > 0 && before != *capture.numbers;) {
    before = *capture.numbers;
    float *numbers = capture.numbers->data();
    std::span<const float> x = silence;
    for (std::int64_t layer = 0; layer < layers; ++layer) {
      std::span<float> h = step(numbers, x, hidden);
      numbers = h.data() + 2 * hidden;
      x = h;
    }
  }
}

Tensor runLstm(Capture &capture, const Tensor &x) {
  Options &config = capture.config;
  std::int64_t layers = config.count("num_layers"), hidden = config.count("hidden_size");
  if (config.count("input_size") != 1)
    config.refuseValue("input_size", "benday plays one channel, with no knobs");
  if (layers > std::ssize(*capture.numbers))
    config.refuseValue("num_layers", "the list has too few weights for it");
  auto inOnnxOrder = [&](const Tensor &gates) {
    Tensors parts;
    for (std::int64_t gate : {0, 3, 1, 2})
      parts.push_back(slice(gates, 1, gate * hidden, (gate + 1) * hidden));
    return concat(parts, 1);
  };

  Tensor y = transpose(x, {2, 0, 1});
  for (std::int64_t layer = 0; layer < layers; ++layer) {
    capture.beginLayer(text("lstm", layer));
    std::int64_t inputs = y.size(2).fixed();
    Tensor matrix = inOnnxOrder(capture.take({1, 4 * hidden, inputs + hidden}));
    Tensor bias = pad(inOnnxOrder(capture.take({1, 4 * hidden})), {1}, {0, 4 * hidden});
    Tensor h = capture.take({1, 1, hidden}), c = capture.take({1, 1, hidden});
    y = squeeze(
        node("LSTM",
             {y, slice(matrix, 2, 0, inputs), slice(matrix, 2, inputs, {}), bias, Tensor(), h, c},
             {kOpen, 1, 1, hidden}, {{"hidden_size", hidden}}),
        {1});
  }
  capture.beginLayer("head");
  y = matMul(y, capture.take({hidden, 1}));
  y = y + capture.take({1});
  capture.graph.markAsCarried();
  capture.finish();
  warmUp(capture, layers, hidden);
  return transpose(y, {1, 2, 0});
}

} // namespace benday::formats::nam
