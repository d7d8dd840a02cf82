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

Ints permute(IntsRef values, IntsRef perm) {
  return llvm::map_to_vector(perm, [&](int64_t axis) { return values[axis]; });
}

Ints dropAxes(IntsRef values, IntsRef axes) {
  Ints result;
  for (auto [axis, value] : llvm::enumerate(values))
    if (!llvm::is_contained(axes, static_cast<int64_t>(axis)))
      result.push_back(value);
  return result;
}

Ints setAxes(IntsRef values, IntsRef axes, int64_t value) {
  Ints result(values);
  for (int64_t axis : axes)
    result[axis] = value;
  return result;
}

void requireFixed(int64_t size, llvm::StringRef what) {
  if (size == kExtent)
    throw NeedsFixedExtent(
        text(what.str(), " needs a size that is left to run time; give that axis a fixed size"));
}

int64_t product(IntsRef sizes) {
  if (!llvm::is_contained(sizes, kExtent))
    return elementCount(sizes);
  if (llvm::count(sizes, 1) + 1 != std::ssize(sizes))
    requireFixed(kExtent, "merging the axes " + toString(sizes));
  return kExtent;
}

/// Refuses two shapes. Where only the extent keeps them apart, a fixed one may still fit.
[[noreturn]] static void refuseShapes(IntsRef a, IntsRef b, const char *problem) {
  std::string message = text("the shapes ", toString(a), " and ", toString(b), " ", problem);
  if (llvm::is_contained(a, kExtent) || llvm::is_contained(b, kExtent))
    throw NeedsFixedExtent(message + " for every run-time size; give that axis a fixed size");
  refuse(message, "; check the shapes of the inputs");
}

static void requireLength(IntsRef values, size_t length, const char *what) {
  if (values.size() != length)
    refuse("the ", what, " ", toString(values), " should have ", length, " entries");
}

static void requireAtLeast(IntsRef values, int64_t least, size_t length, const char *what) {
  // The upper limit keeps the arithmetic on sizes far from overflow.
  constexpr int64_t most = std::numeric_limits<int32_t>::max();
  requireLength(values, length, what);
  if (llvm::any_of(values, [&](int64_t value) { return value < least || value > most; }))
    refuse("the ", what, " ", toString(values), " must lie between ", least, " and ", most);
}

Ints jointShape(IntsRef a, IntsRef b) {
  Ints result(a.size() < b.size() ? b : a);
  for (auto [joint, size] :
       llvm::zip(llvm::reverse(result), llvm::reverse(a.size() < b.size() ? a : b))) {
    if (joint == 1)
      joint = size;
    else if (size != 1 && size != joint)
      refuseShapes(a, b, "do not broadcast");
  }
  return result;
}

/// The element count of each run of fixed axes, where the `?` axes divide the runs.
static Ints fixedRuns(IntsRef shape) {
  Ints runs;
  for (;;) {
    IntsRef run = shape.take_until([](int64_t size) { return size == kExtent; });
    runs.push_back(elementCount(run));
    if (run.size() == shape.size())
      return runs;
    shape = shape.drop_front(run.size() + 1);
  }
}

void checkBitcast(DType from, DType to) {
  if (infoOf(from).bits != infoOf(to).bits)
    refuse(infoOf(from).name, " and ", infoOf(to).name, " are not equally wide; use a Cast");
}

void checkReshape(IntsRef from, IntsRef to) {
  if (fixedRuns(from) != fixedRuns(to))
    refuseShapes(from, to, "do not hold the same elements");
}

void checkBroadcast(IntsRef from, IntsRef to) {
  fixedRuns(to);
  if (IntsRef(jointShape(from, to)) != to)
    refuseShapes(from, to, "do not broadcast to the second");
}

void checkSlice(IntsRef from, IntsRef starts, IntsRef steps, IntsRef to) {
  requireLength(starts, from.size(), "starts");
  requireLength(steps, from.size(), "steps");
  requireLength(to, from.size(), "sizes");
  fixedRuns(to);
  for (auto [whole, start, step, size] : llvm::zip(from, starts, steps, to)) {
    if (step == 0)
      refuse("a slice cannot have a step of 0");
    if (size == 0)
      continue;
    if (size == kExtent) {
      if (whole != kExtent || !((start == 0 && step == 1) || (start == -1 && step == -1)))
        requireFixed(size, "slicing part of an axis");
      continue;
    }
    int64_t last = 0;
    if (llvm::MulOverflow(size - 1, step, last) || llvm::AddOverflow(start, last, last))
      refuse(size, " elements in steps of ", step, " do not lie within any axis");
    if (whole == kExtent && (start < 0) != (last < 0))
      requireFixed(whole, "slicing past the end of an axis");
    if (whole != kExtent && (std::min(start, last) < 0 || std::max(start, last) >= whole))
      refuse("elements ", start, " to ", last, " do not lie within an axis of size ", whole);
  }
}

void checkGather(IntsRef data, IntsRef indices, int64_t axis) {
  if (data.size() != indices.size())
    refuseShapes(data, indices, "differ in rank");
  axis = normalizeAxis(axis, std::ssize(data));
  checkBroadcast(dropAxes(data, axis), dropAxes(indices, axis));
  // The extent may be 0, and then nothing must be read.
  if (!llvm::is_contained(indices, kExtent))
    requireFixed(data[axis], "indexing an axis");
  if (data[axis] == 0 && !llvm::is_contained(indices, 0))
    refuse("an axis of size 0 has no element to index");
}

Ints transposeShape(IntsRef input, IntsRef perm) {
  if (perm.size() != input.size() ||
      !std::ranges::is_permutation(perm, axisRange(0, std::ssize(input))))
    refuse("the permutation ", toString(perm), " does not list each of ", input.size(),
           " axes once");
  return permute(input, perm);
}

Ints subsampleShape(IntsRef input, IntsRef strides) {
  requireAtLeast(strides, 1, input.size(), "strides");
  Ints result(input);
  for (auto [size, stride] : llvm::zip(result, strides)) {
    if (stride == 1)
      continue;
    requireFixed(size, "subsampling an axis");
    size = llvm::divideCeilSigned(size, stride);
  }
  return result;
}

static Ints placesAndSizes(IntsRef input, IntsRef sizes, IntsRef strides, IntsRef dilations,
                           bool mayFindNoPlace) {
  if (sizes.size() > input.size())
    refuse("a window of ", toString(sizes), " has more axes than its input ", toString(input));
  requireAtLeast(sizes, 1, sizes.size(), "window sizes");
  requireAtLeast(strides, 1, sizes.size(), "strides");
  requireAtLeast(dilations, 1, sizes.size(), "dilations");
  Ints result(input.drop_back(sizes.size()));
  for (auto [whole, size, stride, dilation] :
       llvm::zip(input.take_back(sizes.size()), sizes, strides, dilations)) {
    if (size == 1 && stride == 1) {
      result.push_back(whole);
      continue;
    }
    requireFixed(whole, "sliding a window along an axis");
    int64_t reach = (size - 1) * dilation + 1;
    if (reach > whole + (mayFindNoPlace ? stride : 0))
      refuse("a window that spans ", reach, " elements does not fit the padded input ",
             toString(input), "; give a larger input");
    result.push_back((whole + stride - reach) / stride);
  }
  llvm::append_range(result, sizes);
  return result;
}

Ints windowShape(IntsRef input, IntsRef sizes, IntsRef strides, IntsRef dilations) {
  return placesAndSizes(input, sizes, strides, dilations, /*mayFindNoPlace=*/false);
}

Ints padShape(IntsRef input, IntsRef low, IntsRef high, IntsRef between) {
  for (IntsRef pads : {low, high, between})
    requireAtLeast(pads, 0, input.size(), "pads");
  Ints result(input);
  for (auto [size, before, after, gap] : llvm::zip(result, low, high, between)) {
    if (before == 0 && after == 0 && gap == 0)
      continue;
    requireFixed(size, "padding an axis");
    size += before + after + elementCount(Ints{std::max<int64_t>(size - 1, 0), gap});
  }
  fixedRuns(result);
  return result;
}

Ints concatShape(ArrayRef<IntsRef> inputs, int64_t axis) {
  if (inputs.empty())
    refuse("there is nothing to concatenate");
  Ints result(inputs.front());
  axis = normalizeAxis(axis, std::ssize(result));
  for (IntsRef input : inputs.drop_front()) {
    if (input.size() != result.size() || dropAxes(input, axis) != dropAxes(result, axis))
      refuseShapes(inputs.front(), input, "do not agree on the axes that are not joined");
    requireFixed(std::min(result[axis], input[axis]), "concatenating along an axis");
    result[axis] += input[axis];
  }
  return result;
}

Ints matMulShape(IntsRef lhs, IntsRef rhs) {
  if (lhs.size() < 2 || lhs.size() != rhs.size() || lhs.drop_back(2) != rhs.drop_back(2) ||
      lhs.back() != rhs[rhs.size() - 2])
    refuseShapes(lhs, rhs, "do not form a matrix product");
  Ints result(lhs);
  result.back() = rhs.back();
  return result;
}

ConvGeometry ConvGeometry::of(ConvOp op) {
  return {Ints(op.getStrides()), Ints(op.getDilations()), Ints(op.getLow()), Ints(op.getHigh()),
          static_cast<int64_t>(op.getGroups())};
}

Ints convShape(IntsRef input, IntsRef weights, const ConvGeometry &geometry) {
  int64_t groups = geometry.groups;
  if (input.size() < 3 || input.size() != weights.size() || groups < 1 || input[1] % groups != 0 ||
      input[1] / groups != weights[1] || weights[0] % groups != 0)
    refuseShapes(input, weights,
                 text("do not form a convolution in ", groups, " group(s)").c_str());
  Ints sizes(weights.drop_front(2)), low = geometry.low, high = geometry.high;
  // Padding that keeps the run-time extent as it is counts as a window of one element.
  for (auto [whole, size, dilation, before, after] :
       llvm::zip(input.drop_front(2), sizes, geometry.dilations, low, high))
    if (whole == kExtent && llvm::count(input, kExtent) == 1 && std::min(before, after) >= 0 &&
        before + after == (size - 1) * dilation)
      std::tie(size, before, after) = std::tuple(1, 0, 0);
  Ints padded = padShape(input.drop_front(2), low, high, Ints(sizes.size(), 0));
  Ints result{input[0], weights[0]};
  llvm::append_range(result, placesAndSizes(padded, sizes, geometry.strides, geometry.dilations,
                                            /*mayFindNoPlace=*/true));
  result.pop_back_n(sizes.size());
  return result;
}

} // namespace benday
