// Convolutions and pools. ONNX's have their channels first.

#include "Windows.h"

#include "Composites.h"
#include "benday/Support/Error.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringRef.h"

namespace benday::formats::keras {

Tensor channelsFirst(Call &call, const Tensor &x, std::int64_t rank) {
  requireRank(x, rank + 2, rank + 2);
  return call.isChannelsFirst() ? x : moveAxis(x, -1, 1);
}

Tensor inLayerFormat(Call &call, const Tensor &y) {
  return call.isChannelsFirst() ? y : moveAxis(y, 1, -1);
}

Tensor slideWindow(Call &call, std::string_view type, const Tensors &inputs, const Size &channels,
                   const Ints &sizes, const Ints &strides, const Ints &dilations,
                   Attributes attributes) {
  const Tensor &x = inputs.front();
  std::string padding = llvm::StringRef(call.word("padding", "valid")).lower();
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

Tensor onnxKernel(const Tensor &kernel) { return moveAxis(moveAxis(kernel, -2, 0), -1, 0); }

Tensor readKernel(Call &call, const std::string &role, std::int64_t rank, const Size &a,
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

Tensor readBias(Call &call, const Size &channels) {
  return call.flag("use_bias", true) ? call.weight("bias", {channels}) : Tensor();
}

Tensor convolve(Call &call, const Tensor &x, const Tensor &kernel, const Size &groups,
                const Tensor &bias) {
  std::int64_t rank = x.rank() - 2;
  Ints dilations = call.counts("dilation_rate", rank, Ints{1});
  return slideWindow(call, "Conv", {x, onnxKernel(kernel), bias}, kernel.size(-1),
                     kernel.shape.take_front(rank).fixed(), call.counts("strides", rank, Ints{1}),
                     dilations, {{"dilations", dilations}, {"group", groups.fixed()}});
}

static Tensor convolution(Call &call, std::int64_t rank) {
  call.ignore({"lora_rank", "lora_alpha"});
  Tensor x = channelsFirst(call, call.input(), rank);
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
  Tensor x = channelsFirst(call, call.input(), rank);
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

Tensor convolveTransposed(Call &call, const Tensor &x, const Tensor &kernel, const Tensor &bias) {
  std::int64_t rank = x.rank() - 2;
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

  Sizes shape{x.size(0), kernel.size(-2)};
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
  return node("ConvTranspose", {x, onnxKernel(kernel), bias}, shape,
              {{"strides", strides},
               {"dilations", dilations},
               {"pads", pads},
               {"output_padding", outputPadding}});
}

static Tensor transposedConvolution(Call &call, std::int64_t rank) {
  requireOneGroup(call);
  Tensor x = channelsFirst(call, call.input(), rank);
  std::int64_t filters = call.count("filters");
  Tensor kernel = call.version().major == 1
                      ? moveAxis(readKernel(call, "kernel", rank, x.size(1), filters), -1, -2)
                      : readKernel(call, "kernel", rank, filters, x.size(1));
  return convolveTransposed(call, x, kernel, readBias(call, filters));
}

/// A convolution with a kernel of its own at each place, as Keras 2 has it.
static Tensor locallyConnected(Call &call, std::int64_t rank) {
  if (call.isChannelsFirst())
    call.refuseValue("data_format");
  if (call.integer("implementation", 1) != 1)
    call.refuseValue("implementation", "use implementation 1");
  if (call.word("padding", "valid") != "valid")
    call.refuseValue("padding");
  Tensor patches = call.input();
  requireRank(patches, rank + 2, rank + 2);
  Ints sizes = call.counts("kernel_size", rank), strides = call.counts("strides", rank, Ints{1});
  Sizes shape;
  for (std::int64_t axis = 0; axis < rank; ++axis) {
    std::int64_t places = (fixedSize(patches, axis + 1) - sizes[axis]) / strides[axis] + 1;
    Tensor starts = unsqueeze(countTo(call.graph(), places) * double(strides[axis]), {1});
    patches = takeAlong(patches, starts + countTo(call.graph(), sizes[axis]), axis + 1);
    patches = moveAxis(patches, axis + 2, -2);
    shape.push_back(places);
  }
  patches = reshape(patches, 1, {countOf(shape), -1});
  shape.push_back(call.count("filters"));
  Tensor kernel = call.weight("kernel", {patches.size(1), patches.size(2), shape.back()});
  Tensor y = reshape(einsum(patches, "bpk", kernel, "pkf", "bpf"), 1, shape);
  return call.activate(call.flag("use_bias", true) ? y + call.weight("bias", shape) : y);
}

Ints windowOption(Call &call, const char *key, std::int64_t rank,
                  const std::optional<Ints> &fallback) {
  if (std::ssize(call.integers(key, fallback)) != rank + 2)
    return call.counts(key, rank, fallback);
  Ints all = call.counts(key, rank + 2);
  auto first = all.begin() + (call.isChannelsFirst() ? 2 : 1);
  if (countOf(all) != countOf(Ints(first, first + rank)))
    call.refuseValue(key, "move the window along the spatial axes alone");
  return {first, first + rank};
}

Tensor pool(Call &call, std::string_view type, const Tensor &x) {
  std::int64_t rank = x.rank() - 2;
  Ints sizes = windowOption(call, call.has("ksize") ? "ksize" : "pool_size", rank);
  return slideWindow(call, type, {x}, x.size(1), sizes, windowOption(call, "strides", rank, sizes),
                     Ints(rank, 1), {});
}

/// Window i covers the places from floor(i * size / count) to ceil((i + 1) * size / count). All are
/// gathered at the greatest length, with their last element repeated.
Tensor poolAdaptively(Call &call, std::string_view type, const Tensor &input) {
  Tensor x = input;
  bool isMean = type == "AveragePool";
  for (auto [index, count] : llvm::enumerate(call.counts("output_size", x.rank() - 2))) {
    auto axis = static_cast<std::int64_t>(index) + 2;
    if (count == 1) {
      x = reduce(isMean ? "ReduceMean" : "ReduceMax", x, {axis}, true);
      continue;
    }
    auto size = static_cast<double>(fixedSize(x, axis)), parts = static_cast<double>(count);
    Tensor scaled = unsqueeze(countTo(call.graph(), count) * size, {1});
    Tensor starts = scaled / parts, lasts = (scaled + (size - 1)) / parts;
    std::int64_t longest = (fixedSize(x, axis) + 2 * count - 2) / count;
    Tensor places = starts + countTo(call.graph(), longest);
    Tensor windows = takeAlong(x, map("Min", {places, lasts}), axis);
    auto spread = [&](const Tensor &table) {
      return alongAxes(table, {axis, axis + 1}, windows.rank());
    };
    if (isMean)
      windows = where(spread(compare("LessOrEqual", places, lasts)), windows, 0) /
                spread(cast(lasts - starts + 1, x.dtype));
    x = reduce(isMean ? "ReduceSum" : "ReduceMax", windows, {axis + 1}, false);
  }
  return x;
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
      layers.add(
          text("LocallyConnected", rank, "D"), Masks::Dropped,
          [=](Call &call) { return locallyConnected(call, rank); }, weightsWithBias({"kernel"}));
    }
    for (auto [kind, reduction] : {std::pair("Max", "ReduceMax"), {"Average", "ReduceMean"}}) {
      std::string name = text(kind, "Pooling", rank, "D"), type = text(kind, "Pool");
      for (auto [prefix, formula] : {std::pair("", &pool), {"Adaptive", &poolAdaptively}})
        layers.add(prefix + name, Masks::Dropped, [=](Call &call) {
          return inLayerFormat(call, formula(call, type, channelsFirst(call, call.input(), rank)));
        });
      layers.add("Global" + name, Masks::Dropped,
                 [=](Call &call) { return globalPooling(call, reduction, rank); });
    }
  }
}

} // namespace benday::formats::keras
