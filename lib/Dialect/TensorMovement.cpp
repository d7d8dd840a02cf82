// The data movement of Tensor.h.

#include "Create.h"

#include "benday/Support/Error.h"

namespace benday {

using namespace dialect;

Tensor reshape(Tensor x, const Sizes &shape) {
  if (Size count = product(x.shape()), wanted = product(shape); !(count - wanted).isFixed())
    x = conform(reshape(x, count), wanted);
  checkReshape(x.shape(), shape);
  if (auto earlier = x.value().getDefiningOp<ReshapeOp>())
    x = {x.builder(), earlier.getInput()};
  return x.shape() == shape ? x : createLike<ReshapeOp>(x, shape, x.value());
}

Tensor transpose(Tensor x, IntsRef perm) {
  Sizes shape = transposeShape(x.shape(), perm);
  if (auto earlier = x.value().getDefiningOp<TransposeOp>())
    return transpose({x.builder(), earlier.getInput()}, permute(earlier.getPerm(), perm));
  return llvm::is_sorted(perm) ? x : createLike<TransposeOp>(x, shape, x.value(), perm);
}

Tensor moveAxis(Tensor x, int64_t from, int64_t to) {
  from = normalizeAxis(from, x.rank());
  Ints perm = dropAxes(axisRange(0, x.rank()), from);
  perm.insert(perm.begin() + normalizeAxis(to, x.rank()), from);
  return transpose(x, perm);
}

Tensor unsqueeze(Tensor x, IntsRef axes) {
  Sizes shape = x.shape();
  for (int64_t axis : normalizeAxes(axes, x.rank() + std::ssize(axes)))
    shape.insert(shape.begin() + axis, 1);
  return reshape(x, shape);
}

Tensor squeeze(Tensor x, IntsRef axes) {
  for (int64_t axis : axes)
    if (x = conform(x, setAxes(x.shape(), normalizeAxis(axis, x.rank()), 1)); x.size(axis) != 1)
      refuse("axis ", axis, " of the shape ", toString(x.shape()), " is not of size 1");
  return reshape(x, dropAxes(x.shape(), normalizeAxes(axes, x.rank())));
}

Tensor alongAxis(Tensor values, int64_t axis, int64_t rank) {
  return reshape(values,
                 setAxes(Sizes(rank, 1), normalizeAxis(axis, rank), product(values.shape())));
}

Tensor broadcast(Tensor x, const Sizes &shape) {
  Sizes own = x.shape();
  for (auto [size, wanted] : llvm::zip(llvm::reverse(own), llvm::reverse(shape)))
    if (size != 1)
      size = wanted;
  x = conform(x, own);
  checkBroadcast(x.shape(), shape);
  return x.shape() == shape ? x : createLike<BroadcastOp>(x, shape, x.value());
}

Tensor slice(Tensor x, const Sizes &starts, IntsRef steps, const Sizes &sizes) {
  checkSlice(x.shape(), starts, steps, sizes);
  for (auto [whole, start, step, size] : llvm::zip(x.shape(), starts, steps, sizes)) {
    if (size == 0 || Sizes{whole, start, size}.isFixed())
      continue;
    Size last = start + (size - 1) * step;
    requireAtLeast(x.builder(), step > 0 ? start : last, 0, "to be a place in a slice");
    requireAtLeast(x.builder(), whole, (step > 0 ? last : start) + 1, "for a slice");
  }
  if (x.shape() == sizes && llvm::all_of(steps, [](int64_t step) { return step == 1; }))
    return x;
  return createLike<SliceOp>(x, sizes, x.value(), starts, steps);
}

Tensor narrow(Tensor x, int64_t axis, const Size &start, const Size &size, int64_t step) {
  axis = normalizeAxis(axis, x.rank());
  Size first = start.isFixed() && start.fixed() < 0 ? start + x.size(axis) : start;
  return slice(x, setAxes(Sizes(x.rank(), 0), axis, first), setAxes(Ints(x.rank(), 1), axis, step),
               setAxes(x.shape(), axis, size));
}

Tensor pick(Tensor x, int64_t axis, int64_t index) {
  return squeeze(narrow(x, axis, index, 1), axis);
}

Tensors chunk(Tensor x, int64_t axis, int64_t parts) {
  Size size = floorDiv(x.size(axis), parts);
  if (!x.size(axis).isFixed())
    agree(x.builder(), x.size(axis), size * parts);
  else if (x.size(axis) != size * parts)
    refuse("axis ", axis, " of the shape ", toString(x.shape()), " does not split into ", parts,
           " equal parts");
  return llvm::map_to_vector(llvm::seq(parts),
                             [&](int64_t part) { return narrow(x, axis, part * size, size); });
}

Tensor reverse(Tensor x, IntsRef axes) {
  Sizes starts(x.rank(), 0);
  Ints steps(x.rank(), 1);
  for (int64_t axis : normalizeAxes(axes, x.rank())) {
    starts[axis] = x.size(axis) - 1;
    steps[axis] = -1;
  }
  return slice(x, starts, steps, x.shape());
}

Tensor subsample(Tensor x, IntsRef strides) {
  return createLike<SubsampleOp>(x, subsampleShape(x.shape(), strides), x.value(), strides);
}

Tensor window(Tensor x, IntsRef sizes, IntsRef strides, IntsRef dilations) {
  return createLike<WindowOp>(x, windowShape(x.shape(), sizes, strides, dilations), x.value(),
                              sizes, strides, dilations);
}

Tensor pad(Tensor x, const Operand &value, const Sizes &low, const Sizes &high, IntsRef between) {
  Builder &builder = x.builder();
  auto grown = [&](Sizes pads) {
    for (Size &count : pads)
      count = larger(builder, count, 0);
    return pads;
  };
  Ints gaps = between.empty() ? Ints(x.rank(), 0) : Ints(between);
  Sizes before = grown(low), after = grown(high), shape = padShape(x.shape(), before, after, gaps);
  Tensor filler = reshape(value.resolve(builder, x.dtype()), {});
  requireSameType(x, filler);
  return crop(createLike<PadOp>(x, shape, x.value(), filler.value(), before, after, IntsRef(gaps)),
              low, high);
}

Tensor crop(Tensor x, const Sizes &low, const Sizes &high) {
  for (int64_t axis : llvm::seq(x.rank())) {
    Size front = smaller(x.builder(), low[axis], 0), back = smaller(x.builder(), high[axis], 0);
    if (front == 0 && back == 0)
      continue;
    if ((x.size(axis) + front).most() < 0 || (x.size(axis) + front + back).most() < 0)
      refuse("the pads crop more than the ", x.size(axis), " elements of axis ", axis);
    requireAtLeast(x.builder(), x.size(axis), -front - back, "for the pads to crop it");
    x = narrow(x, axis, -front, x.size(axis) + front + back);
  }
  return x;
}

Tensor concat(ArrayRef<Tensor> given, int64_t axis) {
  Tensors parts(given);
  if (!parts.empty()) {
    Sizes common = parts.front().shape();
    axis = normalizeAxis(axis, std::ssize(common));
    for (Tensor part : parts)
      for (auto [size, other] : llvm::zip(common, part.shape()))
        size = simplerOf(size, other);
    for (Tensor &part : parts)
      if (part.rank() == std::ssize(common))
        part = conform(part, setAxes(common, axis, part.size(axis)));
  }
  Sizes shape =
      concatShape(llvm::map_to_vector(parts, [](Tensor part) { return part.shape(); }), axis);
  for (Tensor part : parts)
    requireSameType(parts.front(), part);
  if (parts.size() == 1)
    return parts.front();
  return createLike<ConcatOp>(parts.front(), shape, valuesOf(parts), axis);
}

Tensor stack(ArrayRef<Tensor> parts, int64_t axis) {
  return concat(llvm::map_to_vector(parts, [&](Tensor part) { return unsqueeze(part, axis); }),
                axis);
}

/// An index out of range takes the nearest element, so there must be one, unless there is no index.
static void checkIndexing(Tensor data, Tensor indices, int64_t axis) {
  checkGather(data.shape(), indices.shape(), axis);
  Size size = data.size(axis);
  if (isAtLeast(data.builder(), size, 1) || llvm::is_contained(indices.shape(), size))
    return;
  Size needed = 1;
  for (const Size &count : indices.shape())
    needed *= smaller(data.builder(), count, 1);
  requireAtLeast(data.builder(), size, needed, "to have an element to index");
}

/// `data`, with the sizes of `indices` where those are to be equal.
static Tensor conformToIndices(Tensor data, Tensor indices, int64_t axis) {
  Sizes shape = data.shape();
  for (auto [other, size, wanted] :
       llvm::enumerate(shape, indices.rank() == data.rank() ? indices.shape() : data.shape()))
    if (size != 1 && std::cmp_not_equal(other, normalizeAxis(axis, data.rank())))
      size = wanted;
  return conform(data, shape);
}

Tensor gather(Tensor data, Tensor indices, int64_t axis) {
  data = conformToIndices(data, indices, axis);
  checkIndexing(data, indices, axis);
  return createLike<GatherOp>(data, indices.shape(), data.value(),
                              cast(indices, DType::Int64).value(),
                              normalizeAxis(axis, data.rank()));
}

Tensor scatter(Combiner combiner, Tensor data, Tensor indices, Tensor updates, int64_t axis) {
  requireSameType(data, updates);
  // A total lies in memory between its updates, where a narrow one would stall.
  bool accumulates = combiner == Combiner::Sum || combiner == Combiner::Product;
  if (accumulates && widened(data.dtype()) != data.dtype()) {
    Tensor start = atLeastFloat32(data);
    return castLazily(scatter(combiner, start, indices, atLeastFloat32(updates), axis),
                      data.dtype());
  }
  indices = broadcast(cast(indices, DType::Int64), updates.shape());
  checkIndexing(data, indices, axis);
  return createLike<ScatterOp>(data, data.shape(), combiner, data.value(), indices.value(),
                               updates.value(), normalizeAxis(axis, data.rank()));
}

} // namespace benday
