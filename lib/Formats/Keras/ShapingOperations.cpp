// The tensor operations that only move, repeat or fill elements.

#include "Composites.h"
#include "Operations.h"
#include "Rearrange.h"

#include "benday/Support/Error.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringRef.h"

#include <nlohmann/json.hpp>

#include <numeric>

namespace benday::formats::keras {

static Tensors promoted(const Tensors &tensors) { return castAll(tensors, jointType(tensors)); }

static Tensor squeezeAxes(Call &call) {
  Tensor x = operand(call);
  // Without an axis, the result could depend on the size of the batch.
  if (call.has("axis") || !x.shape.isFixed())
    return squeeze(x, call.integers("axis"));
  Ints axes = axisRange(0, x.rank());
  std::erase_if(axes, [&](std::int64_t axis) { return x.size(axis) != 1; });
  return squeeze(x, axes);
}

/// A size of -1 is worked out if all others are known, and is open otherwise.
static Tensor reshapeAll(Call &call) {
  auto [x, sizes] = operandAndSizes(call, call.has("newshape") ? "newshape" : "shape");
  if (sizes.known.isFixed())
    return reshape(x, 0, sizes.known);
  std::ranges::replace(sizes.known, Size(-1), kOpen);
  return node("Reshape", {x, sizes.values}, sizes.known);
}

/// The sizes of the operand at run time.
static Tensor shapeOf(Call &call) {
  Tensor x = operand(call);
  Tensor sizes = cast(sizesOf(x, 0, x.rank()), typeOption(call, DType::Int32, "out_type"));
  call.translation.knownSizes[sizes.stored] = x.shape;
  return sizes;
}

/// Keras writes None for a size that stays.
static Tensor expandTo(const Tensor &x, SizeList sizes) {
  if (std::ranges::count(sizes.known, -1) > 0) {
    std::ranges::replace(sizes.known, Size(-1), Size(1));
    sizes.values = map("Abs", {sizes.values});
  }
  if (std::ranges::any_of(sizes.known,
                          [](const Size &size) { return size.isFixed() && size.fixed() < 0; }))
    refuse("no tensor has the shape ", toString(sizes.known), "; save the model again");
  return node("Expand", {x, sizes.values}, jointShape(x.shape, sizes.known));
}

static Tensors meshGrid(Call &call) {
  std::string indexing = call.word("indexing", "xy");
  if (indexing != "xy" && indexing != "ij")
    call.refuseValue("indexing");
  Tensors grids;
  for (std::size_t position = 0; call.argument(position); ++position)
    grids.push_back(reshape(call.tensor(position), 0, {-1}));
  if (grids.empty() || std::ssize(grids) > kMostAxes)
    refuse("it has ", grids.size(), " operands; save the model again");
  Ints axes = axisRange(0, std::ssize(grids));
  if (indexing == "xy" && axes.size() > 1)
    std::swap(axes[0], axes[1]);
  Tensors lengths;
  Sizes shape;
  for (std::int64_t axis : axes) {
    lengths.push_back(sizesOf(grids[axis], 0, 1));
    shape.push_back(grids[axis].size(0));
  }
  SizeList sizes{concat(lengths, 0), shape};
  for (auto [x, axis] : llvm::zip(grids, axes))
    x = expandTo(alongAxes(x, {axis}, std::ssize(axes)), sizes);
  return grids;
}

static Tensor tile(Call &call) {
  auto [x, counts] = operandAndSizes(call, isTensorFlow(call) ? "multiples" : "repeats");
  x = unsqueeze(x, axisRange(0, std::ssize(counts.known) - x.rank()));
  Ints ones(x.rank() - counts.known.size(), 1);
  counts.known.insert(counts.known.begin(), ones.begin(), ones.end());
  Sizes shape;
  for (auto [size, count] : llvm::zip(x.shape, counts.known)) {
    if (count.isFixed() && count.fixed() < 1)
      refuse("it makes ", count, " copies; make at least one");
    shape.push_back(size * count);
  }
  return node("Tile", {x, concat({constantInts(call.graph(), ones), counts.values}, 0)}, shape);
}

static Tensor moveAxes(Call &call) {
  Tensor x = operand(call);
  Ints sources = call.integers("source"), places = call.integers("destination");
  if (x.axes(sources).size() != x.axes(places).size())
    call.refuseValue("destination");
  Ints permutation(x.rank(), -1), others = axisRange(0, x.rank());
  for (auto [source, place] : llvm::zip(sources, places))
    std::erase(others, permutation[x.axis(place)] = x.axis(source));
  for (auto next = others.begin(); std::int64_t &axis : permutation)
    axis = axis < 0 ? *next++ : axis;
  return transpose(x, permutation);
}

static Tensor swapAxes(const Tensor &x, std::int64_t first, std::int64_t second) {
  Ints permutation = axisRange(0, x.rank());
  std::swap(permutation[x.axis(first)], permutation[x.axis(second)]);
  return transpose(x, permutation);
}

static Tensor flipAxes(Tensor x, const Ints &axes) {
  for (std::int64_t axis : x.axes(axes))
    x = flip(x, axis);
  return x;
}

static Tensor rotate(Call &call) {
  Tensor x = operand(call);
  Ints axes = call.integers("axes", Ints{0, 1});
  if (axes.size() != 2)
    call.refuseValue("axes");
  for (std::int64_t turns = call.integer("k", 1) & 3; turns > 0; --turns)
    x = swapAxes(flip(x, axes[1]), axes[0], axes[1]);
  return x;
}

static Tensor roll(Call &call) {
  Tensor given = operand(call), x = call.has("axis") ? given : reshape(given, 0, {-1});
  Ints axes = call.integers("axis", Ints{0}), shifts = call.integers("shift");
  if (shifts.size() == 1)
    shifts.resize(axes.size(), Ints(shifts).front());
  if (shifts.size() != axes.size())
    call.refuseValue("shift");
  for (auto [axis, shift] : llvm::zip(axes, shifts)) {
    Tensor size = squeeze(sizesOf(x, x.axis(axis), x.axis(axis) + 1), {0});
    if (!x.size(axis).isFixed()) {
      x = takeAlong(x, map("Mod", {positionsAlong(x, axis) - double(shift), size}), axis);
    } else if (std::int64_t cut = -shift % std::max<std::int64_t>(fixedSize(x, axis), 1)) {
      Tensor end = slice(x, axis, cut, {});
      x = concat({end, slice(x, axis, 0, cut)}, axis);
    }
  }
  return call.has("axis") ? x : node("Reshape", {x, sizesOf(given, 0, given.rank())}, given.shape);
}

static Tensor differences(Call &call) {
  Tensor x = operand(call);
  std::int64_t axis = call.integer("axis", -1), order = call.integer("n", 1);
  if (order > kMostAxes)
    call.refuseValue("n");
  for (; order > 0; --order) {
    Tensor later = slice(x, axis, 1, {});
    x = computeAs(x.dtype, {later, slice(x, axis, 0, -1)},
                  [](const Tensors &xs) { return xs[0] - xs[1]; });
  }
  return x;
}

/// NumPy's `hstack`, `vstack` and `dstack`, which first give each part at least `rank` axes.
static Tensor joinAtLeast(Call &call, std::int64_t rank, std::int64_t axis) {
  Tensors parts = promoted(leadingOperands(call));
  for (Tensor &x : parts) {
    x = unsqueeze(x, axisRange(0, std::min<std::int64_t>(rank, 2) - x.rank()));
    x = unsqueeze(x, axisRange(x.rank(), rank));
  }
  return concat(parts, std::min(axis, parts.front().rank() - 1));
}

static Tensor append(Call &call) {
  Tensors both = promoted(twoOperands(call));
  auto [first, axis] = withAxis(call, both[0], {});
  return concat({first, withAxis(call, both[1], {}).first}, axis);
}

/// Notes the sizes in `y`, if it is a short vector of the integers in `parts`.
static Tensor keepingSizes(Call &call, const Tensors &parts, const Tensor &y) {
  if (y.rank() == 1 && !isFloat(y.dtype) && y.dtype != DType::Bool && y.size(0).isFixed() &&
      y.size(0).fixed() <= kMostAxes && llvm::any_of(parts, [&](const Tensor &x) {
        return call.translation.knownSizes.contains(x.stored);
      }))
    call.translation.knownSizes[y.stored] = SizeList::of(call, parts).known;
  return y;
}

static Tensor transposeAxes(Call &call) {
  call.ignore({"conjugate"}); // No tensor is complex.
  Tensor x = operand(call);
  Ints reversed = axisRange(0, x.rank());
  std::ranges::reverse(reversed);
  return transpose(x, call.integers(call.has("axes") ? "axes" : "perm", reversed));
}

static Tensor stack(Call &call) {
  std::int64_t axis = call.integer("axis", 0);
  Tensors given = leadingOperands(call), parts = promoted(given);
  for (Tensor &part : parts)
    part = unsqueeze(part, {axis});
  return keepingSizes(call, given, concat(parts, axis));
}

static Tensors unstack(Call &call) {
  Tensor x = operand(call);
  std::int64_t axis = call.integer("axis", 0);
  std::int64_t count = call.has("num") ? call.count("num") : fixedSize(x, axis);
  if (count < 1 || count > kMostResults)
    refuse("it has ", count, " results, and up to ", kMostResults, " are supported; slice instead");
  Tensors parts;
  for (std::int64_t index : axisRange(0, count))
    parts.push_back(pick(x, axis, index));
  return parts;
}

/// Into a count of equal parts, or at a list of positions. TensorFlow lists their sizes instead.
static Tensors split(Call &call, std::int64_t axis) {
  call.ignore({"num"});
  Tensor x = operand(call);
  std::int64_t size = x.size(axis).isOpen() ? 0 : x.size(axis).fixed();
  bool listsSizes = call.has("num_or_size_splits");
  std::string key = listsSizes ? "num_or_size_splits" : "indices_or_sections";
  Ints cuts = call.integers(key);
  if (!call.find(key)->is_array()) {
    std::int64_t count = call.count(key);
    if (size < count || size % count != 0)
      call.refuseValue(key, "split an axis of a fixed size into equal parts");
    cuts.clear();
    for (std::int64_t cut = size / count; cut < size; cut += size / count)
      cuts.push_back(cut);
  } else if (listsSizes) {
    if (cuts.empty() || std::ranges::count(cuts.begin(), cuts.end() - 1, -1) > 0)
      call.refuseValue(key, "give every size but the last");
    cuts.pop_back();
    std::partial_sum(cuts.begin(), cuts.end(), cuts.begin());
  }
  Tensors parts;
  std::int64_t start = 0;
  for (std::int64_t cut : cuts)
    parts.push_back(slice(x, axis, std::exchange(start, cut), cut));
  parts.push_back(slice(x, axis, start, {}));
  return parts;
}

static Tensor padAll(Call &call) {
  Tensor x = operand(call);
  std::string mode = llvm::StringRef(call.word("mode", "constant")).lower();
  if (!llvm::is_contained({"constant", "reflect", "symmetric"}, mode))
    call.refuseValue("mode");
  std::string key = call.has("paddings") ? "paddings" : "pad_width";
  Ints margins = call.integers(key);
  // One count or one pair serves all axes.
  if (Ints shared = margins; shared.size() == 1 || shared.size() == 2)
    while (std::ssize(margins) < 2 * x.rank())
      llvm::append_range(margins, shared);
  if (margins.empty() || std::ssize(margins) != 2 * x.rank() || std::ranges::min(margins) < 0)
    call.refuseValue(key, "give a pair of counts for each axis");
  Tensor given = call.optionalTensor(1, {"constant_values"});
  if (given && !(given.literal && given.literal->is_number()))
    refuse("it pads with a tensor, which is not supported; pad with a number");
  double value = given ? given.literal->get<double>() : call.number("constant_values", 0);
  if (mode != "symmetric")
    return pad(x, axisRange(0, x.rank()), margins, value, mode);
  for (std::int64_t axis = 0; axis < x.rank(); ++axis)
    x = padSymmetrically(x, axis, margins[2 * axis], margins[2 * axis + 1]);
  return x;
}

static Tensor filledLike(Call &call, double value) {
  Tensor x = operand(call);
  return fullLike(x, value, typeOption(call, x.dtype));
}

static void addRearrangements(LayerTable &layers) {
  auto add = [&](const char *name, const Operation &operation) {
    addOperation(layers, name, operation);
  };
  // No tensor is complex.
  for (const char *name : {"Conj", "Conjugate", "Copy", "Real"})
    add(name, operand);
  add("StopGradient", [](Call &call) { return map("ai.benday.Detach", {operand(call)}); });
  add("ExpandDims", [](Call &call) { return unsqueeze(operand(call), call.integers("axis")); });
  add("Squeeze", squeezeAxes);
  add("Ravel", [](Call &call) { return reshape(operand(call), 0, {-1}); });
  add("Rearrange", rearrange);
  add("Reshape", reshapeAll);
  add("Shape", shapeOf);
  add("Size", [](Call &call) {
    Tensor count = node("Size", {operand(call)}, {});
    count.dtype = DType::Int64;
    return cast(count, typeOption(call, DType::Int32, "out_type"));
  });
  add("Moveaxis", moveAxes);
  add("Swapaxes", [](Call &call) {
    return swapAxes(operand(call), call.integer("axis1"), call.integer("axis2"));
  });
  add("Transpose", transposeAxes);
  add("Flip", [](Call &call) {
    Tensor x = operand(call);
    return flipAxes(x, call.integers("axis", axisRange(0, x.rank())));
  });
  add("Fliplr", [](Call &call) { return flip(operand(call), 1); });
  add("Flipud", [](Call &call) { return flip(operand(call), 0); });
  add("Roll", roll);
  add("Rot90", rotate);
  add("Diff", differences);
}

static void addJoinsAndSplits(LayerTable &layers) {
  addOperation(layers, "Append", append);
  addOperation(layers, "Concatenate", [](Call &call) {
    Tensors parts = leadingOperands(call);
    return keepingSizes(call, parts, concat(promoted(parts), call.integer("axis", 0)));
  });
  addOperation(layers, "Stack", stack);
  addOperation(layers, "Hstack", [](Call &call) { return joinAtLeast(call, 1, 1); });
  addOperation(layers, "Vstack", [](Call &call) { return joinAtLeast(call, 2, 0); });
  addOperation(layers, "Dstack", [](Call &call) { return joinAtLeast(call, 3, 2); });
  addListOperation(layers, "Split",
                   [](Call &call) { return split(call, call.integer("axis", 0)); });
  addListOperation(layers, "Hsplit",
                   [](Call &call) { return split(call, operand(call).rank() > 1); });
  addListOperation(layers, "Vsplit", [](Call &call) { return split(call, 0); });
  addListOperation(layers, "Dsplit", [](Call &call) { return split(call, 2); });
  addListOperation(layers, "Unstack", unstack);
}

static void addFillings(LayerTable &layers) {
  addOperation(layers, "BroadcastTo",
               [](Call &call) { return std::apply(expandTo, operandAndSizes(call, "shape")); });
  addListOperation(layers, "Meshgrid", meshGrid);
  addOperation(layers, "Pad", padAll);
  addOperation(layers, "Repeat", [](Call &call) {
    auto [x, axis] = withAxis(call, operand(call), {});
    return repeatEach(x, call.count("repeats"), axis);
  });
  addOperation(layers, "Tile", tile);
  for (auto [name, value] : {std::pair("Zeros", 0.0), {"Ones", 1.0}}) {
    addOperation(layers, text(name, "Like"),
                 [value](Call &call) { return filledLike(call, value); });
    addOperation(layers, name, [value](Call &call) {
      SizeList sizes = SizeList::of(call, leadingOperands(call));
      return expandTo(scalar(call.graph(), value, typeOption(call, DType::Float32)), sizes);
    });
  }
  addOperation(layers, "Fill", [](Call &call) {
    call.ignore({"index_type"});
    Tensors all = leadingOperands(call);
    if (!call.has("node_def"))
      all.push_back(call.tensor(1, {"value"}));
    return expandTo(all.back(), SizeList::of(call, {all.begin(), all.end() - 1}));
  });
  addOperation(layers, "FullLike", [](Call &call) {
    Tensors both = operands(call, {{"fill_value"}});
    Tensor value = castAll({both[1]}, typeOption(call, both[0].dtype))[0];
    return expandTo(value, {sizesOf(both[0], 0, both[0].rank()), both[0].shape});
  });
}

void addShapingOperations(LayerTable &layers) {
  addFillings(layers);
  addJoinsAndSplits(layers);
  addRearrangements(layers);
}

} // namespace benday::formats::keras
