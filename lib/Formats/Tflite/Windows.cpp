// Convolutions and pools. ONNX's have their channels first.

#include "Call.h"

#include "llvm/ADT/STLExtras.h"

namespace benday::formats::tflite {

namespace {

struct Window {
  Window(Call &call, Ints sizes);

  std::int64_t reach(std::size_t axis) const { return (sizes[axis] - 1) * dilations[axis] + 1; }
  /// On both sides of an axis of `length` together.
  std::int64_t padding(std::size_t axis, std::int64_t length) const {
    return isPadded ? std::max<std::int64_t>(reach(axis) - 1 - (length - 1) % strides[axis], 0) : 0;
  }

  Ints sizes, strides, dilations;
  bool isPadded;
};

} // namespace

/// An option for each axis of a window, as stride_h and stride_w. One that does not exist is 1.
static Ints perAxis(Call &call, const char *option, std::size_t rank, int fallback = 0) {
  Ints values;
  for (char axis : std::string_view("dhw").substr(3 - rank)) {
    std::string name = text(option, "_", axis);
    values.push_back(call.options.exists(name) ? call.options.count(name, fallback) : 1);
  }
  return values;
}

Window::Window(Call &call, Ints sizes)
    : sizes(sizes), strides(perAxis(call, "stride", sizes.size())),
      dilations(perAxis(call, "dilation", sizes.size(), 1)),
      isPadded(call.options.choice("padding", 2) == 0) {
  if (llvm::any_of(sizes, [](std::int64_t size) { return size < 1 || size > INT32_MAX; }))
    refuseDamage(text("its window has the shape ", toString(sizes)));
}

/// The stored elements of an input. They move before they are made real, as they are narrower.
static Tensor channelsFirst(Call &call, std::size_t index, std::int64_t rank) {
  Tensor x = call.input(index);
  requireRank(x, rank + 2, rank + 2);
  return settled(moveAxis(x, -1, 1));
}

/// Takes and gives channels first.
static Tensor slide(const Window &window, std::string_view type, const Tensors &inputs,
                    const Size &channels, Attributes attributes = {}) {
  const Tensor &x = inputs.front();
  std::size_t rank = window.sizes.size();
  Sizes shape{x.size(0), channels};
  Ints pads(2 * rank);
  bool isLeftToRunTime = false;
  for (std::size_t axis = 0; axis < rank; ++axis) {
    Size length = x.shape[axis + 2];
    std::int64_t reach = window.reach(axis), stride = window.strides[axis];
    std::int64_t total = window.padding(axis, length.isOpen() ? 1 : length.fixed());
    isLeftToRunTime |= length.isOpen() && total > 0 && stride > 1;
    pads[axis] = total / 2;
    pads[rank + axis] = total - total / 2;
    if (length.isFixed() && length.fixed() + total < reach)
      refuse("its window of ", reach, " is larger than an axis of ", length,
             "; use a larger input");
    shape.push_back(floorDiv(length + total - reach, stride) + 1);
  }
  attributes.insert(attributes.end(),
                    {{"kernel_shape", window.sizes}, {"strides", window.strides}});
  if (isLeftToRunTime)
    attributes.emplace_back("auto_pad", std::string("SAME_UPPER"));
  else
    attributes.emplace_back("pads", pads);
  return node(type, inputs, shape, attributes);
}

/// The filter in input 1, with its axes in that order. Sizes that are computed are the file's.
static Tensor readFilter(Call &call, const Ints &order) {
  Tensor filter = call.weight(1);
  requireRank(filter, std::ssize(order), std::ssize(order));
  for (auto [size, declared] : llvm::zip(filter.shape, call.declared(1).signature))
    size = size.isOpen() ? declared : size;
  if (!filter.shape.isFixed() || countOf(filter.shape) == 0)
    refuse("its filter has the shape ", toString(filter.shape),
           "; convert the model with a fixed one");
  return transpose(filter, order);
}

/// `order` takes the filter to [outputs, inputs of a group, window...].
static Tensor convolution(const Ints &order, Call &call) {
  Tensor x = call.real(0, channelsFirst(call, 0, std::ssize(order) - 2));
  Tensor filter = readFilter(call, order);
  Size channels = x.size(1);
  if (const Sizes &declared = call.declared(0).signature; channels.isOpen())
    channels = declared.empty() || declared.back().isOpen() ? filter.size(1) : declared.back();
  std::int64_t groups = channels.fixed() / filter.size(1).fixed();
  if (groups < 1 || groups * filter.size(1) != channels || filter.size(0).fixed() % groups != 0)
    refuse("its input has ", channels, " channels, which do not fit a filter of the shape ",
           toString(call.declared(1).shape), "; check the shapes of the inputs");
  Window window(call, filter.shape.drop_front(2).fixed());
  Tensor y = slide(window, "Conv", {x, filter, call.bias(2, 0, 1)}, filter.size(0),
                   {{"dilations", window.dilations}, {"group", groups}});
  return call.activated(moveAxis(y, 1, -1));
}

/// The gradient of a convolution whose input has the shape in input 0. `order` takes the filter to
/// [inputs, outputs, window...].
static Tensor transposedConvolution(const Ints &order, Call &call) {
  std::int64_t rank = std::ssize(order) - 2;
  Tensor x = call.real(2, channelsFirst(call, 2, rank)), filter = readFilter(call, order);
  Window window(call, filter.shape.drop_front(2).fixed());
  std::optional<Ints> target = call.knownInts(0);
  if (target && (std::ssize(*target) != rank + 2 || std::ranges::min(*target) < 1))
    refuseDamage(text("its output cannot have the shape ", toString(*target)));
  bool isKnown = target && x.shape.drop_front(2).isFixed();

  Sizes shape{x.size(0), filter.size(1)};
  Ints pads(2 * rank), extra;
  for (std::int64_t axis = 0; axis < rank; ++axis) {
    std::int64_t stride = window.strides[axis];
    shape.push_back(isKnown ? (*target)[axis + 1] : kOpen);
    extra.push_back(stride - 1);
    if (!isKnown)
      continue;
    std::int64_t length = shape.back().fixed();
    pads[axis] = window.padding(axis, length) / 2;
    Size spare = (x.size(axis + 2) - 1) * stride + window.reach(axis) - pads[axis] - length;
    pads[rank + axis] = std::max<std::int64_t>(spare.fixed(), 0);
    extra.back() = std::max<std::int64_t>(-spare.fixed(), 0);
  }
  Tensor y = node("ConvTranspose", {x, filter, call.bias(3, 2, 1)}, shape,
                  {{"kernel_shape", window.sizes},
                   {"strides", window.strides},
                   {"dilations", window.dilations},
                   {"pads", pads},
                   {"output_padding", extra}});
  // Otherwise it is as long as it can be, and is cut when the sizes are known.
  for (std::int64_t axis = 0; !isKnown && axis < rank; ++axis) {
    Tensor length = pick(call.indices(0), 0, axis + 1);
    Tensor start = scalar(call.graph, 0, DType::Int64);
    if (window.isPadded) {
      // In this form, it is a number wherever the length is a multiple of the stride.
      auto stride = static_cast<double>(window.strides[axis]);
      Tensor covered = (length + (stride - 1)) / stride * stride;
      start =
          map("Max", {covered - length + (static_cast<double>(window.reach(axis)) - stride), 0}) /
          2;
    }
    y = sliceBetween(y, axis + 2, start, start + length);
  }
  return call.activated(moveAxis(y, 1, -1));
}

/// Takes channels first, and gives them last.
static Tensor pool(Call &call, std::string_view type, const Tensor &x) {
  return moveAxis(slide(Window(call, perAxis(call, "filter", 2)), type, {x}, x.size(1)), 1, -1);
}

static Tensor maxPool(Call &call) {
  Tensor x = channelsFirst(call, 0, 2);
  // ONNX has it for no wider integers than bytes.
  DType dtype = x.dtype == DType::Int16 ? DType::Float32 : x.dtype;
  return call.activatedAsStored(cast(pool(call, "MaxPool", cast(x, dtype)), x.dtype));
}

void addWindowOperators(OperatorTable &ops) {
  ops.add("CONV_2D", std::bind_front(convolution, Ints{0, 3, 1, 2}));
  ops.add("DEPTHWISE_CONV_2D", std::bind_front(convolution, Ints{3, 0, 1, 2}));
  ops.add("CONV_3D", std::bind_front(convolution, Ints{4, 3, 0, 1, 2}));
  ops.add("TRANSPOSE_CONV", std::bind_front(transposedConvolution, Ints{3, 0, 1, 2}));
  ops.add("CONV_3D_TRANSPOSE", std::bind_front(transposedConvolution, Ints{4, 3, 0, 1, 2}));
  ops.add("MAX_POOL_2D", maxPool);
  ops.add("AVERAGE_POOL_2D", [](Call &call) {
    return call.activated(pool(call, "AveragePool", call.real(0, channelsFirst(call, 0, 2))));
  });
  ops.add("L2_POOL_2D", [](Call &call) {
    Tensor x = call.real(0, channelsFirst(call, 0, 2));
    return call.activated(map("Sqrt", {pool(call, "AveragePool", x * x)}));
  });
}

} // namespace benday::formats::tflite
