#include "benday/Dialect/Shapes.h"

#include "benday/Support/Error.h"

namespace benday {

int64_t normalizeAxis(int64_t axis, int64_t rank) {
  if (axis < -rank || axis >= rank)
    refuse("axis ", axis, " is out of range for a tensor of rank ", rank);
  return axis < 0 ? axis + rank : axis;
}

Ints normalizeAxes(IntsRef axes, int64_t rank) {
  Ints result = llvm::map_to_vector(axes, [&](int64_t axis) { return normalizeAxis(axis, rank); });
  llvm::sort(result);
  if (std::ranges::adjacent_find(result) != result.end())
    refuse("the axes ", toString(axes), " name one axis twice");
  return result;
}

Ints axisRange(int64_t first, int64_t end) {
  return llvm::to_vector(llvm::seq(first, std::max(first, end)));
}

Ints join(ArrayRef<IntsRef> parts) {
  Ints all;
  for (IntsRef part : parts)
    llvm::append_range(all, part);
  return all;
}

Size product(const Sizes &sizes) {
  // This refuses a negative number, and a count that overflows.
  Size count =
      elementCount(Sizes(llvm::filter_to_vector(sizes, std::mem_fn(&Size::isFixed))).fixed());
  for (const Size &size : sizes)
    if (!size.isFixed())
      count *= size;
  return count;
}

const Size &simplerOf(const Size &a, const Size &b) {
  auto weigh = [](const Size &size) {
    return std::tuple(size.hasSymbolFrom(Symbol::Source::Data), size.terms().size(),
                      formulaOf(size, [](const Symbol &) { return "n"; }).size(), formulaOf(size));
  };
  return a == b || weigh(a) <= weigh(b) ? a : b;
}

/// Refuses two shapes. Where only run-time sizes keep them apart, fixed ones may still fit.
[[noreturn]] static void refuseShapes(const Sizes &a, const Sizes &b, const char *problem) {
  std::string message = text("the shapes ", toString(a), " and ", toString(b), " ", problem);
  if (!a.isFixed() || !b.isFixed())
    refuseFor(Need::FixedSizes, message + " for every run-time size; give that axis a fixed size");
  refuse(message, "; check the shapes of the inputs");
}

static void requireLength(const Sizes &values, size_t length, const char *what) {
  if (values.size() != length)
    refuse("the ", what, " ", toString(values), " should have ", length, " entries");
}

static void requireAtLeast(const Sizes &values, int64_t least, size_t length, const char *what) {
  // The upper limit keeps the arithmetic on sizes far from overflow.
  constexpr int64_t most = std::numeric_limits<int32_t>::max();
  requireLength(values, length, what);
  if (llvm::any_of(values,
                   [&](const Size &value) { return value.most() < least || value.least() > most; }))
    refuse("the ", what, " ", toString(values), " must lie between ", least, " and ", most);
}

Sizes jointShape(const Sizes &a, const Sizes &b) {
  Sizes result = a.size() < b.size() ? b : a;
  for (auto [joint, size] :
       llvm::zip(llvm::reverse(result), llvm::reverse(a.size() < b.size() ? a : b))) {
    if (joint == 1)
      joint = size;
    else if (size != 1 && size != joint && size.isFixed() && joint.isFixed())
      refuseShapes(a, b, "do not broadcast");
    else if (size != 1)
      joint = simplerOf(joint, size);
  }
  return result;
}

void checkBitcast(DType from, DType to) {
  if (infoOf(from).bits != infoOf(to).bits)
    refuse(infoOf(from).name, " and ", infoOf(to).name, " are not equally wide; use a Cast");
}

void checkReshape(const Sizes &from, const Sizes &to) {
  if (product(from) != product(to))
    refuseShapes(from, to, "do not hold the same elements");
}

void checkBroadcast(const Sizes &from, const Sizes &to) {
  product(to);
  auto fits = [](const Size &size, const Size &joint) { return size == 1 || size == joint; };
  if (jointShape(from, to).size() != to.size() ||
      !std::ranges::equal(from, to.take_back(from.size()), fits))
    refuseShapes(from, to, "do not broadcast to the second");
}

void checkSlice(const Sizes &from, const Sizes &starts, IntsRef steps, const Sizes &to) {
  requireLength(starts, from.size(), "starts");
  requireLength(steps, from.size(), "steps");
  requireLength(to, from.size(), "sizes");
  product(to);
  for (auto [whole, start, step, size] : llvm::zip(from, starts, steps, to)) {
    if (step == 0)
      refuse("a slice cannot have a step of 0");
    if (size == 0 || !Sizes{whole, start, size}.isFixed())
      continue;
    int64_t first = start.fixed(), last = 0;
    if (llvm::MulOverflow(size.fixed() - 1, step, last) || llvm::AddOverflow(first, last, last))
      refuse(size, " elements in steps of ", step, " do not lie within any axis");
    if (std::max(first, last) >= whole.fixed() || std::min(first, last) < 0)
      refuse("elements ", start, " to ", last, " do not lie within an axis of size ", whole);
  }
}

void checkGather(const Sizes &data, const Sizes &indices, int64_t axis) {
  if (data.size() != indices.size())
    refuseShapes(data, indices, "differ in rank");
  axis = normalizeAxis(axis, std::ssize(data));
  checkBroadcast(dropAxes(data, axis), dropAxes(indices, axis));
  if (data[axis] == 0 && product(indices).least() > 0)
    refuse("an axis of size 0 has no element to index");
}

Sizes transposeShape(const Sizes &input, IntsRef perm) {
  if (perm.size() != input.size() ||
      !std::ranges::is_permutation(perm, axisRange(0, std::ssize(input))))
    refuse("the permutation ", toString(perm), " does not list each of ", input.size(),
           " axes once");
  return permute(input, perm);
}

Sizes subsampleShape(const Sizes &input, IntsRef strides) {
  requireAtLeast(strides, 1, input.size(), "strides");
  Sizes result = input;
  for (auto [size, stride] : llvm::zip(result, strides))
    if (stride != 1)
      size = ceilDiv(size, stride);
  return result;
}

static Sizes placesAndSizes(const Sizes &input, IntsRef sizes, IntsRef strides, IntsRef dilations,
                            bool mayFindNoPlace) {
  if (sizes.size() > input.size())
    refuse("a window of ", toString(sizes), " has more axes than its input ", toString(input));
  requireAtLeast(sizes, 1, sizes.size(), "window sizes");
  requireAtLeast(strides, 1, sizes.size(), "strides");
  requireAtLeast(dilations, 1, sizes.size(), "dilations");
  Sizes result = input.drop_back(sizes.size());
  for (auto [whole, size, stride, dilation] :
       llvm::zip(input.take_back(sizes.size()), sizes, strides, dilations)) {
    int64_t reach = (size - 1) * dilation + 1;
    if ((size != 1 || stride != 1) && (whole + (mayFindNoPlace ? stride : 0)).most() < reach)
      refuse("a window that spans ", reach, " elements does not fit the padded input ",
             toString(input), "; give a larger input");
    result.push_back(floorDiv(whole + stride - reach, stride));
  }
  return join({result, sizes});
}

Sizes windowShape(const Sizes &input, IntsRef sizes, IntsRef strides, IntsRef dilations) {
  return placesAndSizes(input, sizes, strides, dilations, /*mayFindNoPlace=*/false);
}

Sizes padShape(const Sizes &input, const Sizes &low, const Sizes &high, IntsRef between) {
  for (const Sizes &pads : {low, high, Sizes(between)})
    requireAtLeast(pads, 0, input.size(), "pads");
  Sizes result = input;
  for (auto [size, before, after, gap] : llvm::zip(result, low, high, between))
    size += larger(size - 1, 0) * gap + before + after;
  product(result);
  return result;
}

Sizes concatShape(ArrayRef<Sizes> inputs, int64_t axis) {
  if (inputs.empty())
    refuse("there is nothing to concatenate");
  Sizes result = inputs.front();
  axis = normalizeAxis(axis, std::ssize(result));
  for (const Sizes &input : inputs.drop_front()) {
    if (input.size() != result.size() || dropAxes(input, axis) != dropAxes(result, axis))
      refuseShapes(inputs.front(), input, "do not agree on the axes that are not joined");
    result[axis] += input[axis];
  }
  return result;
}

Sizes matMulShape(const Sizes &lhs, const Sizes &rhs) {
  if (lhs.size() < 2 || lhs.size() != rhs.size() || lhs.drop_back(2) != rhs.drop_back(2) ||
      lhs.back() != rhs[rhs.size() - 2])
    refuseShapes(lhs, rhs, "do not form a matrix product");
  return join({lhs.drop_back(), rhs.back()});
}

ConvGeometry ConvGeometry::of(ConvOp op) {
  return {Ints(op.getStrides()), Ints(op.getDilations()), Ints(op.getLow()), Ints(op.getHigh()),
          static_cast<int64_t>(op.getGroups())};
}

Sizes convShape(const Sizes &input, const Sizes &weights, const ConvGeometry &geometry) {
  int64_t groups = geometry.groups;
  if (input.size() < 3 || input.size() != weights.size() || groups < 1 ||
      exactQuotient(input[1], groups) != weights[1] || !exactQuotient(weights[0], groups))
    refuseShapes(input, weights,
                 text("do not form a convolution in ", groups, " group(s)").c_str());
  Shape sizes = weights.drop_front(2).fixed("a convolution's window");
  Sizes padded = padShape(input.drop_front(2), geometry.low, geometry.high, Ints(sizes.size(), 0));
  Sizes places = placesAndSizes(padded, sizes, geometry.strides, geometry.dilations,
                                /*mayFindNoPlace=*/true);
  return join({input[0], weights[0], places.drop_back(sizes.size())});
}

} // namespace benday
