#include "View.h"
#include "Globals.h"

#include "benday/Dialect/Scalar.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

namespace benday::planning {

Size Buffer::exactBytes() const {
  Operation *source = memory.getDefiningOp();
  auto formula = source ? source->getAttrOfType<SizesAttr>(kBytesAttr) : nullptr;
  return formula ? formula.getSizes().front() : bytes();
}

int64_t usualDistance(const Size &stride) {
  return std::max<int64_t>(std::abs(stride.usual()), stride.isFixed() ? 0 : 2);
}

Sizes denseStrides(const Sizes &shape, IntsRef order) {
  Ints axes = order.empty() ? axisRange(0, std::ssize(shape)) : Ints(order);
  Sizes strides(shape.size(), 0);
  Size stride = 1;
  for (int64_t axis : llvm::reverse(axes)) {
    strides[axis] = stride;
    stride *= shape[axis];
  }
  return strides;
}

int64_t bytesOf(mlir::Type element) { return storageTypeOf(element).getIntOrFloatBitWidth() / 8; }

View View::with(const Sizes &newShape, const Sizes &newStrides) const {
  View result = *this;
  result.shape = newShape;
  result.strides = newStrides;
  for (auto [size, stride] : llvm::zip(result.shape, result.strides))
    if (size == 1)
      stride = 0;
  return result;
}

Ints View::order() const {
  // An axis that does not move through memory says nothing about the layout, and keeps its place.
  Ints axes = axisRange(0, rank());
  Ints moving = llvm::filter_to_vector<6>(axes, [&](int64_t axis) { return strides[axis] != 0; });
  Ints sorted = moving;
  std::ranges::stable_sort(sorted, std::greater(),
                           [&](int64_t axis) { return usualDistance(strides[axis]); });
  for (auto [place, axis] : llvm::zip(moving, sorted))
    axes[place] = axis;
  return axes;
}

View View::transposed(IntsRef perm) const {
  return with(permute(shape, perm), permute(strides, perm));
}

View View::broadcastTo(const Sizes &result) const {
  Sizes spread(result.size() - shape.size(), 0);
  llvm::append_range(spread, strides);
  return with(result, spread);
}

View View::sliced(const Sizes &starts, IntsRef steps, const Sizes &sizes) const {
  View result = *this;
  for (auto [stride, start, step, size] : llvm::zip(result.strides, starts, steps, sizes)) {
    result.offset += size == 0 ? 0 : start * stride;
    stride = size == 0 || size == 1 ? 0 : stride * step;
  }
  return result.with(sizes, result.strides);
}

View View::narrowed(int64_t axis, const Size &start, const Size &size) const {
  return sliced(setAxes(Sizes(rank(), 0), axis, start), Ints(rank(), 1),
                setAxes(shape, axis, size));
}

View View::windowed(WindowOp op) const {
  Sizes result = strides;
  int64_t first = rank() - std::ssize(op.getSizes());
  for (auto [index, step, dilation] : llvm::enumerate(op.getStrides(), op.getDilations())) {
    result.push_back(result[first + index] * dilation);
    result[first + index] *= step;
  }
  return with(shapeOf(op), result);
}

std::optional<View> View::reshaped(const Sizes &result) const {
  Sizes spread(result.size(), 0);
  if (llvm::is_contained(shape, 0))
    return with(result, spread);

  // From the innermost outwards, each new axis is cut from a run of evenly spaced elements, which
  // grows by one old axis whenever it is too short.
  int64_t old = rank();
  Size run = 1, stride;
  for (int64_t axis = std::ssize(result) - 1; axis >= 0; --axis) {
    std::optional<Size> rest;
    while (!(rest = exactQuotient(run, result[axis]))) {
      if (shape[--old] == 1)
        continue;
      if (run == 1)
        stride = strides[old];
      else if (strides[old] != stride * run)
        return std::nullopt;
      run *= shape[old];
    }
    spread[axis] = stride;
    stride *= result[axis];
    run = *rest;
  }
  return with(result, spread);
}

std::optional<View> View::inWords(mlir::Type word) const {
  if (!inMemory() || shift || strides.back() != 1)
    return std::nullopt;
  View result = *this;
  result.element = word;
  SmallVector<Size *> inElements{&result.offset, &result.shape.back()};
  llvm::append_range(inElements, llvm::make_pointer_range(llvm::drop_end(result.strides)));
  for (Size *size : inElements) {
    std::optional<Size> whole = exactQuotient(*size, bytesOf(word) / bytesOf(element));
    if (!whole)
      return std::nullopt;
    *size = *whole;
  }
  return result.with(result.shape, result.strides);
}

std::optional<View> View::undo(Operation *op) const {
  if (auto transpose = mlir::dyn_cast<TransposeOp>(op))
    return transposed(mlir::invertPermutationVector(transpose.getPerm()));
  return reshaped(shapeOf(op->getOperand(0)));
}

} // namespace benday::planning
