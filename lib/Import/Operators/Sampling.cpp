// Operators that read an image between its pixels, at places that are known only at run time.

#include "Operators.h"

namespace benday::importing {

namespace {

enum class Border : uint8_t { Zeros, Repeat, Reflect };

struct Sampler {
  /// How many pixels along each axis make a sample: 1 is nearest, 2 linear and 4 cubic.
  int64_t taps = 2;
  Border border = Border::Zeros;
  /// Whether the image ends at the centres of its outer pixels.
  bool alignsCorners = false;

  /// [N, C, places] from `x`, given the [N, places] coordinates in pixels along each of its axes.
  Tensor sample(Tensor x, ArrayRef<Tensor> coordinates) const;

private:
  Tensor weightAt(Tensor offset) const;
  Tensor pixelFor(Tensor index, const Size &size) const;
};

Tensor Sampler::weightAt(Tensor offset) const {
  if (taps == 1)
    return fullLike(offset, 1);
  // Selecting by the side, unlike abs, keeps the gradient at a whole coordinate.
  Tensor d = select(offset < 0, -offset, offset);
  if (taps == 2)
    return 1 - d;
  constexpr double a = -0.75;
  return select(d <= 1, ((a + 2) * d - (a + 3)) * d * d + 1, a * (((d - 5) * d + 8) * d - 4));
}

Tensor Sampler::pixelFor(Tensor index, const Size &size) const {
  if (border != Border::Reflect || size == 1)
    return clamp(index, 0, size - 1);
  Size period = alignsCorners ? larger(2 * (size - 1), 1) : 2 * size;
  Tensor phase = (index % period + period) % period;
  return select(phase < size, phase, (alignsCorners ? period : period - 1) - phase);
}

Tensor Sampler::sample(Tensor x, ArrayRef<Tensor> coordinates) const {
  // These have an axis for the taps along each axis of the image, between N and the places.
  Tensor position, weight, isInside;
  int64_t rank = std::ssize(coordinates);
  for (auto [axis, coordinate, size] : llvm::enumerate(coordinates, x.shape().drop_front(2))) {
    if (size == 0)
      refuse("the image is empty, so it cannot be sampled");
    Tensor place = clamp(unsqueeze(coordinate, axisRange(1, rank + 1)), -INT32_MAX, INT32_MAX);
    Tensor first = taps == 1 ? round(place) : floor(place) - (taps / 2 - 1);
    Tensor tap = alongAxis(iota(x.builder(), taps), static_cast<int64_t>(axis) + 1, rank + 2);
    Tensor index = cast(select(isNaN(first), 0, first), DType::Int64) + tap;
    Tensor share = weightAt(place - first - cast(tap, place.dtype()));
    Tensor fits = (index >= 0) & (index < size);
    position = position ? position * size + pixelFor(index, size) : pixelFor(index, size);
    weight = weight ? weight * share : share;
    isInside = isInside ? isInside & fits : fits;
  }
  Tensor pixels =
      reshape(x, join({x.shape().take_front(2), Ints(rank, 1), product(x.shape().drop_front(2))}));
  position = unsqueeze(position, 1);
  Tensor read = gather(pixels, broadcast(position, setAxes(position.shape(), 1, x.size(1))), -1);
  if (border == Border::Zeros)
    read = select(unsqueeze(isInside, 1), read, 0);
  return sum(cast(read, weight.dtype()) * unsqueeze(weight, 1), axisRange(2, rank + 2));
}

} // namespace

static Tensor gridSample(Node &n) {
  Tensor x = n.input(0), grid = n.input(1);
  requireRank(x, 3);
  requireRank(grid, x.rank(), x.rank());
  Sizes places = grid.shape().drop_front().drop_back();
  grid = withShape(grid, join({x.size(0), places, x.rank() - 2}), "the grid");
  Sampler sampler{
      n.choice<int64_t>(
          "mode", {{"linear", 2}, {"bilinear", 2}, {"nearest", 1}, {"cubic", 4}, {"bicubic", 4}}),
      n.choice<Border>(
          "padding_mode",
          {{"zeros", Border::Zeros}, {"border", Border::Repeat}, {"reflection", Border::Reflect}}),
      n.attr("align_corners", 0) != 0};

  bool isDouble = x.dtype() == DType::Float64 || grid.dtype() == DType::Float64;
  grid = cast(reshape(grid, {x.size(0), product(places), x.rank() - 2}),
              isDouble ? DType::Float64 : DType::Float32);
  Tensors coordinates;
  // The grid lists the last axis first.
  for (int64_t axis : axisRange(2, x.rank())) {
    Size size = x.size(axis);
    Tensor fromStart = pick(grid, 2, x.rank() - 1 - axis) + 1;
    coordinates.push_back(sampler.alignsCorners ? fromStart / 2 * (size - 1)
                                                : (fromStart * size - 1) / 2);
  }
  Tensor y = cast(sampler.sample(x, coordinates), x.dtype());
  return reshape(y, join({x.shape().take_front(2), places}));
}

/// Samples each tap of each window where its offset puts it, and then is a matrix product.
static Tensor deformConv(Node &n) {
  Tensor x = n.input(0), weights = n.input(1);
  Shape kernel = kernelSizes(n, weights);
  int64_t rank = std::ssize(kernel);
  ConvGeometry geometry = readGeometry(n, rank);
  x = conform(x, setAxes(x.shape(), 1, weights.size(1) * geometry.groups));
  int64_t channels = x.size(1).fixed("grouping channels");
  Sizes shape = convShape(x.shape(), weights.shape(), geometry);
  Sizes places = shape.drop_front(2);
  Size batch = x.size(0), taps = product(kernel);
  int64_t sets = n.attr("offset_group", 1);
  if (sets < 1 || channels % sets != 0)
    refuse("offset_group is ", sets, ", which does not divide the ", x.size(1), " channels");
  Tensor offsets =
      withShape(n.input(2), join({{batch, sets * taps * rank}, places}), "the input \"offset\"");

  offsets = reshape(offsets, join({batch * sets, kernel, rank, places}));
  Sizes samples{batch * sets, taps * product(places)};
  Tensors coordinates;
  for (int64_t axis : llvm::seq(rank)) {
    Tensor offset = pick(offsets, 1 + rank, axis);
    Tensor regular = indexAlong(offset, 1 + rank + axis) * geometry.strides[axis] +
                     indexAlong(offset, 1 + axis) * geometry.dilations[axis] - geometry.low[axis];
    coordinates.push_back(reshape(offset + cast(regular, offset.dtype()), samples));
  }
  Tensor images = reshape(x, join({{batch * sets, channels / sets}, x.shape().drop_front(2)}));
  Tensor columns = cast(Sampler().sample(images, coordinates), x.dtype());
  if (n.hasInput(4)) {
    Tensor mask = withShape(n.input(4), join({{batch, sets * taps}, places}), "the input \"mask\"");
    columns = columns * unsqueeze(reshape(mask, samples), 1);
  }
  int64_t groups = geometry.groups;
  Size depth = weights.size(1) * taps;
  Tensor y = matMul(reshape(weights, {groups, floorDiv(weights.size(0), groups), depth}),
                    reshape(columns, {batch, groups, depth, product(places)}));
  return addChannelBias(reshape(y, shape), n.optionalInput(3));
}

/// ONNX's function body squeezes a batch of one away, and divides by 0 for an axis of one pixel.
static Tensor affineGrid(Node &n) {
  Tensor theta = n.input(0);
  Sizes sizes = n.counts(1);
  if (sizes.size() != 4 && sizes.size() != 5)
    refuse("the size ", toString(sizes), " should have 4 or 5 entries");
  Sizes image = sizes.drop_front(2);
  int64_t rank = std::ssize(image);
  theta = withShape(theta, {sizes[0], rank, rank + 1}, "the input \"theta\"");
  bool alignsCorners = n.attr("align_corners", 0);
  auto column = [&](int64_t index) {
    return unsqueeze(pick(theta, 2, index), axisRange(1, 1 + rank));
  };
  Tensor grid = column(rank);
  for (int64_t axis : llvm::seq(rank)) {
    const Size &size = image[axis];
    Tensor fromCentre = cast(2 * iota(n.builder(), size) + 1 - size, theta.dtype());
    Tensor places = fromCentre / larger(alignsCorners ? size - 1 : size, 1);
    // The matrix lists the last axis first.
    grid = grid + column(rank - 1 - axis) * alongAxis(places, 1 + axis, rank + 2);
  }
  return grid;
}

void addSamplingOperators(OperatorTable &ops) {
  ops.add("AffineGrid", 20, affineGrid);
  ops.add("GridSample", 16, gridSample);
  ops.add("DeformConv", 19, deformConv);
}

} // namespace benday::importing
