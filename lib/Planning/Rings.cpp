#include "Rings.h"

#include "Globals.h"

#include "benday/Planning/Plan.h"
#include "benday/Support/Error.h"

namespace benday::planning {

Value stateBehind(Value value) {
  auto branch = value.getDefiningOp<IfOp>();
  if (!branch || !value.hasOneUse())
    return value;
  Value kept = branch.getThenRegion().front().getTerminator()->getOperand(
      mlir::cast<mlir::OpResult>(value).getResultNumber());
  auto state = kept.getDefiningOp<StateOp>();
  return state && state.getRole() == Role::Derived ? kept : value;
}

/// The concatenation whose last steps `update` keeps, if its state is a history.
static ConcatOp concatenationOf(UpdateOp update) {
  auto last = update.getValue().getDefiningOp<SliceOp>();
  auto joined = last ? last.getInput().getDefiningOp<ConcatOp>() : nullptr;
  Value state = update.getState();
  if (!joined || stateBehind(joined.getInputs().front()) != state || !state.hasNUses(2) ||
      !state.getDefiningOp<StateOp>().getHidden() || update.getAppends() ||
      state.getDefiningOp<StateOp>().getGrows() || rankOf(state) > kMostRingRank ||
      product(shapeOf(state)) == 0)
    return nullptr;
  auto axis = static_cast<int64_t>(joined.getAxis());
  Size steps = shapeOf(joined)[axis] - shapeOf(state)[axis];
  bool keepsLast = last.getFirsts() == setAxes(Sizes(rankOf(state), 0), axis, steps) &&
                   llvm::count(last.getSteps(), 1) == rankOf(state);
  return keepsLast && !steps.hasSymbolFrom(Symbol::Source::Data) ? joined : nullptr;
}

/// A short history would otherwise go back in nearly every call.
constexpr int64_t kLeastPeriod = 32;

/// How many steps of a call a ring has room for, or 0 if copying is as good. A ring has memory of
/// its own for those steps, where copies share the scratch memory that is in the cache.
static int64_t roomFor(const Size &steps, int64_t history, int64_t stepBytes) {
  constexpr int64_t kCheapBytes = 1 << 14, kReservedBytes = 1 << 25, kLeastReserved = 4096;
  if (std::ranges::all_of(Sizes(steps).symbols(), &Symbol::isBounded))
    return !steps.isFixed() || steps.fixed() <= 2 * history ||
                   steps.fixed() * stepBytes <= kCheapBytes
               ? std::max<int64_t>(steps.most(), 1)
               : 0;
  // Pages that stay untouched cost nothing.
  return history > steps.usual()
             ? std::max({kReservedBytes / stepBytes, 4 * steps.usual(), kLeastReserved})
             : 0;
}

static llvm::StringRef nameOf(Value state) { return state.getDefiningOp<StateOp>().getName(); }

Rings::Rings(func::FuncOp source, Program &program) : program(program) {
  constexpr int64_t kMostCostlyRoomBytes = 1 << 16;
  for (UpdateOp update : source.getOps<UpdateOp>()) {
    ConcatOp joined = concatenationOf(update);
    if (!joined)
      continue;
    Sizes shape = shapeOf(update.getState());
    auto axis = static_cast<int64_t>(joined.getAxis());
    int64_t history = shape[axis].fixed();
    Size steps = shapeOf(joined)[axis] - history;
    int64_t stepBytes = product(dropAxes(shape, axis)).fixed() * bytesOf(elementTypeOf(joined));
    int64_t room = roomFor(steps, history, stepBytes);
    bool isBounded = room >= steps.most();
    if (room == 0 || (isBounded && room > 8 * history && room * stepBytes > kMostCostlyRoomBytes))
      continue;
    // Unlike periods keep the rings from going back in the same call.
    int64_t period = std::max(history, kLeastPeriod) + 3 * std::ssize(rings) % kLeastPeriod;
    rings.insert({joined, {update.getState(), axis, history, steps, room, period}});
  }
}

/// The update of the state of that name.
static UpdateOp updateIn(func::FuncOp function, llvm::StringRef name) {
  for (UpdateOp update : function.getOps<UpdateOp>())
    if (nameOf(update.getState()) == name)
      return update;
  return nullptr;
}

bool Rings::suit(func::FuncOp other) const {
  return llvm::all_of(llvm::make_second_range(rings), [&](const Ring &ring) {
    UpdateOp update = updateIn(other, nameOf(ring.state));
    return update && concatenationOf(update);
  });
}

void Rings::moveTo(func::FuncOp other) {
  for (auto [before, ring] : rings.takeVector()) {
    UpdateOp update = updateIn(other, nameOf(ring.state));
    ConcatOp joined = concatenationOf(update);
    ring.state = update.getState();
    ring.steps = shapeOf(joined)[ring.axis] - ring.history;
    rings.insert({joined, ring});
  }
}

void Rings::checkRoom() {
  Builder &builder = program.builder();
  for (const auto &[joined, ring] : rings) {
    if (ring.room >= ring.steps.most())
      continue;
    Value fits = builder.create<arith::CmpIOp>(
        arith::CmpIPredicate::sle, program.sizeValue(ring.steps), program.sizeValue(ring.room));
    builder
        .create<cf::AssertOp>(fits, text(describeNode(joined.getLoc()), ": it has room for ",
                                         ring.room, " steps in a call"))
        ->setAttr(kSlackAttr, SizesAttr::get(builder.getContext(), ring.room - ring.steps));
  }
}

bool Rings::holds(Value state) const {
  return llvm::any_of(rings, [&](const auto &entry) { return entry.second.state == state; });
}

View Rings::frontOf(Value state) const {
  return llvm::find_if(rings, [&](const auto &entry) { return entry.second.state == state; })
      ->second.front;
}

View Rings::open(Value joined, IntsRef order) {
  Ring &ring = rings.find(joined)->second;
  if (!ring.front.buffer.global)
    layOut(ring, order);
  ring.start = program.loadIndex(ring.startSlot, program.sizeValue(0));
  return program.shifted(ring.front, ring.start, ring.strides[ring.axis])
      .with(shapeOf(joined), ring.strides);
}

void Rings::layOut(Ring &ring, IntsRef order) {
  View dense = program.viewOf(ring.state.getDefiningOp<StateOp>());
  int64_t line = kContextAlignment / bytesOf(dense.element);
  // An odd count of cache lines, so that the channels of a step do not fall into one set.
  int64_t length =
      (llvm::divideCeilSigned(ring.period + ring.history + ring.room, line) | 1) * line;
  Sizes whole = setAxes(dense.shape, ring.axis, length);
  int64_t header = kRingHeaderBytes / bytesOf(dense.element);
  View memory = program.addState(nameOf(ring.state).str() + "/ring",
                                 tensorType(product(whole) + header, dense.element), Role::Carried);
  const Sizes &strides = ring.strides = denseStrides(whole, order);

  Builder &builder = program.builder();
  memref::GlobalOp global = memory.buffer.global;
  global->setAttr(kRingOfAttr, mlir::FlatSymbolRefAttr::get(dense.buffer.global));
  global->setAttr(kAxisAttr, builder.getI64IntegerAttr(ring.axis));
  global->setAttr(kStridesAttr, builder.getDenseI64ArrayAttr(strides.fixed()));
  ring.startSlot = View{.buffer = memory.buffer, .element = builder.getI64Type()}.with(1, 0);
  memory.offset = header;
  ring.front = memory.with(dense.shape, strides);
}

void Rings::advance(NestWriter &nests) {
  Builder &builder = program.builder();
  for (auto &[joined, ring] : rings) {
    program.setLocation(joined.getLoc());
    Value zero = program.sizeValue(0);
    Value next = builder.create<arith::AddIOp>(ring.start, program.sizeValue(ring.steps));
    Value goesBack = builder.create<arith::CmpIOp>(arith::CmpIPredicate::sgt, next,
                                                   program.sizeValue(ring.period));
    program.storeIndex(builder.create<arith::SelectOp>(goesBack, zero, next), ring.startSlot, zero);
    mlir::OpBuilder::InsertionGuard guard(builder);
    builder.setInsertionPointToStart(
        builder.create<scf::IfOp>(goesBack, /*withElseRegion=*/false).thenBlock());
    nests.copy(program.shifted(ring.front, next, ring.strides[ring.axis]), ring.front);
  }
}

} // namespace benday::planning
