// The layers and operations that resize, crop and rearrange images.

#include "Composites.h"
#include "Operations.h"
#include "Windows.h"

#include "benday/Support/Error.h"

#include <nlohmann/json.hpp>

namespace benday::formats::keras {

/// `formula` takes and gives a batch with its channels first. `x` may also be a single image.
template <typename Formula>
static Tensor onImages(Call &call, const Tensor &x, const Formula &formula) {
  Ints added = x.rank() == 3 ? Ints{0} : Ints();
  return squeeze(inLayerFormat(call, formula(channelsFirst(call, unsqueeze(x, added), 2))), added);
}

static Tensor interpolate(const Tensor &x, const SizeList &sizes, Attributes attributes) {
  if (sizes.known.size() != 2 || std::ranges::any_of(sizes.known, [](const Size &size) {
        return size.isFixed() && size.fixed() < 1;
      }))
    refuse("it cannot resize to ", toString(sizes.known), "; give a height and a width");
  attributes.emplace_back("axes", Ints{2, 3});
  return node("Resize", {x, {}, {}, sizes.values},
              {x.size(0), x.size(1), sizes.known[0], sizes.known[1]}, attributes);
}

static Tensor cropCentre(Tensor x, const Ints &sizes) {
  for (std::int64_t axis : {2, 3}) {
    std::int64_t start = (fixedSize(x, axis) - sizes[axis - 2]) / 2;
    x = slice(x, axis, start, start + sizes[axis - 2]);
  }
  return x;
}

/// The height that suits the width of `x` at the aspect of `sizes`, and the width for its height.
static Ints sizesAtAspect(const Tensor &x, const Ints &sizes) {
  return {(Size(fixedSize(x, 3)) * sizes[0]).fixed() / sizes[1],
          (Size(fixedSize(x, 2)) * sizes[1]).fixed() / sizes[0]};
}

static Tensor cropToAspect(const Tensor &x, const Ints &sizes) {
  Ints most = sizesAtAspect(x, sizes);
  for (std::int64_t axis : {2, 3})
    most[axis - 2] = std::max<std::int64_t>(std::min(most[axis - 2], fixedSize(x, axis)), 1);
  return cropCentre(x, most);
}

static Tensor padToAspect(const Tensor &x, const Ints &sizes, double value) {
  Ints least = sizesAtAspect(x, sizes), margins;
  for (std::int64_t axis : {2, 3})
    margins.insert(margins.end(), 2,
                   std::max<std::int64_t>(least[axis - 2] - fixedSize(x, axis), 0) / 2);
  return pad(x, {2, 3}, margins, value);
}

static Tensor resizeBilinearly(const Tensor &x, const Ints &sizes) {
  return interpolate(x, SizeList::of(*x.graph, sizes), {{"mode", std::string("linear")}});
}

/// Whether the option asks for the nearest pixel. Each backend of Keras 3 has its own idea of that.
static bool takesNearest(Call &call, const char *key) {
  std::string method = call.word(key, "bilinear");
  if (method != "bilinear" && !(method == "nearest" && isTensorFlow(call)))
    call.refuseValue(key, isTensorFlow(call) ? "use bilinear or nearest" : "use bilinear");
  if (call.flag("antialias", false))
    call.refuseValue("antialias");
  return method == "nearest";
}

/// `coordinates` is ONNX's name for the way in which the pixels line up.
static Attributes samplingOf(bool isNearest, const std::string &coordinates = "half_pixel") {
  return {
      {"mode", std::string(isNearest ? "nearest" : "linear")},
      {"nearest_mode", std::string(coordinates == "asymmetric" ? "floor" : "round_prefer_ceil")},
      {"coordinate_transformation_mode", coordinates}};
}

static Tensor resizeAsKeras(Call &call, const Tensor &images, const Ints &sizes) {
  call.ignore({"fill_mode", "fill_value"});
  return onImages(call, images, [&](Tensor x) {
    if (call.flag("crop_to_aspect_ratio", false))
      x = cropToAspect(x, sizes);
    if (call.flag("pad_to_aspect_ratio", false))
      x = padToAspect(x, sizes, call.number("fill_value", 0));
    return interpolate(x, SizeList::of(call.graph(), sizes),
                       samplingOf(takesNearest(call, "interpolation")));
  });
}

/// tf.image.resize, and the ops behind it. Only the nearest pixel keeps its type.
static Tensor resizeAsTensorFlow(Call &call) {
  auto [images, sizes] = operandAndSizes(call, "size");
  if (call.flag("preserve_aspect_ratio", false))
    call.refuseValue("preserve_aspect_ratio");
  std::string function = call.word("function");
  if (function == "compat.v1.image.resize")
    call.refuseValue("function", "use tf.image.resize");
  bool isNearest = function.ends_with("eighbor") || takesNearest(call, "method");
  bool isCentred = call.flag("half_pixel_centers", function == "image.resize");
  Attributes sampling = samplingOf(isNearest, call.flag("align_corners", false) ? "align_corners"
                                              : isCentred                       ? "half_pixel"
                                                                                : "asymmetric");
  Tensor y = onImages(call, cast(images, DType::Float32),
                      [&](const Tensor &x) { return interpolate(x, sizes, sampling); });
  return isNearest ? cast(y, images.dtype) : y;
}

static Tensor resizeOperation(Call &call) {
  if (isTensorFlow(call))
    return resizeAsTensorFlow(call);
  Tensor x = operand(call);
  if (!isFloat(x.dtype))
    refuse("Keras's backends round resized integers differently; cast the images to float32 first");
  return cast(resizeAsKeras(call, cast(x, DType::Float32), call.counts("size", 2)), x.dtype);
}

static Ints heightAndWidth(Call &call) {
  call.ignore({"bounding_box_format"});
  call.trainsByDefault = true;
  return {call.count("height"), call.count("width")};
}

/// An image that is too small is enlarged.
static Tensor centerCrop(Call &call) {
  Ints sizes = heightAndWidth(call);
  return onImages(call, call.input(), [&](const Tensor &x) {
    bool fits = fixedSize(x, 2) >= sizes[0] && fixedSize(x, 3) >= sizes[1];
    return fits ? cropCentre(x, sizes) : resizeBilinearly(cropToAspect(x, sizes), sizes);
  });
}

/// Outside training, Keras 3 leaves the image alone.
static Tensor randomCrop(Call &call) {
  Ints sizes = heightAndWidth(call);
  if (!call.version().isAtLeast(2, 7))
    refuse("before version 2.7 it resized in a way that is not supported; use CenterCrop");
  return onImages(call, call.input(), [&](const Tensor &x) {
    return call.version().major >= 3 ? x : resizeBilinearly(cropToAspect(x, sizes), sizes);
  });
}

/// What `pad_images` or `crop_images` adds to or takes from each side: top, bottom, left, right.
static Ints marginsOf(Call &call, const Tensor &x, const char *kind, int sign) {
  Ints margins;
  for (auto [axis, before, after, target] : {std::tuple(2, "top_", "bottom_", "target_height"),
                                             {3, "left_", "right_", "target_width"}}) {
    auto side = [&](const char *own, const char *other) {
      if (call.has(text(own, kind)))
        return call.integer(text(own, kind));
      return sign * (call.count(target) - fixedSize(x, axis)) - call.integer(text(other, kind));
    };
    margins.insert(margins.end(), {side(before, after), side(after, before)});
  }
  if (std::ranges::min(margins) < 0)
    refuse("its margins and its target do not fit the image; check the shapes of the inputs");
  return margins;
}

static Tensor cropImages(Call &call, Tensor x) {
  Ints margins = marginsOf(call, x, "cropping", -1);
  for (std::int64_t axis : {2, 3}) {
    std::int64_t after = margins[2 * axis - 3];
    x = slice(x, axis, margins[2 * axis - 4], after ? std::optional(-after) : std::nullopt);
  }
  return x;
}

static Tensor grayscale(Call &, const Tensor &x) {
  if (x.size(1) == 1)
    return x;
  if (x.size(1) != 3 || !isFloat(x.dtype))
    refuse("it takes floats in one channel or three; convert the images first");
  return computeAs(x.dtype, {x}, [](const Tensors &xs) {
    auto channel = [&](int index) { return slice(xs[0], 1, index, index + 1); };
    Tensor red = 0.2989 * channel(0), both = red + 0.587 * channel(1);
    return both + 0.114 * channel(2);
  });
}

/// Whether the channels of a block's pixels are interleaved. Only Keras 3 does so, with channels
/// first.
static bool interleavesChannels(Call &call) {
  return call.version().major >= 3 && call.isChannelsFirst();
}

static Tensor depthToSpace(Call &call, const Tensor &x) {
  std::int64_t block = call.count("block_size");
  Sizes shape{x.size(0), floorDiv(x.size(1), block * block), x.size(2) * block, x.size(3) * block};
  return node(
      "DepthToSpace", {x}, shape,
      {{"blocksize", block}, {"mode", std::string(interleavesChannels(call) ? "CRD" : "DCR")}});
}

static Tensor spaceToDepth(Call &call, const Tensor &x) {
  std::int64_t block = call.count("block_size");
  Sizes shape{x.size(0), x.size(1) * block * block, floorDiv(x.size(2), block),
              floorDiv(x.size(3), block)};
  Tensor y = node("SpaceToDepth", {x}, shape, {{"blocksize", block}});
  if (!interleavesChannels(call))
    return y;
  Tensor order = reshape(countTo(call.graph(), fixedSize(y, 1)), 0, {block * block, -1});
  return takeAlong(y, reshape(transpose(order, {1, 0}), 0, {-1}), 1);
}

/// A convolution whose kernel picks each element of a patch.
static Tensor extractPatches(Call &call, const Tensor &x) {
  Ints sizes = windowOption(call, isTensorFlow(call) ? "sizes" : "size", 2);
  Ints strides = windowOption(call, "strides", 2, sizes);
  Ints dilations = windowOption(call, isTensorFlow(call) ? "rates" : "dilation_rate", 2, Ints{1});
  std::int64_t channels = fixedSize(x, 1), count = (Size(channels) * sizes[0] * sizes[1]).fixed();
  Tensor picks = cast(markIndices(countTo(call.graph(), count), count), DType::Float32);
  Tensor kernel = onnxKernel(reshape(picks, 0, {sizes[0], sizes[1], channels, count}));
  return cast(slideWindow(call, "Conv", {cast(x, DType::Float32), kernel}, count, sizes, strides,
                          dilations, {{"dilations", dilations}}),
              x.dtype);
}

void addImageLayers(LayerTable &layers) {
  layers.add("CenterCrop", Masks::Dropped, centerCrop);
  layers.add("RandomCrop", Masks::Dropped, randomCrop);
  layers.add("Resizing", Masks::Dropped,
             [](Call &call) { return resizeAsKeras(call, call.input(), heightAndWidth(call)); });

  auto add = [&](const char *name, Tensor (*formula)(Call &, const Tensor &)) {
    addOperation(layers, name, [formula](Call &call) {
      return onImages(call, operand(call), std::bind_front(formula, std::ref(call)));
    });
  };
  add("CropImages", [](Call &call, const Tensor &x) { return cropImages(call, x); });
  add("DepthToSpace", depthToSpace);
  add("ExtractPatches", extractPatches);
  add("PadImages",
      [](Call &call, const Tensor &x) { return pad(x, {2, 3}, marginsOf(call, x, "padding", 1)); });
  add("RGBToGrayscale", grayscale);
  add("SpaceToDepth", spaceToDepth);
  addOperation(layers, "Resize", resizeOperation);
}

} // namespace benday::formats::keras
