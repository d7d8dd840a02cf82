#include "Placement.h"

#include "Rings.h"

namespace benday::planning {

void Placement::wish(Value value, const View &place, mlir::Block *block) {
  Operation *op = value.getDefiningOp();
  // `@prepare` cannot write to memory of a call, and what is computed before a loop or a branch
  // cannot be written to a place within it.
  if (!op || isConstant(value) || op->getBlock() != block)
    return;
  wishes[value].push_back(place);
  if (mlir::isa<ReshapeOp, TransposeOp>(op))
    if (std::optional<View> before = place.undo(op))
      wish(op->getOperand(0), *before, block);
}

SmallVector<View> Placement::wishesFor(Value value) const {
  // Where a place lies may depend on a size that the data has yet to decide.
  return llvm::filter_to_vector(wishes.lookup(value), [&](const View &place) {
    return program.knows(join({place.strides, place.offset}));
  });
}

View Placement::partOf(ConcatOp op, unsigned index, const View &result) {
  Size start;
  for (Value earlier : op.getInputs().take_front(index))
    start += shapeOf(earlier)[op.getAxis()];
  return result.narrowed(op.getAxis(), start, shapeOf(op.getInputs()[index])[op.getAxis()]);
}

View Placement::insideOf(PadOp op, const View &result) {
  Ints steps = llvm::map_to_vector(op.getBetween(), [](int64_t gap) { return gap + 1; });
  return result.sliced(op.getLow(), steps, shapeOf(op.getInput()));
}

bool Placement::hasGaps(PadOp op) {
  return llvm::any_of(op.getBetween(), [](int64_t gap) { return gap != 0; });
}

std::optional<View> Placement::claimThrough(mlir::OpOperand &use, const View &layout) {
  Operation *user = use.getOwner();
  if (user->getNumResults() != 1 || !program.knows(sizesUsedBy(user)))
    return std::nullopt;
  if (auto concat = mlir::dyn_cast<ConcatOp>(user))
    return partOf(concat, use.getOperandNumber(), homeOf(concat, layout.order()));
  // Gaps between the elements are filled together with the elements' own places.
  if (auto pad = mlir::dyn_cast<PadOp>(user); pad && use.getOperandNumber() == 0 && !hasGaps(pad))
    return insideOf(pad, homeOf(pad, layout.order()));

  std::optional<View> after;
  if (auto transpose = mlir::dyn_cast<TransposeOp>(user))
    after = layout.transposed(transpose.getPerm());
  else if (auto reshape = mlir::dyn_cast<ReshapeOp>(user))
    after = layout.reshaped(shapeOf(reshape));
  if (after)
    after = claim(user->getResult(0), *after);
  return after ? after->undo(user) : std::nullopt;
}

std::optional<View> Placement::claim(Value value, const View &layout) {
  SmallVector<mlir::OpOperand *> uses;
  for (mlir::OpOperand &use : value.getUses())
    if (use.getOwner()->getBlock() == value.getParentBlock() &&
        isConstant(use.getOwner()) == isConstant(value))
      uses.push_back(&use);
  // MLIR's own order of uses depends on the IR's history, which its text does not show.
  llvm::sort(uses, [](mlir::OpOperand *a, mlir::OpOperand *b) {
    return a->getOwner() == b->getOwner() ? a < b : a->getOwner()->isBeforeInBlock(b->getOwner());
  });
  for (mlir::OpOperand *use : uses)
    if (std::optional<View> place = claimThrough(*use, layout))
      return place;
  return std::nullopt;
}

/// A transpose and then a reshape, as when attention merges its heads, needs a copy unless the
/// value lies transposed already. That is free if it keeps the innermost axis.
static Ints orderForUsers(Value value, IntsRef order) {
  auto transpose = value.hasOneUse() ? mlir::dyn_cast<TransposeOp>(*value.user_begin()) : nullptr;
  if (transpose && !order.empty() && transpose.getPerm().back() == order.back() &&
      llvm::any_of(transpose->getUsers(), llvm::IsaPred<ReshapeOp>))
    return Ints(transpose.getPerm());
  return Ints(order);
}

/// The padding after each row is also that before the next. With a border of 1, rows of 5 then lie
/// 6 apart and not 7, which counts where memory is scarce.
std::optional<View> Placement::allocateWithSharedBorders(PadOp op, IntsRef order) {
  Sizes shape = shapeOf(op), pitches = shape;
  auto innermost = llvm::find_if(llvm::reverse(order), [&](int64_t axis) {
    return shape[axis] != shapeOf(op.getInput())[axis];
  });
  if (innermost == order.rend() || hasGaps(op) ||
      !join({shape, op.getLow(), op.getHigh()}).isFixed() || llvm::is_contained(shape, 0))
    return std::nullopt;
  Size shared = smaller(op.getLow()[*innermost], op.getHigh()[*innermost]);
  if (shared == 0)
    return std::nullopt;
  pitches[*innermost] = shape[*innermost] - shared;
  Sizes strides = denseStrides(pitches, order);
  Size count = product(pitches) + shared * strides[*innermost];
  return program.allocate(elementTypeOf(op), count, {}, isConstant(op.getResult()))
      .with(shape, strides);
}

/// Whether `value` joins parts whose vectors would each be strewn over `place`, as the results of
/// Winograd's tiles would over [N, C, H, W]. Transposing the whole afterwards is faster.
static bool strewsParts(Value value, IntsRef order, const View &place, const Machine &machine) {
  auto concat = value.getDefiningOp<ConcatOp>();
  return concat && machine.hasCache() && std::cmp_not_equal(concat.getAxis(), order.back()) &&
         shapeOf(value)[order.back()].usual() >= machine.lanesOf(4) &&
         usualDistance(place.strides[order.back()]) * bytesOf(place.element) >= machine.farBytes;
}

View Placement::homeOf(Value value, IntsRef order) {
  if (auto found = homes.find(value); found != homes.end())
    return found->second;
  Sizes shape = shapeOf(value);
  Ints chosen =
      orderForUsers(value, order.empty() ? IntsRef(axisRange(0, std::ssize(shape))) : order);
  std::optional<View> home;
  if (rings.joins(value))
    home = rings.open(value, chosen);
  else if (SmallVector<View> places = wishesFor(value);
           !places.empty() && !strewsParts(value, chosen, places.front(), program.machine()))
    home = places.front();
  else
    home = claim(value, View().with(shape, denseStrides(shape, chosen)));
  if (auto pad = value.getDefiningOp<PadOp>(); pad && !home && !program.machine().hasCache())
    home = allocateWithSharedBorders(pad, chosen);
  if (!home)
    home = program.allocate(elementTypeOf(value), shape, chosen, isConstant(value));
  return homes[value] = *home;
}

} // namespace benday::planning
