#include "Narrow.h"

#include "benday/Fusion/Constness.h"
#include "benday/Fusion/Passes.h"

#include "llvm/ADT/TypeSwitch.h"

namespace benday {

using namespace fusion;

#define GEN_PASS_DEF_FOLDSCALESPASS
#include "benday/Fusion/Passes.h.inc"

namespace {

/// `x`, kept from `low` to `high`.
struct Clamped {
  Tensor x;
  double low = -INFINITY, high = INFINITY;

  /// Takes one limit off `x`, if it ends in one.
  bool peel() {
    Operation *op = x.value().getDefiningOp();
    if (!mlir::isa_and_present<ReluOp, SelectOp>(op))
      return false;
    Tensor inner(x.builder(), op->getOperands().back());
    std::optional<double> limit = 0;
    bool isLower = true;
    if (auto choice = mlir::dyn_cast<SelectOp>(op)) {
      auto less = choice.getCondition().getDefiningOp<LessOp>();
      if (!less || !llvm::is_contained(less.getOperands(), inner.value()))
        return false;
      isLower = less.getLhs() == inner.value();
      limit = numberIn({x.builder(), choice.getOnTrue()});
      if (limit != numberIn({x.builder(), isLower ? less.getRhs() : less.getLhs()}))
        return false;
    }
    if (!limit || !(*limit >= low && *limit <= high))
      return false;
    (isLower ? low : high) = *limit;
    x = inner;
    return true;
  }
};

class ScaleFolder {
public:
  explicit ScaleFolder(Operation *function) : isConstant(function) {}

  /// Before: quantize(relu(cast(sums) * s + bias), t, -128)
  /// After:  quantize(cast(sums) * (s / t) + bias / t, 1, -128)
  Tensor fold(Builder &builder, QuantizeOp op) const {
    Tensor scale = withoutRepeats({builder, op.getScale()}), zero(builder, op.getZero());
    std::optional<double> step = numberIn(scale), offset = numberIn(zero);
    if (isConstant(op.getResult()) || !step || !offset || !std::isnormal(*step) || *step < 0)
      return {};
    Clamped real{{builder, op.getInput()}};
    while (real.peel()) {
    }
    Tensor steps = divided(real.x, *step);
    if (!steps)
      return {};
    auto extreme = [&](Combiner start) {
      return *numberIn(identity(builder, zero.dtype(), start));
    };
    if (double low = real.low / *step; std::nearbyint(low) + *offset > extreme(Combiner::Max))
      steps = select(steps < low, low, steps);
    if (double high = real.high / *step; std::nearbyint(high) + *offset < extreme(Combiner::Min))
      steps = select(steps > high, high, steps);
    return quantize(steps, 1, zero);
  }

private:
  /// `x / divisor` for no more work than `x` takes. Null unless `x` is a few sums of scaled
  /// integers and constants: whoever quantises any other number can tell how it was rounded.
  Tensor divided(Tensor x, double divisor, int depth = 0) const {
    constexpr int kMostDepth = 8;
    Operation *op = x.value().getDefiningOp();
    if (!op || depth > kMostDepth || x.dtype() != DType::Float32)
      return {};
    if (isConstant(op))
      return broadcast(withoutRepeats(x) / divisor, x.shape());
    Tensors operands = tensorsOf(x.builder(), op->getOperands());
    auto inner = [&](int64_t index, double by) { return divided(operands[index], by, depth + 1); };
    auto isWidened = [&](Tensor each) {
      auto conversion = each.value().getDefiningOp<CastOp>();
      return conversion && elementTypeOf(conversion.getInput()).isInteger();
    };
    return llvm::TypeSwitch<Operation *, Tensor>(op)
        .Case([&](DequantizeOp) {
          Tensor scale = isConstant(operands[1].value()) ? inner(1, divisor) : Tensor();
          return scale ? dequantize(operands[0], scale, operands[2]) : scale;
        })
        .Case<AddOp, SubOp>([&](auto) {
          Tensor a = inner(0, divisor), b = a ? inner(1, divisor) : a;
          return !b ? b : mlir::isa<AddOp>(op) ? a + b : a - b;
        })
        .Case([&](MulOp) {
          if (isWidened(operands[0]) && isConstant(operands[1].value()))
            return operands[0] * divided(operands[1], divisor);
          Tensor a = inner(0, divisor);
          return a ? a * operands[1] : a;
        })
        .Case([&](DivOp) {
          std::optional<double> count = numberIn(operands[1]);
          return count && std::isnormal(*count) ? inner(0, divisor * *count) : Tensor();
        })
        .Case([&](ReshapeOp) {
          Tensor a = inner(0, divisor);
          return a ? reshape(a, x.shape()) : a;
        })
        .Case([&](TransposeOp each) {
          Tensor a = inner(0, divisor);
          return a ? transpose(a, each.getPerm()) : a;
        })
        .Default(Tensor());
  }

  Constness isConstant;
};

struct FoldScalesPass : impl::FoldScalesPassBase<FoldScalesPass> {
  void transform() override {
    ScaleFolder folder(getOperation());
    replaceEachOp(getOperation(), [&](Builder &builder, Operation *op) {
      auto conversion = mlir::dyn_cast<QuantizeOp>(op);
      return conversion ? folder.fold(builder, conversion) : Tensor();
    });
  }
};

} // namespace
} // namespace benday
