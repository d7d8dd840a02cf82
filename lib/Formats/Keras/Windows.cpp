// Convolutions and pools. ONNX's have their channels first.

#include "Call.h"

#include "benday/Support/Error.h"

namespace benday::formats::keras {

static Tensor channelsFirst(Call &call, std::int64_t rank) {
  Tensor x = call.input();
  requireRank(x, rank + 2, rank + 2);
  return call.isChannelsFirst() ? x : moveAxis(x, -1, 1);
}

static Tensor inLayerFormat(Call &call, const Tensor &y) {
  return call.isChannelsFirst() ? y : moveAxis(y, 1, -1);
}

/// Slides a window over `x`, and adds the padding of the layer to `attributes`.
static Tensor slideWindow(Call &call, std::string_view type, const Tensors &inputs,
                          const Size &channels, const Ints &sizes, const Ints &strides,
                          const Ints &dilations, Attributes attributes) {
  const Tensor &x = inputs.front();
  std::string padding = call.word("padding", "valid");
  if (padding != "valid" && padding != "same" && (padding != "causal" || sizes.size() != 1))
    call.refuseValue("padding");
  Sizes shape{x.size(0), channels};
  Ints pads(2 * sizes.size());
  bool isLeftToRunTime = false;
  for (std::size_t axis = 0; axis < sizes.size(); ++axis) {
    Size whole = x.shape[axis + 2];
    std::int64_t stride = strides[axis];
    std::int64_t reach = (sizes[axis] - 1) * dilations[axis] + 1;
    std::int64_t total = padding == "valid" ? 0 : reach - 1;
    if (padding == "same" && whole != kOpen)
      total = std::max<std::int64_t>(total - (whole.fixed() - 1) % stride, 0);
    isLeftToRunTime |= padding == "same" && whole == kOpen && stride > 1 && reach > 1;
    pads[axis] = padding == "causal" ? total : total / 2;
    pads[sizes.size() + axis] = total - pads[axis];
    if (whole != kOpen && whole.fixed() + total < reach)
      refuse("its window of ", reach, " is larger than an axis of ", whole, "; use a larger input");
    shape.push_back(floorDiv(whole + total - reach, stride) + 1);
  }
  attributes.insert(attributes.end(), {{"kernel_shape", sizes}, {"strides", strides}});
  if (isLeftToRunTime)
    attributes.emplace_back("auto_pad", std::string("SAME_UPPER"));
  else
    attributes.emplace_back("pads", pads);
  return node(type, inputs, shape, attributes);
}

/// Takes the kernel [k..., a, b] that the file has to ONNX's [b, a, k...].
static Tensor onnxKernel(const Tensor &kernel) { return moveAxis(moveAxis(kernel, -2, 0), -1, 0); }

/// The kernel [k..., a, b].
static Tensor readKernel(Call &call, const std::string &role, std::int64_t rank, const Size &a,
                         const Size &b) {
  Sizes shape = call.counts("kernel_size", rank);
  shape.insert(shape.end(), {a, b});
  if (call.version().major == 1 && rank == 1) {
    Sizes newer{shape[0], 1, a, b};
    if (call.layer.weights.front().array.shape == newer)
      return squeeze(call.weight(role, newer), {1});
    return transpose(squeeze(call.weight(role, {b, a, shape[0], 1}), {3}), {2, 1, 0});
  }
  Tensor kernel = call.weight(role, shape);
  if (call.version().isTheano && role != "kernel")
    refuse("it was trained on Theano, whose layout of such kernels is not supported; ",
           "load and save the model with TensorFlow");
  // Theano convolves where the others correlate.
  for (std::int64_t axis = 0; axis < rank && call.version().isTheano; ++axis)
    kernel = flip(kernel, axis);
  return kernel;
}

static Tensor readBias(Call &call, const Size &channels) {
  return call.flag("use_bias", true) ? call.weight("bias", {channels}) : Tensor();
}

static Tensor convolve(Call &call, const Tensor &x, const Tensor &kernel, const Size &groups,
                       const Tensor &bias) {
  std::int64_t rank = x.rank() - 2;
  Ints dilations = call.counts("dilation_rate", rank, Ints{1});
  return slideWindow(call, "Conv", {x, onnxKernel(kernel), bias}, kernel.size(-1),
                     call.counts("kernel_size", rank), call.counts("strides", rank, Ints{1}),
                     dilations, {{"dilations", dilations}, {"group", groups.fixed()}});
}

static Tensor convolution(Call &call, std::int64_t rank) {
  call.ignore({"lora_rank", "lora_alpha"});
  Tensor x = channelsFirst(call, rank);
  std::int64_t filters = call.count("filters"), groups = call.count("groups", 1);
  if (filters % groups != 0 || !exactQuotient(x.size(1), groups))
    call.refuseValue("groups", "it should divide both counts of channels");
  Tensor kernel = readKernel(call, "kernel", rank, floorDiv(x.size(1), groups), filters);
  return convolve(call, x, kernel, groups, readBias(call, filters));
}

/// Keras 2 lists the option for layers that cannot have groups.
static void requireOneGroup(Call &call) {
  if (call.count("groups", 1) != 1)
    call.refuseValue("groups");
}

static Tensor depthwise(Call &call, std::int64_t rank, bool hasBias) {
  requireOneGroup(call);
  Tensor x = channelsFirst(call, rank);
  Tensor kernel =
      readKernel(call, "depthwise_kernel", rank, x.size(1), call.count("depth_multiplier", 1));
  Tensor merged = reshape(kernel, rank, {1, -1});
  return convolve(call, x, merged, kernel.size(-2),
                  hasBias ? readBias(call, merged.size(-1)) : Tensor());
}

static Tensor separable(Call &call, std::int64_t rank) {
  Tensor x = depthwise(call, rank, /*hasBias=*/false);
  std::int64_t filters = call.count("filters");
  Sizes kernelShape(rank, 1), shape = x.shape;
  kernelShape.insert(kernelShape.end(), {x.size(1), filters});
  shape[1] = filters;
  Tensor kernel = onnxKernel(call.weight("pointwise_kernel", kernelShape));
  return node("Conv", {x, kernel, readBias(call, filters)}, shape);
}

static Tensor transposedConvolution(Call &call, std::int64_t rank) {
  requireOneGroup(call);
  Tensor x = channelsFirst(call, rank);
  std::int64_t filters = call.count("filters");
  Tensor kernel = call.version().major == 1
                      ? moveAxis(readKernel(call, "kernel", rank, x.size(1), filters), -1, -2)
                      : readKernel(call, "kernel", rank, filters, x.size(1));
  Ints strides = call.counts("strides", rank, Ints{1});
  Ints dilations = call.counts("dilation_rate", rank, Ints{1});
  std::string padding = call.word("padding", "valid");
  if (padding != "valid" && padding != "same")
    call.refuseValue("padding");
  Ints extra = call.integers("output_padding", Ints());
  if (extra.size() == 1)
    extra.resize(rank, Ints(extra).front());
  if (!extra.empty() && (std::ssize(extra) != rank || std::ranges::min(extra) < 0))
    call.refuseValue("output_padding");
  // Keras 1 gives the size of the result instead.
  Ints wanted = call.integers("output_shape", Ints());
  if (!wanted.empty() && (std::ssize(wanted) != x.rank() || std::ranges::count(x.shape, kOpen) > 1))
    call.refuseValue("output_shape");

  Sizes shape{x.size(0), filters};
  Ints pads(2 * rank), outputPadding(rank);
  for (std::int64_t axis = 0; axis < rank; ++axis) {
    std::int64_t reach = (kernel.size(axis).fixed() - 1) * dilations[axis] + 1;
    Size full = (x.size(axis + 2) - 1) * strides[axis] + reach;
    // How much shorter the result is than the sum of all windows.
    std::int64_t trimmed = reach - strides[axis];
    if (!wanted.empty())
      trimmed = (full - wanted[axis + 1]).fixed();
    else if (!extra.empty())
      trimmed = (padding == "same" ? reach / 2 * 2 : 0) - extra[axis];
    else if (padding == "valid")
      trimmed = std::min<std::int64_t>(trimmed, 0);
    pads[axis] = std::max<std::int64_t>(trimmed, 0) / 2;
    pads[rank + axis] = std::max<std::int64_t>(trimmed, 0) - pads[axis];
    outputPadding[axis] = std::max<std::int64_t>(-trimmed, 0);
    shape.push_back(full - trimmed);
  }
  return node("ConvTranspose", {x, onnxKernel(kernel), readBias(call, filters)}, shape,
              {{"strides", strides},
               {"dilations", dilations},
               {"pads", pads},
               {"output_padding", outputPadding}});
}

static Tensor pooling(Call &call, std::string_view type, std::int64_t rank) {
  Tensor x = channelsFirst(call, rank);
  Ints sizes = call.counts("pool_size", rank);
  return inLayerFormat(call, slideWindow(call, type, {x}, x.size(1), sizes,
                                         call.counts("strides", rank, sizes), Ints(rank, 1), {}));
}

static Tensor globalPooling(Call &call, std::string_view type, std::int64_t rank) {
  Tensor x = call.input();
  requireRank(x, rank + 2, rank + 2);
  std::int64_t first = call.isChannelsFirst() ? 2 : 1;
  Ints axes = axisRange(first, first + rank);
  bool keepsAxes = call.flag("keepdims", false);
  Tensor mask = type == "ReduceMean" && rank == 1 ? call.maskOf(x) : Tensor();
  if (!mask)
    return reduce(type, x, axes, keepsAxes);
  mask = unsqueeze(cast(mask, DType::Bool), {3 - first});
  return reduce("ReduceSum", where(mask, x, 0), axes, keepsAxes) /
         reduce("ReduceSum", cast(mask, x.dtype), axes, keepsAxes);
}

void addWindowLayers(LayerTable &layers) {
  for (std::int64_t rank : {1, 2, 3}) {
    auto addConvolution = [&](const std::string &name, Tensor (*linear)(Call &, std::int64_t),
                              const std::vector<std::string> &kernels) {
      layers.add(
          name, Masks::Dropped,
          [=](Call &call) { return call.activate(inLayerFormat(call, linear(call, rank))); },
          weightsWithBias(kernels));
    };
    addConvolution(text("Conv", rank, "D"), convolution, {"kernel"});
    addConvolution(text("Conv", rank, "DTranspose"), transposedConvolution, {"kernel"});
    if (rank < 3) {
      addConvolution(text("SeparableConv", rank, "D"), separable,
                     {"depthwise_kernel", "pointwise_kernel"});
      addConvolution(text("DepthwiseConv", rank, "D"),
                     [](Call &call, std::int64_t axes) { return depthwise(call, axes, true); },
                     {"depthwise_kernel"});
    }
    auto addPool = [&](const char *name, auto pool, const char *type) {
      layers.add(text(name, rank, "D"), Masks::Dropped,
                 [=](Call &call) { return pool(call, type, rank); });
    };
    addPool("MaxPooling", pooling, "MaxPool");
    addPool("AveragePooling", pooling, "AveragePool");
    addPool("GlobalMaxPooling", globalPooling, "ReduceMax");
    addPool("GlobalAveragePooling", globalPooling, "ReduceMean");
  }
}

} // namespace benday::formats::keras
