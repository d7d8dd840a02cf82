#include "NarrowFactors.h"
#include "benday/Fusion/Constness.h"

#include "benday/Fusion/Passes.h"

#include "mlir/IR/Builders.h"

namespace benday {

using namespace fusion;

#define GEN_PASS_DEF_FUSEPASS
#include "benday/Fusion/Passes.h.inc"

/// Bounds a kernel's code, and the depth of the recursions that build it.
constexpr size_t kMaxKernelOps = 96;
/// A kernel that works on slices side by side may be longer, as those of --benday-winograd are.
constexpr size_t kMaxSiblingOps = 512;
/// Each reduction needs accumulators of its own; an LSTM has four gates.
constexpr size_t kMaxReductions = 4;

static bool isPointwise(Operation *op) { return isElementwise(op) || mlir::isa<GatherOp>(op); }

/// Whether an op reads `use` only at the position that it is computing.
static bool readsInPlace(mlir::OpOperand &use) {
  return !mlir::isa<GatherOp>(use.getOwner()) || use.getOperandNumber() == 1;
}

namespace {

/// Forms the kernels of one block.
///
/// Units run in the order in which they are made. An op joins only the latest unit that it
/// depends on, so everything else that it needs is ready by then and no cycle can arise.
class Fuser {
public:
  Fuser(mlir::Block &block, const Constness &isConstant) : block(block), isConstant(isConstant) {}

  void run() {
    SmallVector<Operation *> ops(llvm::make_pointer_range(block));
    for (bool constants : {true, false})
      for (Operation *op : ops)
        if (isConstant(op) == constants)
          visit(op);
    rebuild();
  }

private:
  /// A kernel, or one op that is no kernel.
  struct Unit {
    SmallVector<Operation *> ops;
    SmallVector<ReduceOp> reductions;
    bool isKernel = false;
    /// Whether `unitOfSiblings` has added to it.
    bool hasSiblings = false;
  };
  static constexpr int64_t kOutside = -1;

  void visit(Operation *op) {
    if (isView(op)) {
      unitOf[op] = stageOf(op->getOperand(0));
      pendingViews.insert(op);
      return;
    }
    if (!isPointwise(op) && !mlir::isa<ReduceOp>(op)) {
      // Sources depend on nothing, so they stand before every kernel that might want them.
      if (op->getNumOperands() == 0 && op->getNumRegions() == 0 && op->getNumResults() == 1)
        sources.push_back(op);
      else
        join(newUnit(/*isKernel=*/false), op);
      if (mlir::isa<RequireOp>(op) || !symbolsDefinedIn(op).empty())
        fence = unitOf[op];
      return;
    }

    SmallVector<Operation *> tree;
    for (Value operand : op->getOperands())
      if (auto found = waiting.find(operand.getDefiningOp()); found != waiting.end()) {
        if (sparesStores(found->second, op))
          join(latestStage(found->second), found->second);
        else
          llvm::append_range(tree, found->second);
        waiting.erase(found);
      }
    tree.push_back(op);
    if (goesWithUser(op) && tree.size() < kMaxKernelOps / 4 && !endsSum(tree))
      waiting[op] = std::move(tree);
    else if (auto reduce = mlir::dyn_cast<ReduceOp>(op))
      placeReduction(reduce, tree);
    else
      join(unitForPointwise(tree), tree);
  }

  bool goesWithUser(Operation *op) const {
    if (!isPointwise(op) || op->use_empty() || !llvm::all_equal(op->getUsers()))
      return false;
    Operation *user = *op->user_begin();
    return user->getBlock() == &block && isConstant(user) == isConstant(op) &&
           (isPointwise(user) || mlir::isa<ReduceOp>(user)) &&
           llvm::all_of(op->getUses(), readsInPlace);
  }

  int64_t stageOf(Value value) const { return unitOf.lookup_or(value.getDefiningOp(), kOutside); }

  static SmallVector<mlir::OpOperand *> leavesOf(ArrayRef<Operation *> tree) {
    SmallVector<mlir::OpOperand *> leaves;
    for (Operation *op : tree)
      for (mlir::OpOperand &use : op->getOpOperands())
        if (!llvm::is_contained(tree, use.get().getDefiningOp()))
          leaves.push_back(&use);
    return leaves;
  }

  int64_t latestStage(ArrayRef<Operation *> tree) const {
    int64_t latest = kOutside;
    for (mlir::OpOperand *leaf : leavesOf(tree))
      latest = std::max(latest, stageOf(leaf->get()));
    return latest;
  }

  bool hasRoomFor(const Unit &unit, ArrayRef<Operation *> tree) const {
    return &unit - units.data() > fence && unit.isKernel &&
           isConstant(unit.ops.back()) == isConstant(tree.back()) &&
           unit.ops.size() + tree.size() <= (unit.hasSiblings ? kMaxSiblingOps : kMaxKernelOps);
  }

  bool canJoin(int64_t latest, ArrayRef<Operation *> tree) const {
    return latest != kOutside && hasRoomFor(units[latest], tree) &&
           llvm::all_of(leavesOf(tree), [&](mlir::OpOperand *leaf) {
             return stageOf(leaf->get()) != latest ||
                    (readsInPlace(*leaf) && !isView(leaf->get().getDefiningOp()));
           });
  }

  /// Whether `tree` makes bytes of a sum. Its user may run in a later kernel, and then it is the
  /// bytes that should be stored.
  bool endsSum(ArrayRef<Operation *> tree) const {
    if (!mlir::isa<QuantizeOp>(tree.back()))
      return false;
    int64_t latest = latestStage(tree);
    return canJoin(latest, tree) && !units[latest].reductions.empty();
  }

  /// Whether `tree` had better stay behind in the kernel of its operands, because `user` runs later
  /// and it is the only reason to store several of them.
  bool sparesStores(ArrayRef<Operation *> tree, Operation *user) const {
    int64_t stage = latestStage(tree);
    auto isLater = [&](Value operand) {
      auto other = waiting.find(operand.getDefiningOp());
      return (other == waiting.end() ? stageOf(operand) : latestStage(other->second)) > stage;
    };
    if (!canJoin(stage, tree) || llvm::none_of(user->getOperands(), isLater))
      return false;
    auto staysWithin = [&](Operation *reader) {
      return llvm::is_contained(tree, reader) || llvm::is_contained(units[stage].ops, reader);
    };
    llvm::SmallDenseSet<Value> spared;
    for (mlir::OpOperand *leaf : leavesOf(tree))
      if (stageOf(leaf->get()) == stage && llvm::all_of(leaf->get().getUsers(), staysWithin))
        spared.insert(leaf->get());
    return spared.size() > 1;
  }

  int64_t unitForPointwise(ArrayRef<Operation *> tree) {
    int64_t latest = latestStage(tree);
    return canJoin(latest, tree) ? latest : unitOfSiblings(tree, latest);
  }

  /// The kernel that reads other slices of the same tensor, or else a new one.
  int64_t unitOfSiblings(ArrayRef<Operation *> tree, int64_t latest) {
    Value whole = leavesOf(tree).front()->get();
    bool isPart = false;
    for (Operation *view; (view = whole.getDefiningOp()) && isView(view);
         whole = view->getOperand(0))
      isPart |= mlir::isa<SliceOp>(view);
    if (!isPart)
      return newUnit(/*isKernel=*/true);
    int64_t &chosen = partReader.try_emplace(whole, kOutside).first->second;
    if (chosen <= latest || !hasRoomFor(units[chosen], tree) ||
        shapeOf(units[chosen].ops.front()->getResult(0)) != shapeOf(tree.back()->getResult(0)))
      return chosen = newUnit(/*isKernel=*/true);
    units[chosen].hasSiblings = true;
    return chosen;
  }

  /// Joins the reductions that last read one of the same operands, if their loops are the same.
  void placeReduction(ReduceOp reduce, ArrayRef<Operation *> tree) {
    int64_t chosen = kOutside;
    for (mlir::OpOperand *leaf : leavesOf(tree)) {
      int64_t candidate = lastReader.lookup_or(leaf->get(), kOutside);
      if (candidate <= latestStage(tree) || splatOf(leaf->get()))
        continue;
      Unit &unit = units[candidate];
      ReduceOp sibling = unit.reductions.front();
      if (hasRoomFor(unit, tree) && unit.reductions.size() < kMaxReductions &&
          sibling.getInput().getType() == reduce.getInput().getType() &&
          sibling.getAxes() == reduce.getAxes())
        chosen = candidate;
    }
    if (chosen == kOutside)
      chosen = newUnit(/*isKernel=*/true);
    units[chosen].reductions.push_back(reduce);
    for (mlir::OpOperand *leaf : leavesOf(tree))
      lastReader[leaf->get()] = chosen;
    join(chosen, tree);
  }

  int64_t newUnit(bool isKernel) {
    units.emplace_back().isKernel = isKernel;
    return std::ssize(units) - 1;
  }

  void join(int64_t unit, ArrayRef<Operation *> ops) {
    for (Operation *op : ops) {
      units[unit].ops.push_back(op);
      unitOf[op] = unit;
    }
  }

  /// Moves everything to the end of the block, unit by unit, each view just before its first use.
  void rebuild() {
    for (Operation *source : sources)
      moveToEnd(source);
    for (Unit &unit : units) {
      for (Operation *op : unit.ops)
        op->walk([&](Operation *user) { bringViewsOf(user); });
      if (unit.isKernel)
        wrapInKernel(unit.ops);
      else
        moveToEnd(unit.ops.front());
    }
    for (Operation *unused : pendingViews)
      unused->dropAllReferences();
    for (Operation *unused : pendingViews)
      unused->erase();
  }

  void moveToEnd(Operation *op) { op->moveBefore(&block, block.end()); }

  void bringViewsOf(Operation *user) {
    for (Value operand : user->getOperands()) {
      SmallVector<Operation *> chain;
      for (Operation *view = operand.getDefiningOp(); view && pendingViews.erase(view);
           view = view->getOperand(0).getDefiningOp())
        chain.push_back(view);
      for (Operation *view : llvm::reverse(chain))
        moveToEnd(view);
    }
  }

  void wrapInKernel(ArrayRef<Operation *> ops) {
    auto isOutside = [&](Operation *user) { return !llvm::is_contained(ops, user); };
    SmallVector<Value> results;
    for (Operation *op : ops)
      if (op->use_empty() || llvm::any_of(op->getUsers(), isOutside))
        results.push_back(op->getResult(0));

    const auto *anchor = llvm::find_if(ops, llvm::IsaPred<ReduceOp>);
    mlir::Location location = (anchor == ops.end() ? ops.back() : *anchor)->getLoc();
    auto builder = mlir::OpBuilder::atBlockEnd(&block);
    auto kernel = builder.create<KernelOp>(location, mlir::ValueRange(results).getTypes());
    for (auto [inner, outer] : llvm::zip(results, kernel.getResults()))
      inner.replaceUsesWithIf(outer,
                              [&](mlir::OpOperand &use) { return isOutside(use.getOwner()); });
    mlir::Block *body = builder.createBlock(&kernel.getRegion());
    for (Operation *op : ops)
      op->moveBefore(body, body->end());
    builder.create<YieldOp>(location, results);
  }

  mlir::Block &block;
  const Constness &isConstant;
  std::vector<Unit> units;
  /// The latest unit that says something of sizes. Later ops count on it without using it.
  int64_t fence = kOutside;
  SmallVector<Operation *> sources;
  llvm::DenseMap<Operation *, int64_t> unitOf;
  /// Ops that go with their one user, each with the ops that go with it.
  llvm::DenseMap<Operation *, SmallVector<Operation *>> waiting;
  llvm::DenseMap<Value, int64_t> lastReader;
  llvm::DenseMap<Value, int64_t> partReader;
  llvm::DenseSet<Operation *> pendingViews;
};

struct FusePass : impl::FusePassBase<FusePass> {
  void transform() override {
    // No earlier, or the equal conversions of two products would be merged and go to memory.
    readFactorsNarrow(getOperation());
    dequantizeAtReaders(getOperation());
    // Inner blocks come first, while the values that they take from outside are as analysed.
    Constness isConstant(getOperation());
    SmallVector<mlir::Block *> blocks;
    getOperation().walk([&](mlir::Block *block) {
      if (!mlir::isa<KernelOp>(block->getParentOp()))
        blocks.push_back(block);
    });
    for (mlir::Block *block : blocks)
      Fuser(*block, isConstant).run();
  }
};

} // namespace
} // namespace benday
