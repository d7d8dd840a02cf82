#include "FoldedEdge.h"
#include "Prefetch.h"

#include "benday/Codegen/Passes.h"
#include "benday/Dialect/Contract.h"
#include "benday/Dialect/Machine.h"
#include "benday/Support/Resources.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/IR/Iterators.h"
#include "llvm/ADT/ScopeExit.h"

namespace benday {

using namespace codegen;

#define GEN_PASS_DEF_VECTORIZEPASS
#include "benday/Codegen/Passes.h.inc"

namespace {

/// Writes the loops of one kernel. `TileEvaluator` writes what is within them.
class LoopEmitter {
public:
  LoopEmitter(func::FuncOp function, const LoopNest &nest)
      : nest(nest), schedule(nest.schedule), prefetches(machineOf(function).hasCache()),
        builder(function.getLoc(), function.front().getTerminator()),
        tile{.origin = SmallVector<Value>(nest.axisCount()), .counts = Ints(nest.axisCount(), 1)} {
    if (schedule.alternates != 0)
      tile.direction = apply<arith::SubIOp>(
          index(1), apply<arith::MulIOp>(apply<arith::AndIOp>(nest.step, index(1)), index(2)));
    if (schedule.parts > 1) {
      (void)function.insertArgument(function.getNumArguments(), builder.getIndexType(), {},
                                    function.getLoc());
      part = function.getArguments().back();
    }
  }

  void run() {
    loopOver(0, nest.outerCount(), {}, [&](const Values &) {
      if (prefetches)
        prefetchResults(builder, nest, tile);
      storeResults(nest.reduction ? reduce() : Values());
      return Values();
    });
  }

private:
  using Values = SmallVector<Value>;
  using Body = llvm::function_ref<Values(const Values &)>;

  Value index(int64_t number) { return builder.create<arith::ConstantIndexOp>(number); }

  template <typename Op>
  Value apply(Value a, Value b) {
    return builder.createOrFold<Op>(a, b);
  }

  /// Runs `body` on each tile of the axes from `axis` up to `end`, passing `carried` along.
  Values loopOver(int64_t axis, int64_t end, const Values &carried, Body body) {
    if (axis == end)
      return body(carried);
    auto inner = [&](const Values &values) { return loopOver(axis + 1, end, values, body); };
    if (axis == schedule.restartAxis)
      return addShortSums(axis, carried, inner);
    auto [first, last] = axis == schedule.split ? shareOf(axis) : std::pair(index(0), sizeOf(axis));
    return cover(axis, first, last, carried, inner);
  }

  Value sizeOf(int64_t axis) {
    return mlir::getValueOrCreateConstantIndexOp(builder, builder.getLoc(), nest.sizes[axis]);
  }

  /// Where this thread's part of `axis` begins and ends.
  std::pair<Value, Value> shareOf(int64_t axis) {
    Value size = sizeOf(axis);
    Value step = index(schedule.tile[axis]);
    Value tiles =
        apply<arith::DivUIOp>(apply<arith::AddIOp>(size, index(schedule.tile[axis] - 1)), step);
    auto startOf = [&](Value which) {
      Value before =
          apply<arith::DivUIOp>(apply<arith::MulIOp>(tiles, which), index(schedule.parts));
      return apply<arith::MulIOp>(before, step);
    };
    return {startOf(part),
            apply<arith::MinSIOp>(startOf(apply<arith::AddIOp>(part, index(1))), size)};
  }

  /// Reduces each stretch of `axis` by itself, and merges it into `totals`.
  Values addShortSums(int64_t axis, const Values &totals, Body body) {
    Value size = sizeOf(axis);
    Value length = index(schedule.restartAfter);
    auto op = builder.create<scf::ForOp>(
        index(0), size, length, totals,
        [&](mlir::OpBuilder &, mlir::Location, Value first, mlir::ValueRange sofar) {
          Value last = apply<arith::MinSIOp>(apply<arith::AddIOp>(first, length), size);
          Values sums = cover(axis, first, last, emptySums(), body);
          for (auto [i, sum] : llvm::enumerate(sums))
            sum = merge(i, sofar[i], sum);
          builder.create<scf::YieldOp>(sums);
        });
    return op.getResults();
  }

  /// Runs `body` on the tiles of `axis` from `first`, which starts one, up to `last`.
  Values cover(int64_t axis, Value first, Value last, Values carried, Body body) {
    Value size = sizeOf(axis);
    Value edge =
        apply<arith::SubIOp>(size, apply<arith::RemUIOp>(size, index(schedule.tile[axis])));
    std::optional<int64_t> fixed = mlir::getConstantIntValue(size);
    if (!fixed || *fixed >= schedule.tile[axis])
      carried =
          loop(axis, first, apply<arith::MinSIOp>(last, edge), schedule.tile[axis], carried, body);
    first = apply<arith::MaxSIOp>(first, edge);
    // What is left over is one smaller tile, or where only run time knows how much, several.
    if (fixed) {
      int64_t rest = *fixed % schedule.tile[axis];
      return rest == 0 ? carried : loop(axis, first, last, rest, carried, body);
    }
    last = apply<arith::MaxSIOp>(first, last);
    auto coverWith = [&](int64_t count) {
      Value beyond = apply<arith::RemUIOp>(apply<arith::SubIOp>(last, first), index(count));
      Value stop = apply<arith::SubIOp>(last, beyond);
      carried = loop(axis, std::exchange(first, stop), stop, count, carried, body);
    };
    // CPUs with such long vectors have masked moves.
    constexpr int64_t kLeastMaskedWidth = 8;
    if (axis == schedule.lanes && schedule.width >= kLeastMaskedWidth) {
      if (takesPairs())
        coverWith(2 * schedule.width);
      auto leave = llvm::make_scope_exit([&] { tile.lanesLeft = nullptr; });
      return loop(axis, first, last, schedule.width, carried, [&](const Values &values) {
        Value left = apply<arith::SubIOp>(last, tile.origin[axis]);
        tile.lanesLeft = apply<arith::MinSIOp>(left, index(schedule.width));
        return body(values);
      });
    }
    llvm::for_each(smallerTiles(axis), coverWith);
    return carried;
  }

  /// With few rows, the sums of a single vector would wait for each other.
  bool takesPairs() const {
    constexpr int64_t kFewRows = 4;
    int64_t lanes = schedule.tile[schedule.lanes];
    return nest.reduction && !lanesReduce() && lanes > 2 * schedule.width &&
           elementCount(IntsRef(schedule.tile).take_front(nest.outerCount())) <= kFewRows * lanes;
  }

  /// Each tile of a sum reads all that its rows share, such as the weights, so few tiles are worth
  /// their code. Elsewhere single steps will do.
  Ints smallerTiles(int64_t axis) const {
    int64_t whole = schedule.tile[axis];
    Ints counts;
    if (axis == schedule.lanes && nest.reduction && whole > schedule.width)
      counts.push_back(schedule.width);
    if (axis != schedule.lanes && nest.reduction && axis < nest.outerCount())
      for (int64_t count = (whole + 1) / 2; count > 1; count = (count + 1) / 2)
        counts.push_back(count);
    if (whole > 1)
      counts.push_back(1);
    return counts;
  }

  Values loop(int64_t axis, Value first, Value last, int64_t count, const Values &carried,
              Body body) {
    tile.counts[axis] = count;
    std::optional<int64_t> from = mlir::getConstantIntValue(first);
    if (from && mlir::getConstantIntValue(last) == *from + count) {
      tile.origin[axis] = first;
      return body(carried);
    }
    auto op = builder.create<scf::ForOp>(
        first, last, index(count), carried,
        [&](mlir::OpBuilder &, mlir::Location, Value origin, mlir::ValueRange arguments) {
          tile.origin[axis] = origin;
          if (axis == 0 && tile.direction) {
            Value mirrored = apply<arith::SubIOp>(apply<arith::AddIOp>(first, last),
                                                  apply<arith::AddIOp>(origin, index(count)));
            Value isBackwards =
                builder.create<arith::CmpIOp>(arith::CmpIPredicate::slt, tile.direction, index(0));
            tile.origin[axis] = builder.create<arith::SelectOp>(isBackwards, mirrored, origin);
          }
          builder.create<scf::YieldOp>(body(arguments));
        });
    return op.getResults();
  }

  SmallVector<TileCell> resultCells() const {
    return TileEvaluator::cellsOf(nest, tile, 0, nest.outerCount());
  }
  bool lanesReduce() const { return schedule.lanes >= nest.outerCount(); }

  vector::CombiningKind kindOf(size_t sum) const {
    return nest.accumulators[sum % nest.accumulators.size()].kind;
  }
  Value merge(size_t sum, Value a, Value b) {
    return vector::makeArithReduction(builder, builder.getLoc(), kindOf(sum), a, b);
  }

  /// The sums of the tile before their first terms, by chain, then by cell, then by accumulator.
  Values emptySums() {
    SmallVector<TileCell> cells = resultCells();
    TileEvaluator evaluator(builder, nest, tile);
    Values starts;
    for (size_t i = 0; i < schedule.chains * cells.size(); ++i)
      for (const LoopNest::Accumulator &accumulator : nest.accumulators)
        starts.push_back(evaluator.evaluateWide(accumulator.start, cells.front()));
    return starts;
  }

  /// The totals of the tile, by cell and then by accumulator.
  Values reduce() {
    SmallVector<TileCell> cells = resultCells();
    Values sums = loopOver(nest.outerCount(), nest.axisCount(), emptySums(),
                           [&](const Values &sofar) { return accumulate(cells, sofar); });

    size_t chainLength = sums.size() / schedule.chains;
    for (size_t i = sums.size(); i-- > chainLength;) {
      Value &earlier = sums[(i / chainLength - 1) / 2 * chainLength + i % chainLength];
      earlier = merge(i, earlier, sums[i]);
    }
    sums.truncate(chainLength);
    FoldedEdge(builder, nest, tile, cells).unfold(sums);
    if (lanesReduce())
      for (auto [i, sum] : llvm::enumerate(sums))
        sum = builder.create<vector::ReductionOp>(kindOf(i), sum, arith::FastMathFlags::reassoc);
    return sums;
  }

  /// Each pair of a cell and an accumulator, as its index among the sums. What the outer of the
  /// two orders shares is loaded once and dropped; what the inner shares stays in registers. So
  /// the rows go inside when there are fewer of them than vectors.
  SmallVector<size_t> orderOfSums(ArrayRef<TileCell> cells) const {
    size_t count = nest.accumulators.size();
    auto order = llvm::to_vector(llvm::seq(cells.size() * count));
    if (schedule.lanes == Schedule::kNone)
      return order;
    // In the order in which packed vectors lie, or the CPU would not fetch them ahead.
    auto vectorOf = [&](size_t i) {
      return std::pair(i % count, cells[i / count][schedule.lanes]);
    };
    size_t rows = llvm::count_if(order, [&](size_t i) { return vectorOf(i) == vectorOf(0); });
    if (rows <= order.size() / rows)
      std::ranges::stable_sort(order, {}, vectorOf);
    return order;
  }

  Values accumulate(ArrayRef<TileCell> cells, Values sums) {
    mlir::Block *body = linalg::GenericOp(nest.reduction).getBody();
    size_t count = nest.accumulators.size();
    if (prefetches)
      prefetchTerms(builder, nest, tile);
    TileEvaluator evaluator(builder, nest, tile);
    for (auto [turn, step] :
         llvm::enumerate(TileEvaluator::cellsOf(nest, tile, nest.outerCount(), nest.axisCount()))) {
      FoldedEdge edge(builder, nest, tile, cells);
      auto inStep = [&](size_t index) -> TileCell {
        return join({IntsRef(cells[index]).take_front(nest.outerCount()),
                     IntsRef(step).drop_front(nest.outerCount())});
      };
      for (size_t i : orderOfSums(cells)) {
        Value &sum = sums[turn % schedule.chains * cells.size() * count + i];
        Value yielded = body->getTerminator()->getOperand(i % count);
        if (std::optional<ArrayRef<size_t>> rows = edge.groupOf(i / count)) {
          auto factor = [&](unsigned which) {
            return edge.fold(llvm::map_to_vector(*rows, [&](size_t row) {
              return evaluator.evaluateWide(yielded.getDefiningOp()->getOperand(which),
                                            inStep(row));
            }));
          };
          if (!rows->empty()) {
            Value left = factor(0);
            sum = builder.create<vector::FMAOp>(left, factor(1), sum);
          }
          continue;
        }
        TileCell cell = inStep(i / count);
        evaluator.bind(body->getArguments().take_back(count)[i % count], cell, sum);
        Value next = evaluator.evaluateWide(yielded, cell);
        if (lanesReduce() && tile.lanesLeft) {
          next = builder.create<arith::SelectOp>(evaluator.mask(), next, sum);
        } else if (lanesReduce() && evaluator.liveLanes(cell) < schedule.width) {
          Ints mask = axisRange(0, evaluator.liveLanes(cell));
          llvm::append_range(mask,
                             axisRange(schedule.width + std::ssize(mask), 2 * schedule.width));
          next = builder.create<vector::ShuffleOp>(next, sum, mask);
        }
        sum = next;
      }
    }
    return sums;
  }

  void storeResults(ArrayRef<Value> totals) {
    mlir::Block *body = linalg::GenericOp(nest.results).getBody();
    auto yielded = body->getTerminator()->getOperands();
    TileEvaluator evaluator(builder, nest, tile);
    for (const TileCell &cell : resultCells()) {
      for (size_t i : llvm::seq(nest.accumulators.size()))
        evaluator.bind(body->getArgument(i), cell, totals.consume_front());
      // Every load of a cell comes before its stores, since a state may be updated in place.
      Values results = llvm::map_to_vector(
          yielded, [&](Value value) { return evaluator.evaluate(value, cell); });
      for (auto [argument, result] :
           llvm::zip(body->getArguments().take_back(results.size()), results))
        evaluator.store(nest.streams.at(argument), cell, result);
      for (auto store : body->getOps<memref::StoreOp>())
        evaluator.store(store, cell);
    }
  }

  const LoopNest &nest;
  const Schedule &schedule;
  bool prefetches;
  mlir::ImplicitLocOpBuilder builder;
  Tile tile;
  Value part;
};

struct VectorizePass : impl::VectorizePassBase<VectorizePass> {
  void runOnOperation() override {
    llvm::StringMap<int64_t> partsOf;
    for (auto function : getOperation().getOps<func::FuncOp>()) {
      if (function.getOps<linalg::GenericOp>().empty())
        continue;
      std::optional<LoopNest> nest = LoopNest::read(function);
      auto emit = [&] {
        requireRoom("vectorizing");
        LoopEmitter(function, *nest).run();
      };
      if (!nest || mlir::failed(reportRefusals(emit, [&] { return function.getLoc(); })))
        return signalPassFailure();
      eraseLinalg(function);
      partsOf[function.getName()] = nest->schedule.parts;
    }
    for (auto function : getOperation().getOps<func::FuncOp>())
      function.walk([&](func::CallOp call) {
        if (int64_t parts = partsOf.lookup(call.getCallee()); parts > 1)
          callInParallel(call, parts);
      });
  }

  static void eraseLinalg(func::FuncOp function) {
    function.walk<mlir::WalkOrder::PostOrder, mlir::ReverseIterator>([](Operation *op) {
      if (mlir::isa<linalg::LinalgOp>(op) ||
          (op->getNumResults() > 0 && mlir::isOpTriviallyDead(op)))
        op->erase();
    });
  }

  static void callInParallel(func::CallOp call, int64_t parts) {
    mlir::ImplicitLocOpBuilder builder(call.getLoc(), call);
    auto index = [&](int64_t number) -> Value {
      return builder.create<arith::ConstantIndexOp>(number);
    };
    auto loop = builder.create<scf::ParallelOp>(index(0), index(parts), index(1));
    call->moveBefore(loop.getBody()->getTerminator());
    call.getOperandsMutable().append(loop.getInductionVars());
  }
};

} // namespace
} // namespace benday
