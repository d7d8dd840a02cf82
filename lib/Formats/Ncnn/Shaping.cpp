// Layers that pass on, or rearrange, whole blobs.

#include "Expression.h"
#include "Layer.h"

namespace benday::formats::ncnn {

static Ints axesOf(const Blob &x) { return axisRange(0, x.rank()); }

/// Moves the first `count` axes to the end.
static Blob rotateAxes(const Blob &x, std::int64_t count) {
  Ints order = axesOf(x);
  std::ranges::rotate(order, order.begin() + count);
  return transpose(x, order);
}

/// A size of 0 is that of the axis of `x` with the same letter.
static Sizes resolveSizes(const Blob &x, const Sizes &given) {
  std::string_view letters = axisLetters(std::ssize(given));
  if (std::ranges::count(given, -1) > 1 || std::ranges::min(given.most()) < -1)
    refuse("the shape ", toString(given), " may have one -1, and no other negative size");
  Sizes shape = given;
  for (std::size_t axis = 0; axis < shape.size(); ++axis)
    if (shape[axis] == 0)
      shape[axis] = namedSize(x, letters[axis]);
  return shape;
}

static Formula reshapeLayer(Layer &layer) {
  Expression expression(layer.string(6), layer.inputCount());
  bool isChannelsLast = layer.flag(3);
  Ints sizes{layer.integer(2, kUnset), layer.integer(11, kUnset), layer.integer(1, kUnset),
             layer.integer(0, kUnset)};
  if (sizes[1] == kUnset)
    sizes.erase(sizes.begin() + 1);
  sizes.erase(sizes.begin(), std::ranges::find(sizes.rbegin(), sizes.rend(), kUnset).base());
  if (!expression && sizes.empty())
    refuse("it gives no shape");
  return layer.merging(1, expression ? Layer::kAny : 1, [=](Graph &, const Blobs &in) {
    Sizes given = expression ? expression.evaluate(in) : Sizes(sizes);
    if (expression)
      std::ranges::reverse(given);
    Sizes shape = resolveSizes(in[0], given);
    if (!isChannelsLast)
      return reshape(in[0], shape, Blobs(in.begin() + 1, in.end()));
    std::ranges::rotate(shape, shape.begin() + 1);
    return rotateAxes(reshape(rotateAxes(in[0], 1), shape), std::ssize(shape) - 1);
  });
}

static Formula permute(Layer &layer) {
  return layer.unary([number = layer.choice(0, 24)](Graph &, const Blob &x) {
    Ints order = axesOf(x);
    for (std::size_t step = 0; step < number && x.rank() > 1; ++step)
      if (!std::ranges::next_permutation(order).found)
        refuse("the axes of ", toString(x.shape), " have no order number ", number);
    return transpose(x, order);
  });
}

/// The axes that the parameters of Squeeze and ExpandDims mark one by one.
static std::string markedLetters(Layer &layer) {
  std::string letters;
  for (auto [id, letter] : {std::pair{2, 'c'}, {11, 'd'}, {1, 'h'}, {0, 'w'}})
    if (layer.flag(id))
      letters += letter;
  return letters;
}

static Formula squeeze(Layer &layer) {
  return layer.unary([axes = layer.integers(3), letters = markedLetters(layer)](Graph &,
                                                                                const Blob &x) {
    Sizes shape;
    for (std::int64_t axis : axesOf(x)) {
      bool isChosen = axes.empty() ? letters.find(axisLetters(x.rank())[axis]) != std::string::npos
                                   : std::ranges::any_of(axes, [&](std::int64_t given) {
                                       return x.axis(given) == axis;
                                     });
      if (!isChosen || x.size(axis).fixed() != 1)
        shape.push_back(x.size(axis));
    }
    return reshape(x, shape.empty() ? Sizes{1} : shape);
  });
}

static Formula expandDims(Layer &layer) {
  Ints axes = layer.integers(3);
  std::string letters = markedLetters(layer);
  if (axes.empty() && letters.size() > 1)
    refuse("it marks several axes one by one; list them in parameter 3");
  return layer.unary([=](Graph &, const Blob &x) {
    std::size_t rank = x.rank() + (axes.empty() ? letters.size() : axes.size());
    std::string_view resultLetters = axisLetters(static_cast<std::int64_t>(rank));
    Blob result{.shape = Sizes(rank, 0)};
    for (std::int64_t axis : axes)
      result.shape[result.axis(axis)] = 1;
    if (axes.empty() && !letters.empty() && resultLetters.find(letters) < rank)
      result.shape[resultLetters.find(letters)] = 1;
    if (std::ranges::count(result.shape, 0) != x.rank())
      refuse("its axes should be distinct, and among the ", rank, " of its result");
    for (const Size &size : x.shape)
      *std::ranges::find(result.shape, 0) = size;
    return reshape(x, result.shape);
  });
}

static Formula shuffleChannel(Layer &layer) {
  return layer.unary([count = layer.size(0, 1), isReverse = layer.flag(1)](Graph &, const Blob &x) {
    std::int64_t channels = namedSize(x, 'c').fixed();
    if (channels % count != 0)
      refuse("the channels of ", toString(x.shape), " do not divide by ", count);
    if (channels == 1)
      return x;
    Sizes shape = x.shape;
    shape[0] = isReverse ? count : channels / count;
    shape.insert(shape.begin(), channels / shape[0].fixed());
    Blob groups = reshape(x, shape);
    Ints order = axesOf(groups);
    std::swap(order[0], order[1]);
    return reshape(transpose(groups, order), x.shape);
  });
}

static Formula tile(Layer &layer) {
  Ints listed = layer.integers(2);
  std::int64_t axis = layer.size(0, 0, 0), count = layer.size(1, 1);
  if (listed.size() > 4 || std::ranges::any_of(listed, [](std::int64_t n) { return n < 1; }))
    refuse("its repeats ", toString(listed), " should be up to 4 positive counts");
  return layer.unary([=](Graph &g, const Blob &given) {
    Blob x = withLetters(given, std::max(given.rank(), std::ssize(listed)));
    Ints repeats(x.rank() - listed.size(), 1);
    repeats.insert(repeats.end(), listed.begin(), listed.end());
    if (listed.empty())
      repeats[x.rank() == 1 ? 0 : x.axis(axis)] = count;
    Sizes shape = x.shape;
    for (std::int64_t index : axesOf(x))
      shape[index] *= repeats[index];
    return node("Tile", {x, g.ints(repeats)}, shape);
  });
}

static Formula flipLayer(Layer &layer) {
  return layer.unary([axes = layer.integers(0)](Graph &g, const Blob &x) {
    std::set<std::int64_t> distinct;
    for (std::int64_t axis : axes)
      distinct.insert(x.axis(axis));
    if (distinct.empty())
      return x;
    auto each = [&](std::int64_t value) { return g.ints(Ints(distinct.size(), value)); };
    Blob flipped = g.ints({distinct.begin(), distinct.end()});
    return node("Slice", {x, each(-1), each(-INT64_MAX), flipped, each(-1)}, x.shape);
  });
}

/// Puts a vector on a diagonal of a matrix, or takes one from it.
static Formula diagonal(Layer &layer) {
  std::int64_t offset = layer.integer(0);
  std::int64_t row = std::max<std::int64_t>(-offset, 0), column = std::max<std::int64_t>(offset, 0);
  return layer.unary([=](Graph &, const Blob &x) {
    requireRank(x, 1, 2);
    if (x.rank() == 1) {
      Blob places = countUpTo(x.size(0), {x});
      Blob square = where(compare("Equal", unsqueeze(places, {1}), places), x, 0);
      return padLastAxes(square, {row, column}, {column, row}, 0);
    }
    std::int64_t count = std::min(x.size(0).fixed() - row, x.size(1).fixed() - column);
    Blob square = narrow(narrow(x, 0, row, count), 1, column, count);
    return slice(reshape(square, {count * count}), 0, 0, {}, count + 1);
  });
}

/// Blobs stay float32 here, so only the rounding is left.
static Formula castLayer(Layer &layer) {
  constexpr std::int64_t kFloat32 = 1, kFloat16 = 2;
  std::int64_t from = layer.integer(0), to = layer.integer(1);
  if (from != to && std::minmax(from, to) != std::minmax(kFloat32, kFloat16))
    refuse("it should cast between float32 and float16");
  return layer.unary([rounds = from != to && to == kFloat16](Graph &, const Blob &x) {
    return rounds ? cast(cast(x, DType::Float16), DType::Float32) : x;
  });
}

static Formula memoryData(Layer &layer) {
  Sizes shape = declaredSizes(layer);
  if (shape.empty() || std::ranges::count(shape, kOpen) > 0)
    refuse("its sizes should be positive");
  if (layer.flag(21, true))
    layer.raw("data", shape.fixed());
  else
    layer.flagged("data", shape.fixed());
  return layer.merging(0, 0, [](Graph &g, const Blobs &) { return g.weight("data"); });
}

void addShapingLayers(LayerTable &layers) {
  layers["MemoryData"] = memoryData;
  layers["Split"] = [](Layer &l) -> Formula {
    l.requireInputs(1, 1);
    return [count = l.outputCount()](Graph &, const Blobs &in) { return Blobs(count, in[0]); };
  };
  layers["Noop"] = [](Layer &l) -> Formula {
    l.requireInputs(l.outputCount(), Layer::kAny);
    return [](Graph &, const Blobs &in) { return in; };
  };
  layers["DeepCopy"] = [](Layer &l) { return l.unary([](Graph &, const Blob &x) { return x; }); };
  layers["Packing"] = [](Layer &l) {
    l.ignore({0, 2, 3}); // How ncnn lays the blob out, and stores it on a GPU.
    if (l.flag(1))
      refuse("it pads the channels to ncnn's own layout; export the model without it");
    return l.unary([](Graph &, const Blob &x) { return x; });
  };
  layers["Cast"] = castLayer;
  layers["Tile"] = tile;
  layers["Flip"] = flipLayer;
  layers["Diag"] = diagonal;
  layers["Reshape"] = reshapeLayer;
  layers["Flatten"] = [](Layer &l) {
    return l.unary([](Graph &, const Blob &x) { return reshape(x, {countOf(x.shape)}); });
  };
  layers["Permute"] = permute;
  layers["Squeeze"] = squeeze;
  layers["ExpandDims"] = expandDims;
  layers["ShuffleChannel"] = shuffleChannel;
}

} // namespace benday::formats::ncnn
