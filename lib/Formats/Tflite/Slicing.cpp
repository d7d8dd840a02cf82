// Operators that take parts of axes, or add to them.

#include "Call.h"

#include "llvm/ADT/STLExtras.h"

namespace benday::formats::tflite {

namespace {

/// A vector of integers, each of which is known or else computed.
class Positions {
public:
  Positions(Call &call, std::size_t index, std::int64_t count)
      : constants(call.knownInts(index)), all(call.indices(index)) {
    requireRank(all, 1, 1);
    if (all.size(0).isFixed() && all.size(0) != count)
      refuseDamage(text("its input ", index, " has ", all.size(0), " elements, not ", count));
  }

  std::optional<std::int64_t> known(std::int64_t place) const {
    return constants ? std::optional((*constants)[place]) : std::nullopt;
  }
  Tensor operator[](std::int64_t place) const { return pick(all, 0, place); }

private:
  std::optional<Ints> constants;
  Tensor all;
};

} // namespace

/// A gather, so that the size stays a number where data decides the start.
static Tensor runFrom(const Tensor &x, std::int64_t axis, const Tensor &start, std::int64_t size) {
  return take(x, axis,
              start + countUpTo(scalar(*x.graph, static_cast<double>(size), DType::Int64), size));
}

/// A size of -1 takes the rest.
static Tensor sliceBySizes(Call &call) {
  Tensor x = call.input(0);
  Positions begin(call, 1, x.rank()), sizes(call, 2, x.rank());
  for (std::int64_t axis = 0; axis < x.rank(); ++axis) {
    std::optional<std::int64_t> start = begin.known(axis), size = sizes.known(axis);
    Size length = x.size(axis);
    if (start < 0 && start)
      refuseDamage(text("it starts at ", *start));
    if (size && (*size < -1 || (length.isFixed() && start.value_or(0) + *size > length.fixed())))
      refuse("axis ", axis, " of ", toString(x.shape), " has no ", *size,
             " elements from there on; check the shapes of the inputs");
    if (size && length == *size)
      continue;
    if (start && size)
      x = slice(x, axis, start, *size < 0 ? std::nullopt : std::optional(*start + *size));
    else if (size >= 0)
      x = runFrom(x, axis, begin[axis], *size);
    else
      x = sliceBetween(
          x, axis, begin[axis],
          where(compare("Less", sizes[axis], 0), lengthOf(x, axis), begin[axis] + sizes[axis]));
  }
  return x;
}

/// As NumPy's x[a:b:c, ..., None, d]. Each mask has a bit for each term.
static Tensor stridedSlice(Call &call) {
  Tensor x = call.input(0);
  Ints steps = call.ints(3);
  std::int64_t terms = std::ssize(steps);
  Positions begin(call, 1, terms), end(call, 2, terms);
  auto isSet = [&](const char *mask, std::int64_t term) {
    return term < 32 && (call.options.integer(mask) >> term & 1) != 0;
  };
  bool isOffset = call.options.flag("offset");
  std::int64_t axis = 0;
  for (std::int64_t term = 0; term < terms; ++term) {
    std::optional<std::int64_t> start = begin.known(term), stop = end.known(term);
    bool hasStart = !isSet("begin_mask", term), hasStop = !isSet("end_mask", term);
    std::int64_t step = steps[term];
    if (isSet("ellipsis_mask", term)) {
      auto takesAxis = [&](std::int64_t later) { return !isSet("new_axis_mask", later); };
      axis = std::max(axis, x.rank() - llvm::count_if(axisRange(term + 1, terms), takesAxis));
    } else if (isSet("new_axis_mask", term)) {
      x = unsqueeze(x, {axis++});
    } else if (isSet("shrink_mask", term)) {
      start = hasStart ? start : 0;
      x = start ? pick(x, x.axis(axis), *start) : take(x, axis, begin[term]);
    } else if ((start || !hasStart) && (stop || !hasStop) && !(isOffset && hasStop)) {
      x = slice(x, x.axis(axis++), hasStart ? start : std::nullopt, hasStop ? stop : std::nullopt,
                step);
    } else {
      constexpr double kFar = 1LL << 40;
      auto number = [&](double value) { return scalar(call.graph, value, DType::Int64); };
      Tensor first = hasStart ? begin[term] : number(step > 0 ? 0 : -1);
      Tensor last = hasStop ? end[term] : number(step > 0 ? kFar : -kFar);
      // An offset counts from the start, once that counts from the front.
      if (isOffset && hasStop) {
        first = where(compare("Less", first, 0), first + lengthOf(x, axis), first);
        last = where(compare("Less", first + last, 0), -kFar, first + last);
      }
      x = sliceBetween(x, axis++, first, last, step);
    }
  }
  return x;
}

static Tensors splitEvenly(Call &call) {
  Tensor x = call.input(1);
  std::int64_t axis = x.axis(call.integer(0));
  auto count = static_cast<std::int64_t>(call.outputCount());
  call.output();
  Size length = x.size(axis);
  if (length.isFixed() && length.fixed() % count != 0)
    refuse("an axis of ", length, " does not divide into ", count,
           " parts; check the shapes of the inputs");
  Tensor blocks = length.isOpen() ? regroup(x, axis, axis + 1, {count, -1}) : Tensor();
  Tensors parts;
  for (std::int64_t part = 0; part < count; ++part)
    parts.push_back(blocks ? pick(blocks, axis, part)
                           : slice(x, axis, length.fixed() / count * part,
                                   length.fixed() / count * (part + 1)));
  return parts;
}

/// One size may be -1, for the rest. The parts after that one count from the end.
static Tensors splitBySizes(Call &call) {
  Tensor x = call.input(0);
  std::int64_t axis = x.axis(call.integer(2)), total = 0;
  Ints sizes = call.ints(1);
  for (std::int64_t size : sizes)
    total = (Size(total) + std::max<std::int64_t>(size, 0)).fixed();
  auto rests = llvm::count_if(sizes, [](std::int64_t size) { return size < 0; });
  if (Size length = x.size(axis);
      rests > 1 || sizes.size() != call.outputCount() ||
      (length.isFixed() && (rests ? total > length.fixed() : total != length)))
    refuse("an axis of ", length, " does not divide into ", call.outputCount(), " parts of ",
           toString(sizes), "; check the shapes of the inputs");
  Tensors parts;
  std::int64_t taken = 0;
  bool isPastRest = false;
  for (std::int64_t size : sizes) {
    std::int64_t start = isPastRest ? taken - total : taken;
    isPastRest |= size < 0;
    taken += std::max<std::int64_t>(size, 0);
    std::optional<std::int64_t> stop = isPastRest ? taken - total : taken;
    parts.push_back(size == 0 ? slice(x, axis, 0, 0)
                              : slice(x, axis, start, stop == 0 ? std::nullopt : stop));
    if (size >= 0)
      parts.back().shape[axis] = size;
  }
  return parts;
}

static Tensors unpack(Call &call) {
  Tensor x = settled(call.input(0));
  std::int64_t axis = x.axis(call.options.integer("axis"));
  auto count = static_cast<std::int64_t>(call.outputCount());
  x = regroup(x, axis, axis + 1, {count});
  Tensors parts;
  for (std::int64_t index = 0; index < count; ++index)
    parts.push_back(pick(x, axis, index));
  return parts;
}

static Ints constantMargins(Call &call, std::size_t index, std::size_t axes) {
  Ints margins = call.ints(index);
  if (margins.size() != 2 * axes || llvm::any_of(margins, [](auto count) { return count < 0; }))
    refuseDamage(text("it cannot pad ", axes, " axes by ", toString(margins)));
  return margins;
}

/// `value` is a scalar, or absent for a mode that needs none.
static Tensor padAxes(Call &call, const Tensor &x, std::size_t margins, const Ints &axes,
                      const Tensor &value, const std::string &mode = "constant") {
  // ONNX Runtime lacks it for 16 bits.
  if (x.dtype == DType::Int16)
    return cast(
        padAxes(call, atLeast32Bits(x), margins, axes, value ? atLeast32Bits(value) : value, mode),
        x.dtype);
  // It pads the elements as they lie, and leaves a transposition pending.
  Tensor stored{x.graph, x.stored, x.dtype}, pads;
  Ints storedAxes;
  Sizes shape = x.shape;
  for (std::int64_t axis : axes) {
    storedAxes.push_back(x.order.empty() ? axis : x.order[axis]);
    shape[axis] = kOpen;
  }
  if (call.knownInts(margins)) {
    Ints counts = constantMargins(call, margins, axes.size()), all(2 * x.rank());
    for (auto [place, axis, storedAxis] : llvm::enumerate(axes, storedAxes)) {
      all[storedAxis] = counts[2 * place];
      all[x.rank() + storedAxis] = counts[2 * place + 1];
      shape[axis] = x.size(axis) + counts[2 * place] + counts[2 * place + 1];
    }
    pads = constantInts(call.graph, all);
    storedAxes.clear();
  } else {
    pads = regroup(transpose(call.indices(margins), {1, 0}), 0, 2, {-1});
  }
  Tensor listed = storedAxes.empty() ? Tensor() : constantInts(call.graph, storedAxes);
  Tensor y = node("Pad", {stored, pads, value, listed}, shape, {{"mode", mode}});
  y.order = x.order;
  return y;
}

Tensor padWithZeros(Call &call, const Tensor &x, std::size_t margins, const Ints &axes) {
  auto zero = static_cast<double>(call.output().quantization.zeroPoint());
  return padAxes(call, x, margins, axes, scalar(call.graph, zero, x.dtype));
}

static Tensor padWithConstant(Call &call) {
  Tensor x = call.input(0);
  if (!call.has(2))
    return padWithZeros(call, x, 1, axisRange(0, x.rank()));
  Tensor value = call.input(2);
  return padAxes(call, x, 1, axisRange(0, x.rank()), regroup(value, 0, value.rank(), {}));
}

static Tensor mirrorPad(Call &call) {
  Tensor x = call.input(0);
  if (call.options.choice("mode", 2) == 0)
    return padAxes(call, x, 1, axisRange(0, x.rank()), {}, "reflect");
  // ONNX has no mode that repeats the edge in its mirror image.
  Ints margins = constantMargins(call, 1, x.rank());
  for (std::int64_t axis = 0; axis < x.rank(); ++axis) {
    std::int64_t before = margins[2 * axis], after = margins[2 * axis + 1];
    if (x.size(axis).isFixed() && std::max(before, after) > x.size(axis).fixed())
      refuse("it mirrors more than the ", x.size(axis), " elements of axis ", axis,
             "; use a larger input");
    Tensors parts{x};
    if (before > 0)
      parts.insert(parts.begin(), flip(slice(x, axis, 0, before), axis));
    if (after > 0)
      parts.push_back(flip(slice(x, axis, -after, {}), axis));
    x = parts.size() > 1 ? concat(parts, axis) : x;
  }
  return x;
}

/// A start that would put the update outside is moved in.
static Tensor dynamicUpdateSlice(Call &call) {
  Tensor x = call.input(0), update = call.input(1);
  requireRank(update, x.rank(), x.rank());
  Positions starts(call, 2, x.rank());
  Tensor isInside = scalar(call.graph, 1, DType::Bool);
  for (std::int64_t axis = 0; axis < x.rank(); ++axis) {
    if (x.size(axis).isFixed() && x.size(axis) == update.size(axis))
      continue;
    Tensor whole = lengthOf(x, axis), part = lengthOf(update, axis);
    Tensor start = map("Max", {map("Min", {starts[axis], whole - part}), 0});
    Tensor places = countUpTo(whole, x.size(axis)) - start;
    Tensor nearest = map("Max", {map("Min", {places, part - 1}), 0});
    isInside =
        map("And", {isInside, alongAxes(compare("Equal", places, nearest), {axis}, x.rank())});
    if (update.size(axis) != 1)
      update = take(update, axis, nearest);
  }
  return choose(isInside, update, x);
}

void addSlicingOperators(OperatorTable &ops) {
  ops.addMove("SLICE", sliceBySizes);
  ops.addMove("STRIDED_SLICE", stridedSlice);
  ops.addMove("SPLIT", splitEvenly);
  ops.addMove("SPLIT_V", splitBySizes);
  ops.addMove("UNPACK", unpack);
  ops.addMove("PAD", padWithConstant);
  ops.addMove("PADV2", padWithConstant);
  ops.addMove("MIRROR_PAD", mirrorPad);
  ops.addMove("DYNAMIC_UPDATE_SLICE", dynamicUpdateSlice);
}

} // namespace benday::formats::tflite
