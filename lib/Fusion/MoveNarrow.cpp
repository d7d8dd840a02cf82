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

/// Before: gather(dequantize(table), i)    After: dequantize(gather(table, i))
static Tensor gatherValues(Builder &builder, GatherOp op) {
  std::optional<Narrow> table = Narrow::of({builder, op.getData()});
  if (!table || table->hasBlocks())
    return {};
  auto axis = static_cast<int64_t>(op.getAxis());
  auto lookUp = [&](Tensor data) {
    bool isUniform = data.value() != table->values.value() && data.size(axis) == 1;
    return isUniform ? data : gather(data, {builder, op.getIndices()}, axis);
  };
  return table->mapped(lookUp).widened();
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
