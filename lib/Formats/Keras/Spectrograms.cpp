// STFTSpectrogram, MelSpectrogram, and the Fourier transforms of `keras.ops`.

#include "Composites.h"
#include "Operations.h"
#include "Windows.h"

#include "benday/Support/Error.h"

#include <cmath>
#include <numbers>

namespace benday::formats::keras {

/// Keras's `epsilon()`.
constexpr double kLeastPower = 1e-7;

static Weights fourierKernels(Options &options) {
  Weights weights;
  for (auto [part, other] : {std::pair("real", "imag"), {"imag", "real"}})
    if (options.word("mode") != other)
      weights.push_back({text(part, "_kernel")});
  return weights;
}

/// [signals, frequencies, frames] in the layer's mode. The weights hold the window and its scale.
static Tensor spectrumOf(Call &call, const Tensor &signals) {
  std::int64_t length = call.count("frame_length");
  Ints step{call.count("frame_step", length / 2)};
  auto part = [&](const std::string &name) {
    Tensor kernel = call.weight(name + "_kernel", {length, 1, kOpen});
    return slideWindow(call, "Conv", {signals, onnxKernel(kernel)}, kernel.size(2), {length}, step,
                       {1}, {});
  };
  std::string mode = call.word("mode");
  if (mode == "real" || mode == "imag")
    return part(mode);
  Tensor real = part("real"), imaginary = part("imag");
  if (mode == "angle")
    return angleOf(imaginary, real);
  if (mode == "stft")
    return concat({real, imaginary}, 1);
  Tensor power = real * real;
  power = power + imaginary * imaginary;
  // Each frequency but the first and the last also stands for its negative.
  if (mode == "psd")
    return power + pad(slice(power, 1, 1, -1), {1}, {1, 1});
  if (mode != "magnitude" && mode != "log")
    call.refuseValue("mode");
  Tensor magnitude = map("Sqrt", {map("Max", {power, kLeastPower})});
  return mode == "log" ? map("Log", {magnitude}) : magnitude;
}

static Tensor fourierSpectrogram(Call &call) {
  call.ignore({"fft_length", "window", "periodic", "scaling"});
  Tensor x = channelsFirst(call, call.input(), 1);
  Tensor y = unfoldLeadingAxes(spectrumOf(call, unsqueeze(foldLeadingAxes(x), {1})), x);
  if (call.flag("expand_dims", false))
    return inLayerFormat(call, moveAxis(y, 2, 3));
  return inLayerFormat(call, moveAxis(reshape(moveAxis(y, 3, 1), 2, {-1}), 1, 2));
}

/// [frequencies, bands]: triangles that are evenly spaced on the mel scale of HTK.
static Tensor melFilters(Call &call, std::int64_t frequencies) {
  auto toMel = [](double hertz) { return std::log1p(hertz / 700); };
  auto ramp = [&](std::int64_t count) {
    return cast(countTo(call.graph(), count), DType::Float64);
  };
  std::int64_t bands = call.count("num_mel_bins");
  double highest = call.number("sampling_rate") / 2, first = toMel(call.number("min_freq"));
  double spacing = (toMel(call.number("max_freq", highest)) - first) / double(bands + 1);
  Tensor mels = map("Log", {ramp(frequencies) * (highest / 700 / double(frequencies - 1)) + 1});
  Tensor places = unsqueeze((mels - first) / spacing - 1, {1});
  Tensor heights = map("Max", {1 - map("Abs", {places - ramp(bands)}), 0});
  return pad(slice(cast(heights, DType::Float32), 0, 1, {}), {0}, {1, 0});
}

/// A periodic window of the layer's length, in the middle of `length` zeros.
static Tensor centredWindow(Call &call, std::int64_t length) {
  std::int64_t own = call.count("sequence_length", length);
  std::string kind = call.word("window", "none");
  if (kind != "hann" && kind != "hamming" && kind != "none")
    call.refuseValue("window");
  if (own > length)
    call.refuseValue("sequence_length");
  double level = kind == "hann" ? 0.5 : kind == "hamming" ? 0.54 : 1;
  Tensor phases =
      cast(countTo(call.graph(), own), DType::Float32) * (2 * std::numbers::pi / double(own));
  return pad(level - (1 - level) * map("Cos", {phases}), {0},
             {(length - own) / 2, (length - own + 1) / 2});
}

/// [..., frames, frequencies, real and imaginary part].
static Tensor shortTimeTransform(Call &call, const Tensor &signals) {
  if (signals.rank() > 2)
    return unfoldLeadingAxes(shortTimeTransform(call, foldLeadingAxes(signals)), signals);
  if (signals.rank() == 1)
    return squeeze(shortTimeTransform(call, unsqueeze(signals, {0})), {0});
  requireRank(signals, 2, 2);
  std::int64_t length = call.count("fft_length"), step = call.count("sequence_stride");
  Tensor x = call.flag("center", true) ? pad(signals, {1}, {length / 2, length / 2}, 0, "reflect")
                                       : signals;
  if (x.size(1).isFixed() && fixedSize(x, 1) < length)
    call.refuseValue("fft_length", "use a longer input");
  Sizes shape{x.size(0), floorDiv(x.size(1) - length, step) + 1, length / 2 + 1, 2};
  Tensor hop = scalar(call.graph(), double(step), DType::Int64);
  return node("STFT", {unsqueeze(x, {2}), hop, cast(centredWindow(call, length), x.dtype)}, shape);
}

static Tensor melSpectrogram(Call &call) {
  call.ignore({"top_db", "min_power", "ref_power"});
  Tensor parts = shortTimeTransform(call, call.input());
  Tensor power = reduce("ReduceSum", parts * parts, {-1}, false);
  if (double exponent = call.number("mag_exp"); exponent != 2)
    power = map("Pow", {power, exponent / 2});
  Tensor y = matMul(power, melFilters(call, fixedSize(power, -1)));
  if (call.flag("power_to_db", true)) {
    double least = call.number("min_power");
    double reference = std::max(std::abs(call.number("ref_power")), least);
    y = map("Log", {map("Max", {y, least})}) * (10 / std::numbers::ln10) -
        10 * std::log10(reference);
    // As in Keras, the floor follows the loudest value of the whole batch.
    y = map("Max",
            {y, reduce("ReduceMax", y, axisRange(0, y.rank()), true) - call.number("top_db")});
  }
  return moveAxis(y, -1, -2);
}

static Tensors realAndImaginary(const Tensor &parts) {
  return {pick(parts, -1, 0), pick(parts, -1, 1)};
}

/// The real operand, or the real and the imaginary one, along a new last axis.
static Tensor joinedParts(Call &call, std::size_t count, std::int64_t leastRank = 1) {
  Tensors parts = leadingOperands(call);
  if (parts.size() != count)
    refuse("it has ", parts.size(), " operands; save the model again");
  for (Tensor &part : parts) {
    requireRank(part, leastRank, kMostAxes);
    part = unsqueeze(part, {-1});
  }
  return concat(parts, -1);
}

enum class Transform : std::uint8_t { Forward, OneSided, Inverse };

/// Of [..., steps, parts], which is cut or padded to `length` steps.
static Tensor fourierTransform(const Tensor &signals, std::int64_t length, Transform kind) {
  Tensor x = unsqueeze(signals, {0});
  Sizes shape = x.shape.drop_back(2);
  shape.insert(shape.end(), {kind == Transform::OneSided ? length / 2 + 1 : length, 2});
  Tensor y = node("DFT", {x, scalar(*x.graph, double(length), DType::Int64)}, shape,
                  {{"onesided", std::int64_t(kind == Transform::OneSided)},
                   {"inverse", std::int64_t(kind == Transform::Inverse)}});
  return squeeze(y, {0});
}

static Tensors transformLastAxis(Call &call, Transform kind) {
  Tensor x = joinedParts(call, kind == Transform::OneSided ? 1 : 2);
  std::int64_t length =
      call.has("fft_length") ? call.count("fft_length") : fixedSize(x, x.rank() - 2);
  return realAndImaginary(fourierTransform(x, length, kind));
}

static Tensors transformLastTwoAxes(Call &call, Transform kind) {
  Tensor x = joinedParts(call, 2, /*leastRank=*/2);
  for (int turn = 0; turn < 2; ++turn)
    x = moveAxis(fourierTransform(x, fixedSize(x, -2), kind), -2, -3);
  return realAndImaginary(x);
}

/// The frequencies that a real signal's spectrum leaves out are the conjugates of the others. So
/// those count twice in the real part, apart from the two that are their own mirror images.
static Tensor inverseRealTransform(Call &call) {
  Tensor x = joinedParts(call, 2);
  std::int64_t given = fixedSize(x, -2), length = call.count("fft_length", 2 * (given - 1));
  if (length < 1)
    refuse("its result would be empty; give it an fft_length");
  x = slice(x, -2, 0, std::min(given, length / 2 + 1));
  Tensor frequencies = unsqueeze(positionsAlong(x, -2), {1});
  Tensor isMirrored = notEqual(map("Mod", {frequencies * 2, double(length)}), 0);
  return pick(fourierTransform(where(isMirrored, x + x, x), length, Transform::Inverse), -1, 0);
}

void addSignalOperations(LayerTable &layers) {
  for (auto [name, kind] : {std::pair("FFT", Transform::Forward), {"RFFT", Transform::OneSided}})
    addListOperation(layers, name, [kind](Call &call) { return transformLastAxis(call, kind); });
  for (auto [name, kind] : {std::pair("FFT2", Transform::Forward), {"IFFT2", Transform::Inverse}})
    addListOperation(layers, name, [kind](Call &call) { return transformLastTwoAxes(call, kind); });
  addOperation(layers, "IRFFT", inverseRealTransform);
  addListOperation(layers, "STFT", [](Call &call) {
    return realAndImaginary(shortTimeTransform(call, operand(call)));
  });
}

void addSpectrogramLayers(LayerTable &layers) {
  layers.add("MelSpectrogram", Masks::Dropped, melSpectrogram);
  layers.add("STFTSpectrogram", Masks::Dropped, fourierSpectrogram, fourierKernels);
}

} // namespace benday::formats::keras
