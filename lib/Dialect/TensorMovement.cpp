// The data movement of Tensor.h.

#include "Create.h"

#include "benday/Support/Error.h"

namespace benday {

using namespace dialect;

Tensor reshape(Tensor x, const Sizes &shape) {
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
    if (x.size(axis).fixed("squeezing an axis") != 1)
      refuse("axis ", axis, " of the shape ", toString(x.shape()), " is not of size 1");
  return reshape(x, dropAxes(x.shape(), normalizeAxes(axes, x.rank())));
}

Tensor alongAxis(Tensor values, int64_t axis, int64_t rank) {
  return reshape(values,
                 setAxes(Sizes(rank, 1), normalizeAxis(axis, rank), product(values.shape())));
}

Tensor broadcast(Tensor x, const Sizes &shape) {
  checkBroadcast(x.shape(), shape);
  return x.shape() == shape ? x : createLike<BroadcastOp>(x, shape, x.value());
}

Tensor slice(Tensor x, IntsRef starts, IntsRef steps, const Sizes &sizes) {
  checkSlice(x.shape(), starts, steps, sizes);
  if (x.shape() == sizes && llvm::all_of(steps, [](int64_t step) { return step == 1; }))
    return x;
  for (auto [whole, start, step, size] : llvm::zip(x.shape(), starts, steps, sizes)) {
    if (whole.isFixed() || !size.isFixed() || size == 0)
      continue;
    int64_t last = start + (size.fixed() - 1) * step;
    int64_t needed = start < 0 ? -std::min(start, last) : std::max(start, last) + 1;
    check(sizesTensor(x.builder(), whole) >= needed,
          text("the run-time extent must be at least ", needed));
  }
  return createLike<SliceOp>(x, sizes, x.value(), starts, steps);
}

Tensor narrow(Tensor x, int64_t axis, int64_t start, const Size &size, int64_t step) {
  axis = normalizeAxis(axis, x.rank());
  if (start < 0 && x.size(axis).isFixed())
    start += x.size(axis).fixed();
  return slice(x, setAxes(Ints(x.rank(), 0), axis, start), setAxes(Ints(x.rank(), 1), axis, step),
               setAxes(x.shape(), axis, size));
}

Tensor pick(Tensor x, int64_t axis, int64_t index) {
  return squeeze(narrow(x, axis, index, 1), axis);
}

Tensors chunk(Tensor x, int64_t axis, int64_t parts) {
  int64_t whole = x.size(axis).fixed("splitting an axis");
  if (whole % parts != 0)
    refuse("axis ", axis, " of the shape ", toString(x.shape()), " does not split into ", parts,
           " equal parts");
  int64_t size = whole / parts;
  return llvm::map_to_vector(llvm::seq(parts),
                             [&](int64_t part) { return narrow(x, axis, part * size, size); });
}

Tensor reverse(Tensor x, IntsRef axes) {
  Ints starts(x.rank(), 0);
  Ints steps(x.rank(), 1);
  for (int64_t axis : normalizeAxes(axes, x.rank())) {
    starts[axis] = x.size(axis).isFixed() ? x.size(axis).fixed() - 1 : -1;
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

Tensor pad(Tensor x, Operand value, IntsRef low, IntsRef high, IntsRef between) {
  auto grown = [](IntsRef pads) {
    return llvm::map_to_vector(pads, [](int64_t count) { return std::max<int64_t>(count, 0); });
  };
  Ints gaps = between.empty() ? Ints(x.rank(), 0) : Ints(between);
  Sizes shape = padShape(x.shape(), grown(low), grown(high), gaps);
  Tensor filler = reshape(value.resolve(x.builder(), x.dtype()), {});
  requireSameType(x, filler);
  Tensor result = createLike<PadOp>(x, shape, x.value(), filler.value(), IntsRef(grown(low)),
                                    IntsRef(grown(high)), IntsRef(gaps));
  for (int64_t axis : llvm::seq(x.rank())) {
    int64_t front = std::min<int64_t>(low[axis], 0);
    int64_t back = std::min<int64_t>(high[axis], 0);
    if (front == 0 && back == 0)
      continue;
    if (int64_t size = shape[axis].fixed("cropping an axis"); front < -size || back < -size - front)
      refuse("the pads crop more than the ", shape[axis], " elements of axis ", axis);
    result = narrow(result, axis, -front, shape[axis] + front + back);
  }
  return result;
}

Tensor concat(ArrayRef<Tensor> parts, int64_t axis) {
  Sizes shape =
      concatShape(llvm::map_to_vector(parts, [](Tensor part) { return part.shape(); }), axis);
  for (Tensor part : parts)
    requireSameType(parts.front(), part);
  if (parts.size() == 1)
    return parts.front();
  return createLike<ConcatOp>(parts.front(), shape, valuesOf(parts),
                              normalizeAxis(axis, std::ssize(shape)));
}

Tensor stack(ArrayRef<Tensor> parts, int64_t axis) {
  return concat(llvm::map_to_vector(parts, [&](Tensor part) { return unsqueeze(part, axis); }),
                axis);
}

Tensor gather(Tensor data, Tensor indices, int64_t axis) {
  checkGather(data.shape(), indices.shape(), axis);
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
  checkGather(data.shape(), indices.shape(), axis);
  return createLike<ScatterOp>(data, data.shape(), combiner, data.value(), indices.value(),
                               updates.value(), normalizeAxis(axis, data.rank()));
}

} // namespace benday
