// A clip that is padded once has one long history, on which every layer would work again in each
// call. Here each window keeps the steps that it needs of its own input.

#include "Axes.h"

#include "benday/Edges/Passes.h"

#include "mlir/Dialect/Utils/StructuredOpsUtils.h"
#include "mlir/IR/IRMapping.h"

namespace benday {

using namespace edges;

#define GEN_PASS_DEF_REUSESTEPSPASS
#include "benday/Edges/Passes.h.inc"

/// As the padding that a history has replaced is.
static bool isIdle(Operation *op) {
  return mlir::isa<PadOp>(op) && op->getOperand(0).getType() == op->getResult(0).getType();
}

namespace {

/// A tensor that follows from a history. All but its last `steps` were in the previous call too.
struct Overlap {
  Place place;
  Size steps;
  int64_t margin = 0;
  /// Whether it is a view of the history, so that its margin costs nothing.
  bool isStored = false;
  /// Whether a product has worked on a margin on the way here.
  bool isWasteful = false;
};

/// What an op needs of an operand: its steps, and so many more before them.
struct Reading {
  Place place;
  int64_t earlier = 0;
};

class Reuser {
public:
  explicit Reuser(mlir::func::FuncOp function)
      : function(function), builder(function.getLoc(), function.getContext()) {}

  void run() {
    SmallVector<Operation *> ops(llvm::make_pointer_range(function.front()));
    for (Operation *op : ops)
      if (std::optional<Overlap> overlap = overlapOf(op);
          overlap && (overlap->margin > 0 || overlap->isWasteful))
        overlaps[op->getResult(0)] = *overlap;
    for (Operation *op : ops) {
      if ((op->getNumResults() == 1 && overlaps.contains(op->getResult(0)) &&
           !overlaps.at(op->getResult(0)).isStored) ||
          mlir::isOpTriviallyDead(op))
        continue;
      op->walk([&](Operation *inner) {
        for (mlir::OpOperand &use : inner->getOpOperands())
          if (auto found = overlaps.find(use.get());
              found != overlaps.end() && found->second.margin == 0)
            use.set(replacement(use.get(), op));
      });
    }
    builder.setInsertionPoint(function.front().getTerminator());
    for (auto [state, next] : updates)
      builder.create<UpdateOp>(state, next);
    // They would be merged with their copies in the branch, and so run in every call.
    if (!updates.empty())
      eraseDeadOps(function.front());
  }

private:
  /// Unset for an operand without time.
  std::optional<Reading> readingOf(Operation *op, unsigned index, const Place &result) const {
    Value operand = op->getOperand(index);
    if (mlir::isa<ReshapeOp>(op))
      return Reading{*result.reshaped(op->getResult(0), operand)};
    SmallVector<Ints> labels = labelAxes(op);
    std::optional<int64_t> axis = axisWithLabel(labels[index], labels.back()[result.axis]);
    if (!axis)
      return std::nullopt;
    Place place{*axis, result.outer};
    Size start = mlir::isa<SliceOp>(op) ? mlir::cast<SliceOp>(op).getFirsts()[*axis] : 0;
    return Reading{place,
                   (place.lengthIn(operand) - start - result.lengthIn(op->getResult(0))).fixed()};
  }

  /// The place of time in the result of `op`, if each step follows from the same few before it.
  static std::optional<Place> placeAfter(mlir::OpOperand &use, const Place &place) {
    Operation *op = use.getOwner();
    Value result = op->getResult(0);
    if (mlir::isa<ReshapeOp>(op)) {
      std::optional<Place> after = place.reshaped(use.get(), result);
      return after && after->lengthIn(result) == place.lengthIn(use.get()) ? after : std::nullopt;
    }
    SmallVector<Ints> labels = labelAxes(op);
    std::optional<int64_t> axis =
        axisWithLabel(labels.back(), labels[use.getOperandNumber()][place.axis]);
    if (!axis)
      return std::nullopt;
    bool isPlain = true;
    if (auto slice = mlir::dyn_cast<SliceOp>(op))
      isPlain = slice.getSteps()[*axis] == 1 && slice.getFirsts()[*axis].isFixed();
    else if (auto padding = mlir::dyn_cast<PadOp>(op))
      isPlain = padding.getLow()[*axis] == 0 && padding.getHigh()[*axis] == 0;
    else if (Sliding sliding = Sliding::of(op, place.axis);
             sliding != Sliding{.reach = sliding.reach})
      isPlain = false;
    isPlain &= place.outer == 1 || shapeOf(result)[*axis] == shapeOf(use.get())[place.axis];
    return isPlain ? std::optional(Place{*axis, place.outer}) : std::nullopt;
  }

  /// The count of new steps, if `op` puts a hidden state before them and they then push it out.
  static std::optional<Overlap> historyIn(ConcatOp op) {
    auto state = op.getInputs().front().getDefiningOp<StateOp>();
    auto axis = static_cast<int64_t>(op.getAxis());
    if (!state || !state.getHidden())
      return std::nullopt;
    for (Operation *user : state->getUsers())
      if (auto update = mlir::dyn_cast<UpdateOp>(user))
        if (auto last = update.getValue().getDefiningOp<SliceOp>();
            last && last.getInput() == op && llvm::count(last.getSteps(), 1) == rankOf(op)) {
          Size steps = last.getFirsts()[axis], margin = shapeOf(op)[axis] - steps;
          if (margin == shapeOf(state)[axis])
            return Overlap{{axis}, steps, margin.fixed(), /*isStored=*/true};
        }
    return std::nullopt;
  }

  std::optional<Overlap> overlapOf(Operation *op) const {
    if (auto joined = mlir::dyn_cast<ConcatOp>(op))
      if (std::optional<Overlap> history = historyIn(joined))
        return history;
    if (op->getNumResults() != 1 || op->getNumRegions() > 0)
      return std::nullopt;
    std::optional<Overlap> result;
    for (mlir::OpOperand &use : op->getOpOperands()) {
      auto found = overlaps.find(use.get());
      if (found == overlaps.end())
        continue;
      const Overlap &own = found->second;
      std::optional<Place> place = placeAfter(use, own.place);
      if (!place || (result && (result->place != *place || result->steps != own.steps)))
        return std::nullopt;
      Size margin = place->lengthIn(op->getResult(0)) - own.steps;
      if (!margin.isFixed() || margin.fixed() < 0)
        return std::nullopt;
      bool wastes = margin != 0 && mlir::isa<ConvOp, MatMulOp, PoolOp>(op);
      result = {*place, own.steps, margin.fixed(), own.isStored && (isView(op) || isIdle(op)),
                own.isWasteful || wastes || (result && result->isWasteful)};
    }
    // Any other operand must be the same at every step, or the margin would differ from last time.
    for (auto [index, operand] : llvm::enumerate(op->getOperands()))
      if (result && result->margin > 0 && !overlaps.contains(operand) &&
          !isUnchanging(op, index, result->place))
        return std::nullopt;
    return result;
  }

  bool isUnchanging(Operation *op, unsigned index, const Place &result) const {
    Value value = op->getOperand(index);
    std::optional<Reading> reading = readingOf(op, index, result);
    if (auto spread = value.getDefiningOp<BroadcastOp>(); spread && reading)
      return !axisWithLabel(labelAxes(spread).front(), reading->place.axis) &&
             followsFromConstants(spread.getInput());
    return splatOf(value) || (!reading && followsFromConstants(value));
  }

  /// The new steps of `value`, and so many `earlier` ones.
  Tensor latest(Value value, const Reading &reading, const Size &steps) {
    const auto &[place, earlier] = reading;
    auto found = overlaps.find(value);
    if (found == overlaps.end() || found->second.isStored)
      return place.narrow({builder, value}, place.lengthIn(value) - steps - earlier,
                          steps + earlier);
    if (Tensor known = computed.lookup({value, earlier}))
      return known;
    Operation *op = value.getDefiningOp();
    if (earlier > 0 && !mlir::isa<SliceOp>(op))
      return computed[{value, earlier}] = withCache(value, reading, latest(value, {place}, steps));

    SmallVector<Value> operands(op->getOperands());
    for (auto [index, operand] : llvm::enumerate(operands))
      if (std::optional<Reading> own = readingOf(op, index, place))
        operand = latest(operand, {own->place, own->earlier + earlier}, steps).value();
    mlir::Type type = place.resized(value, steps + earlier);
    Tensor result(builder, mlir::clone(builder, op, type, operands)->getResult(0));
    if (auto slice = result.value().getDefiningOp<SliceOp>())
      slice.setStarts(setAxes(slice.getStarts(), place.axis, 0));
    return computed[{value, earlier}] = result;
  }

  Tensor addState(const std::string &name, mlir::Type type) {
    auto state = Builder::atBlockBegin(builder.getLoc(), &function.front())
                     .create<StateOp>(type, text(name, "#", ++stateCount), Role::Derived);
    state.setHidden(true);
    return {builder, state};
  }

  Tensor withCache(Value value, const Reading &reading, Tensor fresh) {
    builder.setLoc(value.getLoc());
    return reading.place.apply(fresh, [&](Tensor x, int64_t axis) {
      Tensor state = addState("cache", Place{axis}.resized(x.value(), reading.earlier));
      Tensor longer = concat({state, x}, axis);
      updates.emplace_back(state.value(),
                           narrow(longer, axis, x.size(axis), reading.earlier).value());
      caches.push_back({value, reading, longer.value().getDefiningOp()});
      return longer;
    });
  }

  /// Until a call has filled the caches, they come from the history, by the ops as they were.
  void fillCaches(Operation *first) {
    builder.setInsertionPoint(first);
    Tensor isFilled = addState("filled", tensorType({}, builder.getI1Type()));
    updates.emplace_back(isFilled.value(), fullLike(isFilled, 1).value());
    auto kept = [&] {
      return llvm::map_to_vector(
          caches, [&](Cache &cache) { return Tensor(builder, cache.joined->getOperand(0)); });
    };
    mlir::IRMapping copies;
    auto anew = [&] {
      return llvm::map_to_vector(caches, [&](Cache &cache) {
        auto [place, earlier] = cache.reading;
        Tensor old = place.narrow({builder, asItWas(cache.value, copies)},
                                  overlaps.at(cache.value).margin - earlier, earlier);
        return reshape(old, shapeOf(cache.joined->getOperand(0)));
      });
    };
    for (auto [cache, value] : llvm::zip(caches, ifElse(isFilled, kept, anew)))
      cache.joined->setOperand(0, value.value());
    caches.clear();
  }

  Value asItWas(Value value, mlir::IRMapping &copies) {
    if (auto found = overlaps.find(value); found == overlaps.end() || found->second.isStored)
      return value;
    if (!copies.contains(value)) {
      for (Value operand : value.getDefiningOp()->getOperands())
        asItWas(operand, copies);
      builder.clone(*value.getDefiningOp(), copies);
    }
    return copies.lookup(value);
  }

  Value replacement(Value value, Operation *user) {
    Operation *previous = user->getPrevNode();
    builder.setInsertionPoint(user);
    const Overlap &overlap = overlaps.at(value);
    Value result = latest(value, {overlap.place}, overlap.steps).value();
    if (!caches.empty())
      fillCaches(previous->getNextNode());
    return result;
  }

  struct Cache {
    Value value;
    Reading reading;
    /// Puts it before the new steps.
    Operation *joined;
  };

  mlir::func::FuncOp function;
  Builder builder;
  llvm::DenseMap<Value, Overlap> overlaps;
  llvm::DenseMap<std::pair<Value, int64_t>, Tensor> computed;
  SmallVector<Cache> caches;
  SmallVector<std::pair<Value, Value>> updates;
  int64_t stateCount = 0;
};

struct ReuseStepsPass : impl::ReuseStepsPassBase<ReuseStepsPass> {
  void transform() override { Reuser(getOperation()).run(); }
};

} // namespace
} // namespace benday
