// Indices that rise evenly, as those with which exporters spell out sliding windows.

#include "Operators.h"

#include "benday/Dialect/Folding.h"

namespace benday::importing {

namespace {

/// Each element is `first` plus, for each axis, its index times the step. An axis of 1 has step 0.
struct Ramp {
  int64_t first = 0;
  Ints steps;

  bool isFlat() const { return llvm::count(steps, 0) == std::ssize(steps); }
};

} // namespace

static std::optional<Ramp> rampThrough(IntsRef numbers, IntsRef shape) {
  if (numbers.empty() || llvm::any_of(numbers, [](int64_t each) { return !llvm::isInt<32>(each); }))
    return std::nullopt;
  Ramp ramp{numbers.front(), {}};
  for (auto [axis, size] : llvm::enumerate(shape))
    ramp.steps.push_back(
        size == 1 ? 0 : numbers[elementCount(shape.drop_front(axis + 1))] - ramp.first);
  for (auto [index, number] : llvm::enumerate(numbers)) {
    int64_t expected = ramp.first;
    for (auto [axis, step] : llvm::enumerate(ramp.steps))
      expected += static_cast<int64_t>(index) / elementCount(shape.drop_front(axis + 1)) %
                  shape[axis] * step;
    if (number != expected)
      return std::nullopt;
  }
  return ramp;
}

static std::optional<Ramp> rampOf(Value value) {
  Operation *op = value.getDefiningOp();
  Sizes shape = shapeOf(value);
  if (std::optional<Sizes> known = traceSizes(value); known && known->isFixed() && shape.isFixed())
    return rampThrough(known->fixed(), shape.fixed());
  if (mlir::isa_and_present<IotaOp>(op))
    return Ramp{0, {1}};
  if (!isWholeView(op) && !mlir::isa_and_present<AddOp, MulOp>(op))
    return std::nullopt;
  std::optional<Ramp> ramp = rampOf(op->getOperand(0));
  std::optional<Ramp> other = isWholeView(op) ? ramp : rampOf(op->getOperand(1));
  if (!ramp || !other)
    return std::nullopt;
  if (auto transpose = mlir::dyn_cast<TransposeOp>(op))
    return Ramp{ramp->first, permute(ramp->steps, transpose.getPerm())};
  if (mlir::isa<BroadcastOp>(op))
    return Ramp{ramp->first, join({Ints(shape.size() - ramp->steps.size(), 0), ramp->steps})};
  if (mlir::isa<ReshapeOp>(op)) {
    Ramp result{ramp->first, Ints(shape.size(), 0)};
    auto *place = std::to_address(shape.begin());
    for (auto [size, step] : llvm::zip(shapeOf(op->getOperand(0)), ramp->steps)) {
      if (size == 1)
        continue;
      place = std::find_if(place, std::to_address(shape.end()),
                           [](const Size &each) { return each != 1; });
      if (place == std::to_address(shape.end()) || *place != size)
        return std::nullopt;
      result.steps[place++ - shape.data()] = step;
    }
    return result;
  }
  if (ramp->isFlat())
    std::swap(ramp, other);
  bool adds = mlir::isa<AddOp>(op);
  ramp->first = adds ? ramp->first + other->first : ramp->first * other->first;
  for (auto [step, more] : llvm::zip(ramp->steps, other->steps))
    step = adds ? step + more : step * other->first;
  bool isSmall = llvm::all_of(join({ramp->first, ramp->steps}), llvm::isInt<32>);
  return isSmall && (adds || other->isFlat()) ? ramp : std::nullopt;
}

Tensor takeEvenly(Node &n, Tensor data, int64_t indicesInput, int64_t axis) {
  Tensor indices = n.input(indicesInput);
  std::optional<Ramp> ramp =
      indices.value().getDefiningOp<WeightOp>()
          ? rampThrough(n.constantInts(indicesInput), indices.shape().fixed())
          : rampOf(indices.value());
  Sizes counts = indices.shape();
  if (!ramp || ramp->first < 0 || indices.rank() != 2)
    return {};
  // The window is the shorter way.
  int64_t along = counts[1].most() >= counts[0].most() ? 1 : 0;
  const Size &places = counts[along], &size = counts[1 - along];
  int64_t stride = places == 1 ? 1 : ramp->steps[along],
          dilation = size == 1 ? 1 : ramp->steps[1 - along];
  if (!size.isFixed() || size == 0 || stride < 1 || dilation < 1)
    return {};
  Size end = ramp->first + (places - 1) * stride + (size - 1) * dilation;
  if ((data.size(axis) - end).most() < 1 || data.size(axis).least() < ramp->first)
    return {};
  Tensor x = moveAxis(narrow(data, axis, ramp->first, data.size(axis) - ramp->first), axis, -1);
  x = narrow(window(x, size.fixed(), stride, dilation), -2, 0, places);
  x = moveAxis(x, -2, axis);
  return moveAxis(x, -1, axis + 1 - along);
}

} // namespace benday::importing
