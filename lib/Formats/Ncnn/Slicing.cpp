// Layers that join blobs, cut parts out of them, or put borders around them.

#include "Expression.h"
#include "Layer.h"

#include "llvm/ADT/STLExtras.h"

namespace benday::formats::ncnn {

static Formula slice(Layer &layer) {
  layer.requireInputs(1, 1);
  Ints sizes = layer.integers(0), cuts = layer.integers(2);
  std::int64_t axis = layer.integer(1);
  auto count = static_cast<std::int64_t>(layer.outputCount());
  if (cuts.empty() ? std::ssize(sizes) < count : std::ssize(cuts) < count - 1)
    refuse("it has too few sizes or cut points for its ", count, " outputs");
  return [=](Graph &, const Blobs &in) {
    Size whole = in[0].size(axis), start = 0;
    Blobs parts;
    for (std::int64_t part = 0; part < count; ++part) {
      Size end = whole;
      if (cuts.empty())
        end = start + (sizes[part] == kUnset ? floorDiv(whole - start, count - part) : sizes[part]);
      else if (part < count - 1)
        end = cuts[part] < 0 ? whole + cuts[part] : Size(cuts[part]);
      parts.push_back(narrow(in[0], axis, start, end - start));
      start = end;
    }
    return parts;
  };
}

/// An end that is left to run time is taken to lie within its axis, which `narrow` checks.
static Size clampedEnd(const Size &end, const Size &whole) {
  return end == INT32_MAX || (whole - end).most() <= 0 ? whole : end;
}

static Blob cropBetween(const Blobs &in, const Sizes &starts, const Sizes &ends, const Ints &axes) {
  Blob x = in[0];
  std::size_t count = axes.empty() ? x.shape.size() : axes.size();
  if (starts.size() < count || ends.size() < count)
    refuse("it should have a start and an end for each of ", count, " axes");
  for (std::size_t index = 0; index < count; ++index) {
    std::int64_t axis = axes.empty() ? static_cast<std::int64_t>(index) : axes[index];
    Size start = starts[index] == kUnset ? 0 : starts[index];
    Size end = ends[index] == kUnset ? 0 : ends[index];
    if (start == 0 && (end == 0 || end == INT32_MAX))
      continue;
    Size whole = x.size(axis);
    if (start.most() < 0)
      start += whole;
    end = end.most() > 0 ? clampedEnd(end, whole) : whole + end;
    x = narrow(x, axis, start, end - start, in);
  }
  return x;
}

namespace {
/// The older way to crop an axis.
struct Margins {
  std::int64_t before, size, after;
};
} // namespace

/// `model`, if there is one, lends its sizes.
static Blob cropMargins(Blob x, const std::map<char, Margins> &margins, const Blob &model) {
  for (std::int64_t axis = 0; axis < x.rank(); ++axis) {
    char letter = axisLetters(x.rank())[axis];
    auto [before, wanted, after] = margins.at(letter);
    Size size = x.size(axis) - before - after;
    if (model && letter == 'c' && model.rank() != x.rank())
      size = x.size(axis);
    else if (model)
      size = namedSize(model, letter);
    else if (wanted != kUnset)
      size = clampedEnd(wanted, size);
    x = narrow(after > 0 && !model && !x.size(axis).isFixed()
                   ? narrow(x, axis, 0, x.size(axis) - after)
                   : x,
               axis, before, size, {model});
  }
  return x;
}

static Formula crop(Layer &layer) {
  std::map<char, Margins> margins;
  bool hasSizes = false;
  for (auto [letter, before, size, after] :
       {std::tuple{'w', 0, 3, 6}, {'h', 1, 4, 7}, {'d', 13, 14, 15}, {'c', 2, 5, 8}}) {
    margins[letter] = {layer.size(before, 0, 0), layer.integer(size), layer.size(after, 0, 0)};
    hasSizes |= margins[letter].size != 0 || margins[letter].after != 0;
  }
  Ints starts = layer.integers(9), ends = layer.integers(10), axes = layer.integers(11);
  auto expression = [&](int id) { return Expression(layer.string(id), layer.inputCount()); };
  Expression startsOf = expression(19), endsOf = expression(20), axesOf = expression(21);

  if (startsOf && endsOf)
    return layer.merging(1, Layer::kAny, [=](Graph &, const Blobs &in) {
      return cropBetween(in, startsOf.evaluate(in), endsOf.evaluate(in),
                         axesOf.evaluate(in).fixed());
    });
  if (!starts.empty() && !ends.empty())
    return layer.unary(
        [=](Graph &, const Blob &x) { return cropBetween({x}, starts, ends, axes); });
  return layer.merging(hasSizes ? 1 : 2, hasSizes ? 1 : 2, [=](Graph &, const Blobs &in) {
    return cropMargins(in[0], margins, hasSizes ? Blob() : in[1]);
  });
}

static Formula padding(Layer &layer) {
  Ints before{layer.size(7, 0, 0), layer.size(0, 0, 0), layer.size(2, 0, 0)};
  Ints after{layer.size(8, 0, 0), layer.size(1, 0, 0), layer.size(3, 0, 0)};
  std::string mode = std::array{"constant", "edge", "reflect"}[layer.choice(4, 3)];
  float value = layer.real(5);
  if (std::int64_t count = layer.size(6, 0, 0); count > 0)
    layer.raw("values", {count});
  return layer.unary([=](Graph &g, const Blob &x) {
    std::int64_t count = std::min<std::int64_t>(x.rank(), 3);
    Ints low(before.end() - count, before.end()), high(after.end() - count, after.end());
    Blob inner = x;
    for (std::int64_t axis = 0; axis < count; ++axis) {
      std::int64_t widest = std::max(low[axis], high[axis]);
      if (mode != "constant")
        listable(widest);
      if (mode == "reflect" && widest >= x.size(axis - count).most())
        refuse("it cannot reflect ", widest, " elements of an axis of ", x.size(axis - count));
      if (mode == "reflect" && !x.size(axis - count).isFixed())
        inner = withAtLeast(inner, axis - count, widest + 1);
    }
    Blob y = padLastAxes(inner, low, high, value, mode);
    if (!g.weight("values") || mode != "constant" || x.rank() < 3 || y.shape == x.shape)
      return y;
    Blob border =
        padLastAxes(node("Expand", {g.number(0), sizeVector(x.shape, {x})}, x.shape), low, high, 1);
    return map("Where", {map("Equal", {border, 1.F}), perChannel(g.weight("values"), y), y});
  });
}

/// `x` with `part` in place of the elements from `starts` on. They agree on the axes before `axis`.
static Blob pasted(const Blob &x, const Blob &part, const Sizes &starts, std::int64_t axis) {
  if (axis == x.rank())
    return part;
  const Size &start = starts[axis];
  Size end = start + part.size(axis);
  Blobs pieces{pasted(narrow(x, axis, start, end - start, {part}), part, starts, axis + 1)};
  if (start != 0)
    pieces.insert(pieces.begin(), narrow(x, axis, 0, start));
  if (Size rest = x.size(axis) - end; rest != 0)
    pieces.push_back(narrow(x, axis, end, rest, {part}));
  return concat(pieces, axis);
}

static Formula copyTo(Layer &layer) {
  std::map<char, std::int64_t> offsets;
  for (auto [letter, id] : {std::pair{'w', 0}, {'h', 1}, {'d', 13}, {'c', 2}})
    offsets[letter] = layer.size(id, 0, 0);
  Ints listed = layer.integers(9), givenAxes = layer.integers(11);
  return layer.merging(2, 2, [=](Graph &, const Blobs &in) {
    const Blob &x = in[0];
    if (in[1].shape == x.shape)
      return in[1];
    Sizes starts;
    for (char letter : axisLetters(x.rank()))
      starts.push_back(listed.empty() ? offsets.at(letter) : 0);
    Ints axes = givenAxes.empty() ? axisRange(0, x.rank()) : givenAxes;
    if (!listed.empty() && listed.size() < axes.size())
      refuse("it should have a start for each of ", axes.size(), " axes");
    for (auto [axis, start] : llvm::zip(axes, listed))
      starts[x.axis(axis)] = start == kUnset ? 0 : start < 0 ? x.size(axis) + start : start;
    return pasted(x, withLetters(in[1], x.rank()), starts, 0);
  });
}

void addSlicingLayers(LayerTable &layers) {
  layers["CopyTo"] = copyTo;
  layers["Concat"] = [](Layer &l) {
    return l.merging(1, Layer::kAny,
                     [axis = l.integer(0)](Graph &, const Blobs &in) { return concat(in, axis); });
  };
  layers["Slice"] = slice;
  layers["Crop"] = crop;
  layers["Padding"] = padding;
}

} // namespace benday::formats::ncnn
