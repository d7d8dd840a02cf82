// The operators that ONNX had as experiments up to opset 9, and then dropped. Converters from
// Caffe2, Core ML and CNTK wrote them, and some went on doing so in later opsets.

#include "Operators.h"

namespace benday::importing {

static Tensor imageScaler(Node &n) {
  Tensor y = n.attr("scale", 1.0) * n.input(0);
  auto bias = n.attrOr("bias", SmallVector<double>());
  requireRank(y, 4, 4);
  if (bias.empty())
    return y;
  return addChannelBias(y, withShape(n.makeVector(bias, y.dtype()), y.size(1), "the bias"));
}

/// The border is left, top, right and bottom. A height and a width in "scale" overrule its end.
static Tensor cropImage(Node &n) {
  Tensor x = n.input(0);
  requireRank(x, 4, 4);
  Ints border = n.attr<Ints>("border"), sizes = n.attr("scale", Ints());
  if (border.size() != 4 || (!sizes.empty() && sizes.size() != 2) || std::ranges::min(border) < 0)
    refuse("it should have four borders, and two sizes or none; export the model again");
  for (auto [axis, before, after] :
       {std::tuple(2, border[1], border[3]), {3, border[0], border[2]}}) {
    Size size = sizes.empty() ? x.size(axis) - before - after : sizes[axis - 2];
    requireAtLeast(n.builder(), size, 0, "to be the length of an axis");
    requireAtLeast(n.builder(), x.size(axis), size + before, "to hold what is cropped from it");
    x = narrow(x, axis, before, size);
  }
  return x;
}

/// The shape is an attribute, or that of the input, or the input itself.
static Sizes shapeToFill(Node &n) {
  bool isShape = n.attr("input_as_shape", 0);
  Sizes extra(n.attr("extra_shape", Ints())), given(n.attr("shape", Ints()));
  if (!n.hasInput(0))
    return given;
  return join({isShape ? n.counts(0) : n.input(0).shape(), extra});
}

/// Over the batch too, as in ONNX Runtime and in the operator of opset 9.
static Tensor meanVarianceNormalization(Node &n) {
  Tensor x = n.input(0);
  requireRank(x, 4, 4);
  Ints axes = n.attr("across_channels", 0) ? Ints{0, 1, 2, 3} : Ints{0, 2, 3};
  Tensor centred = x - unsqueeze(mean(x, axes), axes);
  if (!n.attr("normalize_variance", 1))
    return centred;
  return centred / unsqueeze(rootOf(mean(centred * centred, axes), 2) + 1e-9, axes);
}

void addExperimentalOperators(OperatorTable &ops) {
  ops.add("Affine", 1,
          [](Node &n) { return n.attr("alpha", 1.0) * n.input(0) + n.attr("beta", 0.0); });
  ops.add("ConstantFill", 1, [](Node &n) {
    return full(n.builder(), dtypeFromOnnx(n.attr("dtype", 1)), shapeToFill(n),
                n.attr("value", 0.0));
  });
  ops.add("Crop", 1, cropImage);
  ops.add("DynamicSlice", 1, [](Node &n) { return n.applyStandard("Slice", n.inputs()); });
  ops.add("GivenTensorFill", 1, [](Node &n) {
    return reshape(n.makeVector(n.attr<SmallVector<double>>("values"), DType::Float32),
                   shapeToFill(n));
  });
  ops.add("ImageScaler", 1, imageScaler);
  ops.add("MeanVarianceNormalization", 1, meanVarianceNormalization);
  ops.add("ParametricSoftplus", 1, [](Node &n) {
    return n.attr<double>("alpha") * softplus(n.attr<double>("beta") * n.input(0));
  });
  ops.add("Scale", 1, [](Node &n) { return n.attr("scale", 1.0) * n.input(0); });
  ops.add("ScaledTanh", 1, [](Node &n) {
    return n.attr<double>("alpha") * tanh(n.attr<double>("beta") * n.input(0));
  });
  ops.markAsNarrow({"ConstantFill", "Crop", "DynamicSlice", "GivenTensorFill"});
}

} // namespace benday::importing
