// The Fourier transform, and the parts of complex numbers.

#include "Call.h"

namespace benday::formats::tflite {

/// Transforms the last two axes, which are first cut or padded to the lengths in input 1.
static Value realFourier(Call &call) {
  Tensor x = call.real(0);
  Ints lengths = call.ints(1);
  requireRank(x, 2, x.rank());
  if (lengths.size() != 2 || std::ranges::min(lengths) < 1)
    refuseDamage(text("its transform cannot have the lengths ", toString(lengths)));
  auto transform = [&](const Tensor &parts, std::int64_t axis, std::int64_t length, bool isReal) {
    Sizes shape = parts.shape;
    shape[axis] = isReal ? length / 2 + 1 : length;
    shape.back() = 2;
    auto number = [&](auto value) {
      return scalar(call.graph, static_cast<double>(value), DType::Int64);
    };
    return node("DFT", {parts, number(length), number(axis)}, shape,
                {{"onesided", std::int64_t{isReal}}});
  };
  // ONNX has the parts of a number along a last axis.
  Tensor y = transform(unsqueeze(x, {-1}), x.rank() - 1, lengths[1], /*isReal=*/true);
  if (lengths[0] != 1 || x.size(-2) != 1)
    y = transform(y, x.rank() - 2, lengths[0], /*isReal=*/false);
  return {pick(y, -1, 0), pick(y, -1, 1)};
}

static const Value &complexInput(Call &call) {
  if (!call.value(0).imaginary)
    refuseDamage("its input is not complex");
  return call.value(0);
}

void addSignalOperators(OperatorTable &ops) {
  ops.add("RFFT2D", realFourier);
  ops.add("REAL", [](Call &call) { return complexInput(call).tensor; });
  ops.add("IMAG", [](Call &call) { return complexInput(call).imaginary; });
  ops.add("COMPLEX_ABS", [](Call &call) {
    const Value &z = complexInput(call);
    Tensor parts = concat({unsqueeze(z.tensor, {-1}), unsqueeze(z.imaginary, {-1})}, -1);
    return reduce("ReduceL2", parts, {-1}, /*keepsAxes=*/false);
  });
}

} // namespace benday::formats::tflite
