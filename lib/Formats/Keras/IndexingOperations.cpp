// The tensor operations that pick elements, or make and use indices.

#include "Composites.h"
#include "Operations.h"

#include "benday/Support/Error.h"

#include "llvm/ADT/STLExtras.h"

#include <nlohmann/json.hpp>

namespace benday::formats::keras {

/// If `x` is a shape, notes which of its sizes the `items` of an index have put into `y`.
static void keepPickedSizes(Call &call, const Tensor &x, const Json &items, const Tensor &y) {
  auto found = call.translation.knownSizes.find(x.stored);
  if (found == call.translation.knownSizes.end() || x.rank() != 1 || items.size() != 1 ||
      y.rank() > 1 || !y.shape.isFixed() || (y.rank() == 0 && !items[0].is_number()))
    return;
  Options range(items[0]);
  if (y.rank() == 1 && range.integer("step", 1) != 1)
    return;
  std::int64_t length = std::ssize(found->second);
  std::int64_t start = y.rank() == 0 ? items[0].get<std::int64_t>() : range.integer("start", 0);
  start = std::clamp<std::int64_t>(start < 0 ? start + length : start, 0, length);
  call.translation.knownSizes[y.stored] = found->second.slice(start, countOf(y.shape).fixed());
}

/// A slice of which the model computes a bound. `bounds` has the start, the step and the stop.
static Tensor sliceAtRunTime(const Tensor &x, std::int64_t axis, const Argument &bounds) {
  GraphWriter &graph = *x.graph;
  Options range(*bounds.literal);
  if (bounds.items.size() != 3 || range.integer("step", 1) < 1)
    refuse(
        "it slices backwards between computed bounds, which is not supported; flip it afterwards");
  auto bound = [&](const Argument &given, const char *key, std::int64_t fallback) {
    return given.tensor ? unsqueeze(cast(given.tensor, DType::Int64), {0})
                        : constantInts(graph, {range.integer(key, fallback)});
  };
  Sizes shape = x.shape;
  shape[x.axis(axis)] = kOpen;
  return node("Slice",
              {x, bound(bounds.items[0], "start", 0), bound(bounds.items[2], "stop", INT64_MAX),
               constantInts(graph, {axis}), constantInts(graph, {range.integer("step", 1)})},
              shape);
}

static Tensor getItem(Call &call) {
  Tensor given = call.tensor(0), x = given;
  call.ignore({"var"});
  const Argument *key = call.argument(1, {"key", "slice_spec"});
  if (key && key->tensor && key->tensor.dtype != DType::Bool)
    return takeAlong(x, key->tensor, 0);
  const Json *literal = key ? key->literal : call.find("key");
  if (!literal)
    refuse("it indexes by a mask, which is not supported; use `where`");
  Json items = literal->is_array() ? *literal : Json::array({*literal});
  auto isEllipsis = [](const Json &item) {
    return item.is_object() && item.value("class_name", "") == "__ellipsis__";
  };
  std::int64_t indexed = std::ranges::count_if(
      items, [&](const Json &item) { return !item.is_null() && !isEllipsis(item); });
  std::int64_t skipped = std::max<std::int64_t>(x.rank() - indexed, 0), axis = 0;
  for (auto [place, item] : llvm::enumerate(items)) {
    const Argument *part =
        key && literal->is_array() && place < key->items.size() ? &key->items[place] : key;
    if (part && part->tensor && part->tensor.rank() == 0 && part->tensor.dtype != DType::Bool) {
      x = takeAlong(x, part->tensor, axis);
    } else if (part && item.is_object() && part->holdsTensor() && !part->tensor) {
      x = sliceAtRunTime(x, axis++, *part);
    } else if (item.is_null()) {
      x = unsqueeze(x, {axis++});
    } else if (isEllipsis(item)) {
      axis += skipped;
    } else if (item.is_number_integer()) {
      x = pick(x, axis, item);
    } else if (item.is_object() && item.value("class_name", "__slice__") == "__slice__") {
      Options range(item.contains("config") ? item["config"] : item);
      auto bound = [&](const char *name) {
        return range.has(name) ? std::optional(range.integer(name)) : std::nullopt;
      };
      x = slice(x, axis++, bound("start"), bound("stop"), range.integer("step", 1));
    } else {
      refuse("it indexes by a tensor or list, which is not supported; use slices and integers");
    }
  }
  keepPickedSizes(call, given, items, x);
  return x;
}

/// A size of -1 reaches to the end.
static Tensor sliceBlock(Call &call) {
  Tensor x = operand(call);
  const Argument *given = call.argument(1, {"start_indices"});
  if (given && given->holdsTensor())
    refuse("its start is computed, which is not supported; give it as a constant");
  Ints starts = given ? Options(Json{{"start_indices", *given->literal}}).integers("start_indices")
                      : call.integers("begin");
  Ints sizes = call.integers(isTensorFlow(call) ? "size" : "shape");
  if (std::ssize(starts) != x.rank() || std::ssize(sizes) != x.rank())
    refuse("it needs a start and a size for each of ", x.rank(), " axes; save the model again");
  for (auto [axis, start, size] : llvm::zip(axisRange(0, x.rank()), starts, sizes))
    x = slice(x, axis, start, size < 0 ? std::nullopt : std::optional(start + size));
  return x;
}

/// A computed start that would put the update outside is moved in.
static Tensor updateBlock(Call &call) {
  Tensor x = operand(call);
  SizeList starts = SizeList::of(call, call.tensors(1, {"start_indices"}));
  Tensor update = call.tensor(2, {"updates"});
  if (std::ssize(starts.known) != x.rank() || update.rank() != x.rank())
    refuse("it needs a start and a size for each of ", x.rank(), " axes; save the model again");
  return computeAs(x.dtype, {x, update}, [&](Tensors xs) {
    Tensor isInside = scalar(call.graph(), 1, DType::Bool);
    for (std::int64_t axis = 0; axis < x.rank(); ++axis) {
      Size first = starts.known[axis], room = x.size(axis) - update.size(axis);
      std::int64_t least = first.isFixed() ? first.fixed() : 0;
      if (least < 0 || (room.isFixed() && least > room.fixed()))
        refuse("its update of ", toString(update.shape), " at ", toString(starts.known),
               " lies outside the shape ", toString(x.shape), "; start it within the input");
      if (room.isFixed() && room.fixed() == 0)
        continue;
      Tensor length = sizesOf(update, axis, axis + 1), latest = sizesOf(x, axis, axis + 1) - length;
      Tensor start = map("Max", {map("Min", {pick(starts.values, 0, axis), latest}), 0});
      Tensor places = positionsAlong(x, axis) - start;
      Tensor nearest = map("Max", {map("Min", {places, length - 1}), 0});
      isInside =
          map("And", {isInside, alongAxes(compare("Equal", places, nearest), {axis}, x.rank())});
      xs[1] = takeAlong(xs[1], nearest, axis);
    }
    return where(isInside, xs[1], xs[0]);
  });
}

static Tensor take(Call &call) {
  call.ignore({"validate_indices"});
  if (call.integer("batch_dims", 0) != 0)
    call.refuseValue("batch_dims");
  Tensors both = operands(call, {{"indices"}});
  auto [x, axis] = withAxis(call, both[0], 0);
  return takeAlong(x, both[1], axis);
}

/// Along the other axes, the operand and the indices are broadcast against each other.
static Tensor takeAlongAxis(Call &call) {
  Tensors both = operands(call, {{"indices"}});
  auto [x, axis] = withAxis(call, both[0], {});
  requireRank(both[1], x.rank(), x.rank());
  auto spread = [&, axis](const Tensor &own, const Tensor &other) {
    Tensor across = slice(other, axis, 0, 1);
    return node("Expand", {own, sizesOf(across, 0, own.rank())},
                jointShape(own.shape, across.shape));
  };
  Tensor indices = spread(cast(both[1], DType::Int64), x);
  return node("GatherElements", {spread(x, both[1]), indices}, indices.shape, {{"axis", axis}});
}

static Tensor oneHot(Call &call) {
  if (call.flag("sparse", false))
    call.refuseValue("sparse");
  Tensor marks =
      markIndices(operand(call), call.count(isTensorFlow(call) ? "depth" : "num_classes"));
  marks = moveAxis(marks, -1, call.integer("axis", -1));
  if (!call.has("on_value") && !call.has("off_value"))
    return cast(marks, typeOption(call, DType::Float32));
  auto value = [&](const char *key, int fallback) {
    return call.has(key) ? constantFromJson(call.graph(), *call.find(key))
                         : scalar(call.graph(), fallback, DType::Int32);
  };
  Tensors choices{value("on_value", 1), value("off_value", 0)};
  return computeAs(typeOption(call, jointType(choices)), choices,
                   [&](const Tensors &xs) { return where(marks, xs[0], xs[1]); });
}

static Tensor triangle(const Tensor &x, std::int64_t offset, bool isUpper) {
  requireRank(x, 2, x.rank());
  return node("Trilu", {x, scalar(*x.graph, double(offset), DType::Int64)}, x.shape,
              {{"upper", std::int64_t(isUpper)}});
}

/// A count that is negative keeps that whole side.
static Tensor bandPart(Call &call) {
  Tensor x = operand(call);
  for (auto [key, isUpper] : {std::pair("num_lower", true), {"num_upper", false}})
    if (std::int64_t count = call.integer(key); count >= 0)
      x = triangle(x, isUpper ? -count : count, isUpper);
  return x;
}

static Tensor scatterInto(Call &call, const Tensor &target, const Tensor &indices,
                          const Tensor &updates, const std::string &reduction) {
  if (!llvm::is_contained({"none", "add", "mul", "max", "min"}, reduction))
    call.refuseValue("reduction");
  return computeAs(target.dtype, {target, updates}, [&](const Tensors &xs) {
    return node("ScatterND", {xs[0], cast(indices, DType::Int64), xs[1]}, target.shape,
                {{"reduction", reduction}});
  });
}

/// An index outside the segments is dropped, by way of a further segment.
static Tensor segmentSum(Call &call) {
  call.ignore({"sorted"});
  Tensors both = operands(call, {{"segment_ids"}});
  const Tensor &x = both[0];
  requireRank(both[1], 1, 1);
  std::int64_t count = call.count("num_segments");
  Tensor ids = cast(both[1], DType::Int64);
  ids = where(compare("Less", ids, 0), double(count), map("Min", {ids, double(count)}));
  Tensor zeros = repeatEach(fullLike(slice(x, 0, 0, 1), 0, x.dtype), count + 1, 0);
  zeros.shape[0] = count + 1;
  return slice(scatterInto(call, zeros, unsqueeze(ids, {1}), x, "add"), 0, 0, count);
}

/// As a last axis.
static Tensor diagonal(Call &call) {
  Tensor x = operand(call);
  std::int64_t first = x.axis(call.integer("axis1", 0)), second = x.axis(call.integer("axis2", 1));
  std::int64_t rows = fixedSize(x, first), columns = fixedSize(x, second),
               offset = call.integer("offset", 0);
  if (first == second || offset <= -rows || offset >= columns)
    call.refuseValue(first == second ? "axis2" : "offset");
  Tensor flat =
      reshape(moveAxis(moveAxis(x, first, -1), second - (second > first), -1), x.rank() - 2, {-1});
  std::int64_t start = offset < 0 ? -offset * columns : offset;
  std::int64_t count =
      offset < 0 ? std::min(rows + offset, columns) : std::min(rows, columns - offset);
  return slice(flat, -1, start, start + (count - 1) * (columns + 1) + 1, columns + 1);
}

/// TensorFlow's. With one operand, that is the limit.
static Tensor countingRange(Call &call) {
  Tensors given = leadingOperands(call);
  if (!call.has("node_def"))
    given = {given[0], call.optionalTensor(1, {"limit"}), call.optionalTensor(2, {"delta"})};
  given.resize(3);
  const Tensor &first = given[0], &limit = given[1], &step = given[2];
  auto number = [&](int value) { return scalar(call.graph(), value, DType::Int32); };
  Tensors all{limit ? first : number(0), limit ? limit : first, step ? step : number(1)};
  Sizes length{kOpen};
  auto is = [](const Tensor &x, int value) { return x.literal && *x.literal == value; };
  if (!isFloat(jointType(all)) && (!limit || is(first, 0)) && (!step || is(step, 1)))
    length = SizeList::of(call, {all[1]}).known;
  if (length.size() != 1 || (length[0].isFixed() && length[0].fixed() < 0))
    refuse("its limit is ", toString(length), ", which is no count; save the model again");
  return node("Range", castAll(all, typeOption(call, jointType(all))), length);
}

/// Counts the elements that come before each value. NaN comes after all.
static Tensor searchSorted(Call &call) {
  std::string side = call.word("side", "left");
  if (side != "left" && side != "right")
    call.refuseValue("side");
  Tensors both = operands(call, {{"values"}});
  both = workingCopies(both, jointType(both));
  requireRank(both[0], 1, 1);
  Tensor isLater =
      compare(side == "left" ? "LessOrEqual" : "Less", unsqueeze(both[1], {-1}), both[0]);
  return reduce("ReduceSum", cast(map("Not", {isLater}), DType::Int32), {-1}, false);
}

static Tensor asIndices(Tensor places) {
  places.dtype = DType::Int64;
  return cast(places, DType::Int32);
}

/// One vector for each axis.
static Tensors placesOfNonzero(Call &call) {
  Tensor x = operand(call);
  requireRank(x, 1, kMostAxes);
  Tensor places = asIndices(node("NonZero", {cast(x, DType::Bool)}, {x.rank(), kOpen}));
  Tensors vectors;
  for (std::int64_t axis : axisRange(0, x.rank()))
    vectors.push_back(pick(places, 0, axis));
  return vectors;
}

static Tensors uniqueValues(Call &call) {
  if (!call.flag("sorted", true))
    call.refuseValue("sorted", "sort them, since Keras's backends differ in the order");
  Tensor given = operand(call);
  auto [x, axis] = withAxis(call, given, {});
  Sizes shape = x.shape;
  shape[axis] = kOpen;
  // ONNX Runtime has it for few types.
  Tensors found = nodes("Unique", {cast(x, isFloat(x.dtype) ? widened(x.dtype) : DType::Int64)},
                        {shape, {kOpen}, {x.size(axis)}, {kOpen}}, {{"axis", axis}});
  Tensors results{cast(found[0], x.dtype)};
  if (call.flag("return_index", false))
    results.push_back(asIndices(found[1]));
  if (call.flag("return_inverse", false)) {
    Tensor inverse = asIndices(found[2]);
    results.push_back(call.has("axis") ? inverse
                                       : node("Reshape", {inverse, sizesOf(given, 0, given.rank())},
                                              given.shape));
  }
  if (call.flag("return_counts", false))
    results.push_back(asIndices(found[3]));
  return results;
}

void addIndexingOperations(LayerTable &layers) {
  addOperation(layers, "BandPart", bandPart);
  addOperation(layers, "Diagonal", diagonal);
  addOperation(layers, "Trace", [](Call &call) {
    Tensor x = diagonal(call);
    return reduce("ReduceSum", cast(x, totalType(call, x.dtype)), {-1}, false);
  });
  addOperation(layers, "Scatter", [](Call &call) {
    Tensors both = operands(call, {{"values"}});
    Ints shape = call.integers("shape");
    if (shape.empty() || std::ranges::min(shape) < 1)
      call.refuseValue("shape");
    Tensor zeros =
        node("Expand", {scalar(call.graph(), 0, both[1].dtype), constantInts(call.graph(), shape)},
             shape);
    return scatterInto(call, zeros, both[0], both[1], "add");
  });
  addOperation(layers, "ScatterUpdate", [](Call &call) {
    Tensors all = operands(call, {{"indices"}, {"updates"}});
    return scatterInto(call, all[0], all[1], all[2], call.word("reduction", "none"));
  });
  addOperation(layers, "SegmentSum", segmentSum);
  addOperation(layers, "Digitize", [](Call &call) {
    Tensors both = operands(call, {{"bins"}});
    both = workingCopies(both, jointType(both));
    return binIndices(both[0], both[1]);
  });
  addOperation(layers, "GetItem", getItem);
  addOperation(layers, "MultiHot", [](Call &call) {
    Tensor marks = oneHot(call);
    return computeAs(marks.dtype, {marks}, [](const Tensors &xs) {
      return reduce("ReduceMax", xs[0], {xs[0].rank() > 2}, false);
    });
  });
  addListOperation(layers, "Nonzero", placesOfNonzero);
  addOperation(layers, "OneHot", oneHot);
  addOperation(layers, "Range", countingRange);
  addOperation(layers, "SearchSorted", searchSorted);
  addOperation(layers, "Slice", sliceBlock);
  addOperation(layers, "SliceUpdate", updateBlock);
  addOperation(layers, "Take", take);
  addOperation(layers, "TakeAlongAxis", takeAlongAxis);
  addOperation(layers, "Tril", [](Call &call) {
    return triangle(operand(call), call.integer("k", 0), /*isUpper=*/false);
  });
  addOperation(layers, "Triu", [](Call &call) {
    return triangle(operand(call), call.integer("k", 0), /*isUpper=*/true);
  });
  addListOperation(layers, "Unique", uniqueValues);
}

} // namespace benday::formats::keras
