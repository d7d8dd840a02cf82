#include "Narrow.h"

#include "benday/Dialect/Composites.h"
#include "benday/Dialect/Machine.h"
#include "benday/Fusion/Passes.h"

#include "mlir/Dialect/Utils/StructuredOpsUtils.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/SetVector.h"

#include <cfloat>

namespace benday {

using namespace fusion;

#define GEN_PASS_DEF_ATTENTIONPASS
#include "benday/Fusion/Passes.h.inc"

/// A score that lies so far below another gets no weight, whatever is added to it.
constexpr double kHidingDepth = 1e29;
/// Fewer queries than this would not fill the tiles of a block.
constexpr int64_t kLeastBlock = 64;

/// Whether `op` works on each score alone, and leaves the queries and the keys as its last axes.
static bool keepsScores(Operation *op) {
  if (!mlir::isa<ReshapeOp>(op))
    return isElementwise(op);
  Sizes before = shapeOf(op->getOperand(0)), after = shapeOf(op->getResult(0));
  return before.size() >= 2 && after.size() >= 2 && before.take_back(2) == after.take_back(2);
}

/// The `x` of `select(isNaN(x), 0, x)`, which is how PyTorch lets a query see no key at all.
static Value beforeZeroingNaNs(Builder &builder, Value value) {
  auto choice = value.getDefiningOp<SelectOp>();
  auto negation = choice ? choice.getOperand(0).getDefiningOp<XorOp>() : XorOp();
  auto test = negation ? negation.getLhs().getDefiningOp<EqualOp>() : EqualOp();
  if (!test || numberIn({builder, negation.getRhs()}).value_or(0) == 0 ||
      numberIn({builder, choice.getOperand(1)}) != 0 ||
      !llvm::all_equal({test.getOperand(0), test.getOperand(1), choice.getOperand(2)}))
    return value;
  return choice.getOperand(2);
}

namespace {

/// What some of the keys give each query: their greatest score, the sum of `exp(score - peak)`, and
/// the values mixed by those powers. The first two have one column.
struct Share {
  Tensor peak, total, mixed;

  /// That of these keys and the `next` together.
  Share operator+(const Share &next) const {
    Tensor higher = max(peak, next.peak), own = exp(peak - higher), other = exp(next.peak - higher);
    auto byRow = [&](Tensor x) { return reshape(x, join({mixed.shape().drop_back(), 1})); };
    return {higher, total * own + next.total * other,
            mixed * byRow(own) + next.mixed * byRow(other)};
  }
};

/// `mix(softmax(scores), values)`, where nothing else reads what lies between the two products.
class Attention {
public:
  static std::optional<Attention> around(SoftmaxOp softmax) {
    Attention attention;
    attention.softmax = softmax;
    if (softmax.getAxes() != IntsRef(rankOf(softmax) - 1) || !elementTypeOf(softmax).isF32())
      return std::nullopt;
    Operation *last = softmax;
    while (last == softmax || keepsScores(last)) {
      if (last->use_empty() || last->getBlock() != softmax->getBlock())
        return std::nullopt;
      last = *last->user_begin();
    }
    attention.mix = mlir::dyn_cast<MatMulOp>(last);
    llvm::DenseMap<Value, bool> known;
    if (!attention.mix || last->getBlock() != softmax->getBlock() ||
        !attention.gather(attention.mix.getLhs(), known) || !attention.between.contains(softmax))
      return std::nullopt;
    for (Operation *op : attention.between)
      for (mlir::OpOperand &use : op->getUses())
        if (&use != &attention.mix.getLhsMutable() &&
            (!attention.between.contains(use.getOwner()) || mlir::isa<MatMulOp>(use.getOwner())))
          return std::nullopt;
    return attention;
  }

  void rewrite() {
    Builder builder(mix.getLoc(), mix);
    Size queries = shapeOf(softmax).take_back(2).front(), keys = shapeOf(softmax).back();
    auto whole = [&] { return Tensors{attend(builder, 0, queries, keys)}; };
    // Each block is code of its own, which for sizes that only a call tells is slow to compile.
    int64_t blocks = std::min<int64_t>(queries.usual() / kLeastBlock, queries.isFixed() ? 8 : 4);
    bool maySkip = blocks > 2 && (keys - queries).least() >= 0 && keepsZeros(builder, mix.getLhs());
    Tensor mask = maySkip ? maskIn(builder, softmax.getInput()) : Tensor();
    auto inBlocks = [&] {
      Tensors parts;
      for (int64_t block : llvm::seq(blocks)) {
        Size first = floorDiv(queries * block, blocks),
             end = floorDiv(queries * (block + 1), blocks);
        parts.push_back(attend(builder, first, end - first, keys - queries + end));
      }
      return Tensors{concat(parts, -2)};
    };
    Tensors result;
    if (mask && mask.shape().take_back(2) == Sizes{queries, keys})
      result = ifElse(hidesLaterKeys(mask) & (sizeScalar(builder, queries) >= 2 * kLeastBlock),
                      inBlocks, whole);
    else
      result = whole();
    mix.replaceAllUsesWith(result.front().value());
  }

private:
  /// Whether `value` follows from the scores. If so, its op is `between` afterwards.
  bool gather(Value value, llvm::DenseMap<Value, bool> &known) {
    constexpr size_t kMostValues = 64;
    if (auto found = known.find(value); found != known.end())
      return found->second;
    known[value] = false;
    Operation *op = value.getDefiningOp();
    if (!op || op->getBlock() != softmax->getBlock() || known.size() > kMostValues)
      return false;
    bool follows = mlir::isa<MatMulOp>(op) && op->isBeforeInBlock(softmax);
    if (op == softmax || keepsScores(op))
      for (Value operand : op->getOperands())
        follows |= gather(operand, known);
    if (follows)
      between.insert(op);
    return known[value] = follows;
  }

  bool isScores(Value value) const { return between.contains(value.getDefiningOp()); }

  /// What the last sums and choices that lead to `value` make of scores of zero. Null if it has
  /// none.
  Tensor maskIn(Builder &builder, Value value) {
    Operation *op = value.getDefiningOp();
    if (!mlir::isa<AddOp, SelectOp>(op) ||
        llvm::count_if(op->getOperands(), [&](Value each) { return isScores(each); }) != 1 ||
        (mlir::isa<SelectOp>(op) && isScores(op->getOperand(0))))
      return {};
    Tensors parts = llvm::map_to_vector(op->getOperands(), [&](Value operand) {
      return isScores(operand) ? maskIn(builder, operand) : withoutRepeats({builder, operand});
    });
    if (mlir::isa<AddOp>(op))
      return addAll(llvm::filter_to_vector(parts, [](Tensor part) { return bool(part); }));
    auto orZero = [](Tensor part) { return part ? Operand(part) : Operand(0); };
    return select(parts[0], orZero(parts[1]), orZero(parts[2]));
  }

  /// Whether `weights` are zero wherever the softmax is.
  bool keepsZeros(Builder &builder, Value weights) {
    Operation *op = weights.getDefiningOp();
    auto holds = [&](Value operand) { return keepsZeros(builder, operand); };
    if (!isScores(weights) || op == softmax)
      return op == softmax || numberIn({builder, weights}) == 0;
    if (mlir::isa<SelectOp>(op))
      return llvm::all_of(op->getOperands().drop_front(), holds);
    return mlir::isa<ReshapeOp, CastOp, MulOp>(op) && llvm::any_of(op->getOperands(), holds);
  }

  /// A row that is masked all over hides nothing, since each of its keys then counts alike.
  static Tensor hidesLaterKeys(Tensor mask) {
    Size past = mask.size(-1) - mask.size(-2);
    Tensor depth = reduceKeepingAxes(Combiner::Max, mask, -1) - mask;
    Tensor isEarlier =
        indexAlong(mask, mask.rank() - 1) <= indexAlong(mask, mask.rank() - 2) + past;
    return reduce(Combiner::Min, isEarlier | (depth >= kHidingDepth), axisRange(0, mask.rank()));
  }

  /// What the attention reads: the queries, keys and values, and whatever changes the scores.
  SmallVector<mlir::OpOperand *> operands() {
    SmallVector<mlir::OpOperand *> found;
    for (Operation *op : between)
      for (mlir::OpOperand &use : op->getOpOperands())
        if (!isScores(use.get()))
          found.push_back(&use);
    found.push_back(&mix.getRhsMutable());
    return found;
  }

  /// The axes of an operand that run along the queries and the keys. 0 if it has none.
  std::pair<int64_t, int64_t> axesOf(mlir::OpOperand *use) {
    if (!mlir::isa<MatMulOp>(use->getOwner()))
      return {-2, -1};
    if (use->getOperandNumber() == 0)
      return {-2, 0};
    return {0, use->getOwner() == mix ? -2 : -1};
  }

  /// The part of each operand for some queries and keys.
  using Parts = llvm::MapVector<mlir::OpOperand *, Tensor>;

  Parts narrowKeys(Parts parts, const Size &first, const Size &count) {
    for (auto &[use, part] : parts)
      if (int64_t axis = axesOf(use).second)
        part = narrow(part, axis, first, count);
    return parts;
  }

  /// The result for `count` queries from `first` on, which look only at the first `keys`.
  Tensor attend(Builder &builder, const Size &first, const Size &count, const Size &keys) {
    Parts parts;
    for (mlir::OpOperand *use : operands()) {
      Tensor whole(builder, use->get());
      parts[use] = axesOf(use).first ? narrow(whole, -2, first, count) : whole;
    }
    parts = narrowKeys(parts, 0, keys);
    Value weights = mix.getLhs();
    while (weights.getDefiningOp<ReshapeOp>())
      weights = weights.getDefiningOp()->getOperand(0);
    // The division waits for the result, if that is smaller than the scores.
    if (beforeZeroingNaNs(builder, weights) != softmax ||
        shapeOf(mix).back().usual() >= keys.usual())
      return mixValues(compute(parts, mix.getLhs()), parts);
    Share all = shareByBlocks(parts, count, keys);
    Tensor total = reshape(all.total, join({all.mixed.shape().drop_back(), 1}));
    // Without any key, the result is an empty sum.
    Tensor result = all.mixed * (1 / (total + larger(1 - keys, 0)));
    return weights == softmax ? result : select(total > 0, result, 0);
  }

  /// The part of `scores`, which is a result of one of the ops `between`.
  Tensor compute(const Parts &parts, Value scores) {
    Builder &builder = parts.front().second.builder();
    llvm::DenseMap<Value, Tensor> known;
    for (const auto *next = between.begin(); !known.contains(scores); ++next) {
      Operation *op = *next;
      builder.setLoc(op->getLoc());
      Tensors inputs = llvm::map_to_vector(op->getOpOperands(), [&](mlir::OpOperand &use) {
        return isScores(use.get()) ? known[use.get()] : parts.lookup(&use);
      });
      Sizes shape = join({shapeOf(op->getResult(0)).drop_back(2), inputs.front().size(-2),
                          inputs.back().size(-1)});
      auto type = tensorType(shape, elementTypeOf(op->getResult(0)));
      known[op->getResult(0)] = {builder,
                                 mlir::clone(builder, op, type, valuesOf(inputs))->getResult(0)};
    }
    return known[scores];
  }

  Tensor mixValues(Tensor weights, const Parts &parts) {
    weights.builder().setLoc(mix.getLoc());
    return matMul(reshape(weights, join({shapeOf(mix).drop_back(2), weights.shape().take_back(2)})),
                  parts.back().second);
  }

  Share shareOf(const Parts &parts) {
    Tensor scores = compute(parts, softmax.getInput());
    scores.builder().setLoc(softmax.getLoc());
    // Keys that are all hidden by minus infinity must give nothing, and not NaN.
    Tensor peak = unsqueeze(max(reduce(Combiner::Max, scores, -1), -FLT_MAX), -1);
    Tensor powers = exp(scores - peak), total = unsqueeze(sum(powers, -1), -1);
    return {peak, total, mixValues(powers, parts)};
  }

  /// Many queries go through many keys in a loop, a block at a time. The keys and values of a
  /// block stay in the cache while bands of queries pass, and only its scores exist.
  ///
  /// With blocks of 512, the 1,500 keys are a first block of 476 and then two steps.
  Share shareByBlocks(const Parts &parts, const Size &queries, const Size &keys) {
    Machine machine = machineOf(mix);
    int64_t keyBytes = 2 * shapeOf(mix).back().usual() * int64_t{sizeof(float)};
    auto block = static_cast<int64_t>(llvm::bit_floor<uint64_t>(std::clamp(
        machine.cacheBytes / 4 / std::max<int64_t>(keyBytes, 1), kLeastBlock, machine.panelTerms)));
    if (queries.usual() < kLeastBlock / 2 || keys.usual() <= 2 * block)
      return shareOf(parts);

    Size steps = floorDiv(larger(keys - block / 2, 0), block), first = keys - steps * block;
    Parts within = narrowKeys(parts, 0, first);
    Share start = shareOf(within);
    SmallVector<mlir::OpOperand *> moving;
    Tensors sequences;
    for (const auto &[use, part] : parts) {
      int64_t axis = axesOf(use).second;
      Tensor few = within[use] = withoutRepeats(part);
      if (axis == 0 || few.size(axis) == 1)
        continue;
      axis += few.rank();
      Sizes shape = few.shape();
      shape = join({shape.take_front(axis), steps, block, shape.drop_front(axis + 1)});
      moving.push_back(use);
      sequences.push_back(
          moveAxis(reshape(narrow(few, axis, first, steps * block), shape), axis, 0));
    }
    // The operands may all be the same for each key.
    sequences.push_back(iota(start.peak.builder(), steps));
    auto takeBlock = [&](ArrayRef<Tensor> states, ArrayRef<Tensor> blocks) {
      for (auto [use, part] : llvm::zip(moving, blocks))
        within[use] = part;
      for (auto &[use, part] : within) {
        Sizes shape = parts.lookup(use).shape();
        if (int64_t axis = axesOf(use).second)
          shape = setAxes(shape, axis + part.rank(), block);
        part = broadcast(part, shape);
      }
      Share next = Share{states[0], states[1], states[2]} + shareOf(within);
      return Tensors{next.peak, next.total, next.mixed};
    };
    Tensors last =
        scan({start.peak, start.total, start.mixed}, sequences, /*reverse=*/false, takeBlock);
    return {last[0], last[1], last[2]};
  }

  SoftmaxOp softmax;
  MatMulOp mix;
  /// From the product that gives the scores on, each after its operands.
  llvm::SetVector<Operation *> between;
};

struct AttentionPass : impl::AttentionPassBase<AttentionPass> {
  void transform() override {
    SmallVector<SoftmaxOp> candidates;
    getOperation().walk([&](SoftmaxOp op) { candidates.push_back(op); });
    for (SoftmaxOp op : candidates)
      if (std::optional<Attention> attention = Attention::around(op))
        attention->rewrite();
  }
};

} // namespace
} // namespace benday
