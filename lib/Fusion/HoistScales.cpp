#include "Gates.h"
#include "Narrow.h"

#include "benday/Dialect/Composites.h"
#include "benday/Fusion/Passes.h"

#include "mlir/Dialect/Utils/StructuredOpsUtils.h"
#include "llvm/ADT/TypeSwitch.h"

namespace benday {

using namespace fusion;

#define GEN_PASS_DEF_HOISTSCALESPASS
#include "benday/Fusion/Passes.h.inc"

static std::optional<Narrow> quantizedFrom(Tensor x) {
  std::optional<Narrow> found = Narrow::of(x);
  return found && found->isQuantized() ? found : std::nullopt;
}

/// `x`, if it is quantised and its scale and zero point can leave a sum along `axes`.
static std::optional<Narrow> uniformAlong(Tensor x, IntsRef axes) {
  std::optional<Narrow> found = quantizedFrom(x);
  return found && found->isUniformAlong(axes) ? std::optional(found->withoutBlocks())
                                              : std::nullopt;
}

/// Whether no sum of so many products of centred bytes can overflow.
static bool fitsInt32(const Narrow &a, const Narrow &b, const Size &terms) {
  return a.fitsBytes() && b.fitsBytes() && terms.most() <= INT32_MAX / (255 * 255);
}

static Tensor unscaled(const Narrow &x) { return dequantize(x.values, 1, x.zero); }

/// Two weights of four bits for each byte: the first half of the last axis in the low bits. A
/// product then has a sum for each half, and the two share their loads.
static Tensor productOfNibbles(Tensor x, const Narrow &weights, IntsRef axes) {
  bool isSigned = infoOf(weights.values.dtype()).kind == 'i';
  auto unsignedOf = [&](Tensor values) {
    return cast(isSigned ? cast(values, DType::Int8) + 8 : values, DType::UInt8);
  };
  Tensors halves = chunk(unsignedOf(weights.values), -1, 2), inputs = chunk(x, -1, 2);
  Tensor bytes = cast(halves[0] | halves[1] << 4, DType::Int32);
  Tensor zero = cast(broadcast(unsignedOf(weights.zero), bytes.shape()), DType::Int32);
  auto product = [&](Tensor input, Tensor nibbles) {
    return contract(input, dequantize(nibbles, weights.scale, zero), axes, -3);
  };
  return product(inputs[0], bytes & 15) + product(inputs[1], bytes >> 4);
}

/// [..., M, 1, blocks, block] times [..., 1, N, blocks, block], with the weights decoded as terms.
static Tensor productInBlocks(Tensor x, Narrow weights) {
  Size depth = x.size(-1), blocks = larger(weights.scale.size(-2), weights.zero.size(-2));
  auto isEven = [&](Tensor parameter) {
    return (parameter.size(-2) == 1 || parameter.size(-2) == blocks) &&
           (parameter.size(-1) == 1 || parameter.size(-1) == weights.values.size(-1));
  };
  if (!depth.isFixed() || depth == blocks || depth == 0 || !isEven(weights.scale) ||
      !isEven(weights.zero))
    return {};
  auto inBlocks = [&](Tensor rows) {
    Size count = rows.size(-1) == 1 ? 1 : blocks;
    return reshape(rows,
                   join({rows.shape().drop_back(), count, *exactQuotient(rows.size(-1), count)}));
  };
  // What the batch repeats is packed only once.
  weights.values = withoutRepeats(weights.values);
  if (weights.values.size(-2) != depth)
    return {};
  weights =
      weights.mapped([&](Tensor each) { return unsqueeze(inBlocks(transposeMatrices(each)), -4); });
  x = unsqueeze(inBlocks(x), -3);
  if (infoOf(weights.values.dtype()).bits <= 4 && x.size(-1).fixed() % 2 == 0)
    return productOfNibbles(x, weights, {-2, -1});
  return contract(x, weights.widened(), {-2, -1}, -3);
}

/// `x` before the end of `axis` was cut off, as it is where a last block is short. Null if it was
/// not.
static Tensor uncut(Tensor x, int64_t axis) {
  Operation *op = x.value().getDefiningOp();
  if (!mlir::isa_and_present<SliceOp, TransposeOp, BroadcastOp, CastOp>(op))
    return {};
  Tensor source(x.builder(), op->getOperand(0));
  if (auto part = mlir::dyn_cast<SliceOp>(op)) {
    bool isFront = llvm::all_equal(join({part.getFirsts(), 0})) &&
                   llvm::all_equal(join({part.getSteps(), 1})) &&
                   setAxes(source.shape(), axis, x.size(axis)) == x.shape();
    return isFront ? source : Tensor();
  }
  auto permuted = mlir::dyn_cast<TransposeOp>(op);
  int64_t before = permuted ? permuted.getPerm()[axis] : axis - x.rank() + source.rank();
  if (before < 0 || source.size(before) != x.size(axis))
    return {};
  source = uncut(source, before);
  if (!source)
    return {};
  auto type = tensorType(setAxes(x.shape(), axis, source.size(before)), elementTypeOf(x.value()));
  return {x.builder(), mlir::clone(x.builder(), op, type, source.value())->getResult(0)};
}

/// Zeros in the input fill the last block of the weights.
static Tensor productInRaggedBlocks(Tensor lhs, Tensor rhs) {
  Tensor whole = rhs.shape().take_back(2).isFixed() ? uncut(rhs, rhs.rank() - 2) : Tensor();
  std::optional<Narrow> weights = whole ? quantizedFrom(whole) : std::nullopt;
  if (!weights || !whole.size(-2).isFixed())
    return {};
  Size missing = whole.size(-2) - rhs.size(-2);
  if ((missing * weights->scale.size(-2)).most() >= whole.size(-2).fixed())
    return {};
  Sizes none(lhs.rank(), 0);
  return productInBlocks(pad(lhs, 0, none, setAxes(none, lhs.rank() - 1, missing)), *weights);
}

static Tensor hoistFromMatMul(Tensor lhs, Tensor rhs) {
  std::optional<Narrow> a = uniformAlong(lhs, -1), b = uniformAlong(rhs, -2);
  if (a && b && fitsInt32(*a, *b, lhs.size(-1)))
    return cast(matMul(a->centred(), b->centred()), DType::Float32) * (a->scale * b->scale);
  if (!b || infoOf(b->values.dtype()).bits <= 4) {
    std::optional<Narrow> weights = b ? b : quantizedFrom(rhs);
    if (Tensor result = weights ? productInBlocks(lhs, *weights) : productInRaggedBlocks(lhs, rhs))
      return broadcast(result, matMulShape(lhs.shape(), rhs.shape()));
  }
  return b ? matMul(lhs, unscaled(*b)) * b->scale : Tensor();
}

static Tensor hoistFromConv(Tensor input, Tensor weights, const ConvGeometry &geometry) {
  std::optional<Narrow> x = uniformAlong(input, axisRange(0, input.rank())),
                        w = uniformAlong(weights, axisRange(1, weights.rank()));
  if (!w)
    return {};
  Tensor scale = alongAxis(w->scale, 1, input.rank());
  if (x && fitsInt32(*x, *w, product(weights.shape().drop_front())))
    return cast(conv(x->centred(), w->centred(), geometry), DType::Float32) * (x->scale * scale);
  return conv(input, unscaled(*w), geometry) * scale;
}

/// The sum along `axes` of what `view` makes of a quantised tensor.
static Tensor hoistFromSum(Tensor input, IntsRef axes, llvm::function_ref<Tensor(Tensor)> view) {
  std::optional<Narrow> x = uniformAlong(input, axisRange(0, input.rank()));
  if (!x)
    return {};
  Tensor terms = view(x->values);
  int64_t most = product(permute(terms.shape(), axes)).most();
  if (most > INT32_MAX >> infoOf(terms.dtype()).bits)
    return {};
  Tensor wide = cast(terms, DType::Int32);
  Tensor zeros = countAlong(wide, axes) * cast(reshape(x->zero, {}), DType::Int32);
  return dequantize(sum(wide, axes), reshape(x->scale, {}), zeros);
}

static Tensor hoistScales(Builder &builder, Operation *op) {
  Tensors operands = tensorsOf(builder, op->getOperands());
  if (operands.empty() || !mlir::isa<MatMulOp, ConvOp, PoolOp, ReduceOp>(op) ||
      operands.front().dtype() != DType::Float32)
    return {};
  Tensor x = operands.front();
  return llvm::TypeSwitch<Operation *, Tensor>(op)
      .Case([&](MatMulOp) { return hoistFromMatMul(x, operands[1]); })
      .Case([&](ConvOp each) { return hoistFromConv(x, operands[1], ConvGeometry::of(each)); })
      .Case([&](PoolOp each) {
        auto slide = [&](Tensor values) {
          return window(values, each.getSizes(), each.getStrides(), each.getDilations());
        };
        Ints axes = axisRange(x.rank(), x.rank() + std::ssize(each.getSizes()));
        return each.getCombiner() == Combiner::Sum ? hoistFromSum(x, axes, slide) : Tensor();
      })
      .Case([&](ReduceOp each) {
        return each.getCombiner() == Combiner::Sum
                   ? hoistFromSum(x, each.getAxes(), std::identity())
                   : Tensor();
      });
}

namespace {

struct HoistScalesPass : impl::HoistScalesPassBase<HoistScalesPass> {
  void transform() override {
    if (!getOperation()
             .walk([](DequantizeOp) { return mlir::WalkResult::interrupt(); })
             .wasInterrupted())
      return;
    // A product that is followed by its scale no longer shows that it is read gate by gate.
    separateGates(getOperation());
    replaceEachOp(getOperation(), hoistScales);
  }
};

} // namespace
} // namespace benday
