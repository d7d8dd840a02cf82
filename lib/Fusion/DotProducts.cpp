#include "Activations.h"
#include "Products.h"

#include "benday/Dialect/Composites.h"
#include "benday/Dialect/Machine.h"
#include "benday/Fusion/Constness.h"
#include "benday/Fusion/Passes.h"

namespace benday {

using namespace fusion;

#define GEN_PASS_DEF_DOTPRODUCTSPASS
#include "benday/Fusion/Passes.h.inc"

/// `x` as bytes less a zero point that is the same along `axes`, if it is that.
static std::optional<Narrow> centredBytes(Tensor x, IntsRef axes) {
  std::optional<Narrow> found = Narrow::of(x);
  bool suits = found && !found->isQuantized() && found->fitsBytes() && !found->hasBlocks() &&
               found->isUniformAlong(axes) && !llvm::is_contained(x.shape(), 0);
  return suits ? found : std::nullopt;
}

static Tensor toInt32(Tensor x) { return cast(x, DType::Int32); }

namespace {

/// One side of a product, with its parts shaped to broadcast against the result.
struct Factor {
  Tensor zero;
  /// Gives the sum of the elements that go into each result.
  llvm::function_ref<Tensor()> total;
};

/// The sum of (a - za) * (b - zb) is Σab - za * Σb - zb * (Σa - terms * za).
///
/// With constant weights `b` and a fixed `za`, the second term is one constant for each channel.
/// Most weights have no zero point, and then there is no third.
Tensor sumOfCentred(llvm::function_ref<Tensor()> products, const Factor &a, const Factor &b,
                    Tensor terms) {
  Tensors excess;
  if (numberIn(a.zero) != 0)
    excess.push_back(toInt32(a.zero) * b.total());
  if (numberIn(b.zero) != 0)
    excess.push_back(toInt32(b.zero) * (a.total() - terms * toInt32(a.zero)));
  // The products come last, so that the rest is ready for their kernel.
  Tensor result = products();
  for (Tensor each : excess)
    result = result - each;
  return result;
}

class DotLowering {
public:
  explicit DotLowering(Operation *function)
      : unit(*machineOf(function).dotUnit), activations(unit), isConstant(function) {}

  Tensor lowerProduct(Builder &builder, Operation *op) {
    if (auto product = mlir::dyn_cast<MatMulOp>(op))
      return lowerMatMul(builder, product);
    auto convolution = mlir::dyn_cast<ConvOp>(op);
    return convolution && !isDepthwise(convolution) ? lowerConv(builder, convolution) : Tensor();
  }

  /// These read either type, so they take the one that a product has asked for.
  Tensor lowerOtherReader(Builder &builder, Operation *op) {
    if (auto convolution = mlir::dyn_cast<ConvOp>(op); convolution && isDepthwise(convolution))
      return lowerConv(builder, convolution);
    if (!mlir::isa<DequantizeOp>(op))
      return {};
    Narrow x = *Narrow::of({builder, op->getResult(0)});
    return activations.isConverted(x) && x.fitsBytes() ? activations.convert(x).widened()
                                                       : Tensor();
  }

private:
  static bool isDepthwise(ConvOp op) {
    return op.getGroups() > 1 && shapeOf(op.getWeights())[1] == 1;
  }

  Tensor wordsOf(Tensor x) const { return words(x, unit.terms); }

  auto multiplier() const {
    return [this](Tensor x, Tensor weights) {
      return dot(x, weights, unit.terms, unit.activations == DotUnit::Activations::UnsignedBytes);
    };
  }

  Tensor lowerMatMul(Builder &builder, MatMulOp op) {
    std::optional<Narrow> rows = centredBytes({builder, op.getLhs()}, -1),
                          columns = centredBytes({builder, op.getRhs()}, -2);
    if (!rows || !columns)
      return {};
    columns = columns->mapped(transposeMatrices);
    // What a batch repeats is joined into words only once.
    for (Tensor *values : {&rows->values, &columns->values}) {
      Tensor fewer = withoutRepeats(*values);
      *values = broadcast(fewer, join({fewer.shape().drop_back(2), values->shape().take_back(2)}));
    }
    bool swaps = isConstant(op.getLhs()) && !isConstant(op.getRhs());
    Tensor result =
        swaps ? transposeMatrices(multiplyRows(*columns, *rows)) : multiplyRows(*rows, *columns);
    return broadcast(result, shapeOf(op));
  }

  /// Of [..., M, K] and [..., N, K].
  Tensor multiplyRows(const Narrow &rows, const Narrow &columns) {
    Narrow x = activations.convert(rows), weights = asBytes(columns, /*isSigned=*/true);
    auto timesX = [&, xWords = wordsOf(x.values)](Tensor factors) {
      return sumOverColumns(xWords, wordsOf(factors), multiplier());
    };
    auto rowTotals = [&] {
      return timesX(full(x.values.builder(), DType::Int8, {1, x.values.size(-1)}, 1));
    };
    auto columnTotals = [&] { return unsqueeze(sum(toInt32(weights.values), -1), -2); };
    return sumOfCentred([&] { return timesX(weights.values); }, {x.zero, rowTotals},
                        {transposeMatrices(weights.zero), columnTotals},
                        toInt32(sizeScalar(x.values.builder(), x.values.size(-1))));
  }

  Tensor lowerConv(Builder &builder, ConvOp op) {
    int64_t rank = rankOf(op);
    Ints termAxes = axisRange(1, rank);
    std::optional<Narrow> x = centredBytes({builder, op.getInput()}, axisRange(0, rank)),
                          weights = centredBytes({builder, op.getWeights()}, termAxes);
    if (!x || !weights || llvm::is_contained(shapeOf(op), 0) || !weights->values.shape().isFixed())
      return {};
    if (!isDepthwise(op) || activations.isConverted(*x))
      x = activations.convert(*x);
    if (isDepthwise(op))
      weights = {cast(weights->centred(), DType::Int16), {}, full(builder, DType::Int16, {}, 0)};
    else
      weights = asBytes(*weights, /*isSigned=*/true);

    auto geometry = ConvGeometry::of(op);
    Tensor zero = reshape(x->zero, {});
    auto timesX = [&](Tensor factors) {
      return isDepthwise(op)
                 ? convolveLanes(paddedFor(geometry, x->values, zero), factors, geometry)
                 : convolveWords(x->values, zero, factors, geometry);
    };
    auto windowTotals = [&] {
      Sizes shape = setAxes(weights->values.shape(), 0, geometry.groups);
      Tensor totals = timesX(full(builder, DType::Int8, shape, 1));
      if (geometry.groups == 1)
        return totals;
      totals = unsqueeze(totals, 2);
      Size channels = floorDiv(weights->values.size(0), geometry.groups);
      return mergeAxes(broadcast(totals, setAxes(totals.shape(), 2, channels)), 1);
    };
    auto channelTotals = [&] {
      return alongAxis(sum(toInt32(weights->values), termAxes), 1, rank);
    };
    return sumOfCentred(
        [&] { return timesX(weights->values); }, {x->zero, windowTotals},
        {alongAxis(weights->zero, 1, rank), channelTotals},
        full(builder, DType::Int32, {}, product(weights->values.shape().drop_front())));
  }

  /// A word holds neighbouring channels. Where there are too few of those to fill it, the taps of
  /// the last axis count as channels too: 1 channel and 3×3 taps take 3 words in place of 9.
  Tensor convolveWords(Tensor x, Tensor zero, Tensor weights, ConvGeometry geometry) const {
    int64_t channels = weights.size(1).fixed(), taps = weights.size(-1).fixed();
    int64_t apart = llvm::divideCeilSigned(channels, unit.terms) * taps;
    bool joinsTaps = geometry.groups == 1 &&
                     2 * apart >= 3 * llvm::divideCeilSigned(channels * taps, unit.terms);
    // Whole words are a view of what the layer before has written into the padding. Others are a
    // copy, which can go there itself.
    bool padsBytes = joinsTaps || channels % unit.terms == 0;
    if (padsBytes)
      x = paddedFor(geometry, x, zero);
    if (joinsTaps) {
      auto tapsAsChannels = [](Tensor windows) {
        return moveAxis(mergeAxes(moveAxis(windows, 1, -1), windows.rank() - 2), -1, 1);
      };
      x = tapsAsChannels(window(x, taps, std::exchange(geometry.strides.back(), 1),
                                std::exchange(geometry.dilations.back(), 1)));
      weights = tapsAsChannels(unsqueeze(weights, -2));
    }
    auto alongChannels = [&](Tensor bytes, int64_t groups) {
      int64_t last = bytes.rank() - 1;
      return moveAxis(mergeAxes(wordsOf(splitAxis(moveAxis(bytes, 1, last), last, groups)), last),
                      last, 1);
    };
    x = alongChannels(x, geometry.groups);
    if (!padsBytes)
      x = paddedFor(geometry, x, reshape(wordsOf(broadcast(zero, unit.terms)), {}));
    return sumOverWindows(x, alongChannels(weights, 1), geometry, multiplier());
  }

  /// Neighbouring channels of a depthwise convolution go into different sums, so a lane takes one
  /// term at a time. The weights have 16 bits, and the zeros above them cancel the input's sign.
  Tensor convolveLanes(Tensor x, Tensor weights, const ConvGeometry &geometry) const {
    weights = toInt32(unit.takesShorts() ? cast(weights, DType::UInt16) : weights);
    return sumOverWindows(x, weights, geometry, [&](Tensor windows, Tensor taps) {
      windows = toInt32(broadcast(windows, jointShape(windows.shape(), taps.shape())));
      return unit.takesShorts() ? dot(windows, taps, 2, /*isUnsigned=*/false) : windows * taps;
    });
  }

  const DotUnit &unit;
  ActivationTypes activations;
  Constness isConstant;
};

struct DotProductsPass : impl::DotProductsPassBase<DotProductsPass> {
  void transform() override {
    DotLowering lowering(getOperation());
    replaceEachOp(getOperation(), std::bind_front(&DotLowering::lowerProduct, &lowering));
    replaceEachOp(getOperation(), std::bind_front(&DotLowering::lowerOtherReader, &lowering));
  }
};

} // namespace
} // namespace benday
