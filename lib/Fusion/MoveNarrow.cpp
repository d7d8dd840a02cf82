#include "Narrow.h"

#include "benday/Fusion/Passes.h"

#include "llvm/ADT/TypeSwitch.h"

namespace benday {

using namespace fusion;

#define GEN_PASS_DEF_MOVENARROWPASS
#include "benday/Fusion/Passes.h.inc"

/// Before: reshape(dequantize(q))    After: dequantize(reshape(q))
static Tensor moveValues(Tensor moved) {
  std::optional<Narrow> x = Narrow::of(moved);
  return x && x->isQuantized() && !x->hasBlocks() ? x->widened() : Tensor();
}

/// The scales or zero points of what `op` gathers, one for each element. Null if an index changes
/// within a block.
static Tensor gatherParameter(Tensor parameter, GatherOp op) {
  auto axis = static_cast<int64_t>(op.getAxis());
  Tensor indices = withoutRepeats({parameter.builder(), op.getIndices()});
  Sizes table = shapeOf(op.getData()), shape = indices.shape();
  for (int64_t other : axisRange(0, parameter.rank())) {
    Size own = parameter.size(other);
    if (own != 1 && own != table[other] && (other == axis || shape[other] != 1))
      return {};
    if (own != 1 && other != axis)
      shape[other] = own;
  }
  Tensor found = parameter.size(axis) == 1 ? broadcast(parameter, shape)
                                           : gather(parameter, broadcast(indices, shape), axis);
  return repeatTo(found, shapeOf(op));
}

/// Before: gather(dequantize(table), i)    After: dequantize(gather(table, i))
static Tensor gatherValues(Builder &builder, GatherOp op) {
  std::optional<Narrow> table = Narrow::of({builder, op.getData()});
  if (!table || llvm::is_contained(shapeOf(op), 0))
    return {};
  table = table->withParameters([&](Tensor parameter) { return gatherParameter(parameter, op); });
  if (!table)
    return {};
  table->values =
      gather(table->values, {builder, op.getIndices()}, static_cast<int64_t>(op.getAxis()));
  return table->widened();
}

/// Whether every place of the window has an element that is not padding.
static bool alwaysMeetsInput(PoolOp op, PadOp padding) {
  Ints sizes = join({Ints(rankOf(op) - op.getSizes().size(), 1), op.getSizes()});
  return llvm::all_equal(join({op.getDilations(), 1})) &&
         llvm::all_equal(join({padding.getBetween(), 0})) &&
         llvm::all_of(llvm::zip(sizes, padding.getLow(), padding.getHigh()), [](const auto &each) {
           const auto &[size, low, high] = each;
           return low.most() < size && high.most() < size;
         });
}

/// Before: pool max(pad(dequantize(q), -inf))    After: dequantize(pool max(pad(q, lowest)))
static Tensor poolValues(Builder &builder, PoolOp op) {
  auto padding = op.getInput().getDefiningOp<PadOp>();
  if (padding &&
      (numberIn({builder, padding.getValue()}) != -INFINITY || !alwaysMeetsInput(op, padding)))
    padding = nullptr;
  std::optional<Narrow> x = Narrow::of({builder, padding ? padding.getInput() : op.getInput()});
  if (op.getCombiner() != Combiner::Max || !x || !x->isQuantized() || !x->isUniform() ||
      numberIn(x->scale).value_or(0) <= 0)
    return {};
  if (padding)
    x->values = pad(x->values, identity(builder, x->values.dtype(), Combiner::Max),
                    padding.getLow(), padding.getHigh());
  x->values = pool(Combiner::Max, x->values, op.getSizes(), op.getStrides(), op.getDilations());
  return x->widened();
}

/// Before: quantize(dequantize(q, s, z), s, z)    After: q
/// Before: quantize(concat(a, b))                 After: concat(quantize(a), quantize(b))
/// Null if neither applies.
static Tensor quantizeEarly(Tensor x, Tensor scale, Tensor zero) {
  std::optional<Narrow> source = Narrow::of(x);
  if (source && source->isQuantized() && source->values.dtype() == zero.dtype() &&
      areSame(source->scale, scale) && areSame(source->zero, zero))
    return source->values;
  auto joined = x.value().getDefiningOp<ConcatOp>();
  if (!joined || !joined->hasOneUse() || !Narrow{x, scale, zero}.isUniform())
    return {};
  Tensors parts = tensorsOf(x.builder(), joined.getInputs());
  for (Tensor &part : parts) {
    Tensor simpler = quantizeEarly(part, scale, zero);
    part = simpler ? simpler : quantize(part, scale, zero);
  }
  return concat(parts, static_cast<int64_t>(joined.getAxis()));
}

static Tensor simplifyQuantize(Builder &builder, Operation *op) {
  if (!mlir::isa<QuantizeOp>(op))
    return {};
  Tensors operands = tensorsOf(builder, op->getOperands());
  return quantizeEarly(operands[0], withoutRepeats(operands[1]), withoutRepeats(operands[2]));
}

static Tensor moveNarrow(Builder &builder, Operation *op) {
  return llvm::TypeSwitch<Operation *, Tensor>(op)
      .Case([&](GatherOp each) { return gatherValues(builder, each); })
      .Case([&](PoolOp each) { return poolValues(builder, each); })
      .Case<ReshapeOp, TransposeOp, SliceOp, SubsampleOp, PadOp, ConcatOp>([&](auto each) {
        return elementTypeOf(each).isInteger() ? Tensor() : moveValues({builder, each});
      })
      .Default(Tensor());
}

namespace {

struct MoveNarrowPass : impl::MoveNarrowPassBase<MoveNarrowPass> {
  void transform() override {
    // First, while a concatenation still shows its parts; then for what the moves bring together.
    replaceEachOp(getOperation(), simplifyQuantize);
    replaceEachOp(getOperation(), moveNarrow);
    replaceEachOp(getOperation(), simplifyQuantize);
  }
};

} // namespace
} // namespace benday
