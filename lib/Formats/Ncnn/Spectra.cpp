// The short-time Fourier transform and its inverse.

#include "Layer.h"

#include <cmath>
#include <numbers>
#include <numeric>

namespace benday::formats::ncnn {

namespace {

/// How a signal is cut into frames.
struct Framing {
  explicit Framing(Layer &layer);

  std::vector<float> window() const;
  /// What the forward transform divides by.
  float norm() const;

  std::int64_t length, hop, windowLength;
  std::size_t windowKind, normKind;
  bool isCentred;
};

} // namespace

Framing::Framing(Layer &layer)
    : length(listable(layer.size(0))), hop(layer.size(2, length / 4)),
      windowLength(layer.size(3, length)), windowKind(layer.choice(4, 3)),
      normKind(layer.choice(7, 3)), isCentred(layer.flag(5, true)) {
  if (windowLength > length)
    refuse("its window of ", windowLength, " is longer than its frames of ", length);
}

std::vector<float> Framing::window() const {
  double mean = std::array{1.0, 0.5, 0.54}[windowKind]; // Of a box, Hann's and Hamming's.
  double step = 2 * std::numbers::pi / static_cast<double>(windowLength);
  std::vector<float> values(length);
  for (std::int64_t index = 0; index < windowLength; ++index)
    values[(length - windowLength) / 2 + index] =
        static_cast<float>(mean - (1 - mean) * std::cos(step * static_cast<double>(index)));
  return values;
}

float Framing::norm() const {
  std::vector<float> values = window();
  double energy = std::inner_product(values.begin(), values.end(), values.begin(), 0.0);
  return static_cast<float>(
      std::sqrt(std::array{1.0, static_cast<double>(length), energy}[normKind]));
}

/// Gives [frequencies, frames, 2], or without the last axis the magnitudes or their squares.
static Formula spectrogram(Layer &layer) {
  Framing framing(layer);
  std::size_t power = layer.choice(1, 3);
  std::string padMode = std::array{"constant", "edge", "reflect"}[layer.choice(6, 3, 2)];
  bool isOneSided = layer.flag(8, true);
  return layer.unary([=](Graph &g, const Blob &given) {
    std::int64_t length = framing.length, margin = framing.isCentred ? length / 2 : 0;
    std::int64_t least = std::max(length - 2 * margin, padMode == "reflect" ? margin + 1 : 1);
    Blob x = withRank(given, 1);
    if (x.size(0).most() < least)
      refuse("it needs ", least, " samples, and its input has only ", x.size(0));
    x = padLastAxes(withAtLeast(x, 0, least), {margin}, {margin}, 0, padMode);
    Sizes shape{1, floorDiv(x.size(0) - length, framing.hop) + 1,
                isOneSided ? length / 2 + 1 : length, 2};
    Blob y =
        node("STFT", {unsqueeze(x, {0, 2}), g.integer(framing.hop), g.floats(framing.window())},
             shape, {{"onesided", std::int64_t{isOneSided}}});
    y = scale(moveAxis(withRank(y, 3), 1, 0), 1 / framing.norm());
    return power == 0 ? y : reduce(power == 1 ? "ReduceL2" : "ReduceSumSquare", y, {2}, false);
  });
}

/// From [frequencies, frames, 2] with the frequencies up to the middle, to all of them.
static Blob withMirroredHalf(Graph &g, const Blob &x, std::int64_t length) {
  Ints mirrored;
  for (std::int64_t index = length / 2 + 1; index < length; ++index)
    mirrored.push_back(length - index);
  return mirrored.empty() ? x : concat({x, take(x, 0, mirrored) * g.floats({1, -1})}, 0);
}

/// From [parts, length, frames] to [parts, samples].
static Blob overlapAndAdd(Graph &g, const Blob &frames, const Framing &framing) {
  std::int64_t length = framing.length, margin = framing.isCentred ? length / 2 : 0;
  Size samples = (frames.size(2) - 1) * framing.hop + length;
  Blob sum = node("Col2Im", {frames, sizeVector({1, samples}, {frames}), g.ints({1, length})},
                  {frames.size(0), 1, 1, samples}, {{"strides", Ints{1, framing.hop}}});
  return narrow(squeeze(sum, {1, 2}), 1, margin, samples - 2 * margin);
}

/// Gives [samples, 2], or the real or the imaginary part alone.
static Formula inverseSpectrogram(Layer &layer) {
  Framing framing(layer);
  return layer.unary([=, part = layer.choice(1, 3)](Graph &g, const Blob &given) {
    std::int64_t length = framing.length;
    requireRank(given, 3, 3);
    bool isOneSided = given.size(0).fixed() == length / 2 + 1;
    requireShape(given, {isOneSided ? given.size(0) : length, given.size(1), 2}, "its input");
    Blob x = moveAxis(isOneSided ? withMirroredHalf(g, given, length) : given, 0, 1);
    x = node("DFT", {x}, x.shape, {{"inverse", std::int64_t{1}}});
    Blob window = g.floats(framing.window(), {length, 1});
    Blob frames = transpose(scale(x, framing.norm()), {2, 1, 0}) * window;
    Blob ones = fullLike(narrow(frames, 0, 0, 1), 1, DType::Float32);
    Blob energy = overlapAndAdd(g, ones * (window * window), framing);
    Blob y = overlapAndAdd(g, frames, framing) / where(compare("Equal", energy, 0), 1, energy);
    return part == 0 ? moveAxis(y, 0, 1) : pick(y, 0, part == 1 ? 0 : 1);
  });
}

void addSpectrumLayers(LayerTable &layers) {
  layers["Spectrogram"] = spectrogram;
  layers["InverseSpectrogram"] = inverseSpectrogram;
}

} // namespace benday::formats::ncnn
