// ONNX Runtime's operators on weights of a few bits, with a scale for each block of them.

#include "Operators.h"
#include "Quantization.h"

#include <array>

namespace benday::importing {

static DType packedType(Node &n) {
  int64_t bits = n.attr("bits", 4);
  if (bits != 2 && bits != 4 && bits != 8)
    refuse("weights of ", bits, " bits are not supported; quantise the model to 2, 4 or 8");
  return bits == 2 ? DType::UInt2 : bits == 4 ? DType::UInt4 : DType::UInt8;
}

static int64_t positiveCount(llvm::StringRef attribute, int64_t count) {
  if (count < 1 || count > INT32_MAX)
    refuse(attribute.str(), " is ", count, " but should be a positive count");
  return count;
}

static int64_t countIn(Node &n, llvm::StringRef attribute) {
  return positiveCount(attribute, n.attr<int64_t>(attribute));
}

static int64_t countInByte(DType dtype) { return 8 / infoOf(dtype).bits; }

/// The first `count` numbers in each row of `bytes`. The low bits of a byte come first.
static Tensor unpacked(Tensor bytes, DType dtype, const Size &count) {
  if (bytes.dtype() != DType::UInt8)
    refuse("packed numbers should be uint8, not ", infoOf(bytes.dtype()).name);
  int64_t bits = infoOf(dtype).bits, last = bytes.rank() - 1;
  if (bits < 8) {
    Tensor shifts = cast(iota(bytes.builder(), countInByte(dtype)) * bits, DType::UInt8);
    Tensor fields = (unsqueeze(bytes, -1) >> shifts) & ((1 << bits) - 1);
    bytes = reshape(fields, setAxes(bytes.shape(), last, bytes.size(last) * countInByte(dtype)));
  }
  return cast(narrow(bytes, last, 0, count), dtype);
}

/// The zero points that go with `scales`. Each row is packed by itself, and without any they lie in
/// the middle of the range.
static Tensor unpackedZeroPoints(Tensor packed, Tensor scales, DType dtype) {
  if (!packed)
    return cast(full(scales.builder(), DType::UInt8, scales.shape(), 1 << (infoOf(dtype).bits - 1)),
                dtype);
  Size count = scales.size(-1);
  Sizes rows = setAxes(scales.shape(), scales.rank() - 1, ceilDiv(count, countInByte(dtype)));
  return unpacked(reshape(packed, rows), dtype, count);
}

static Tensor matMulNBits(Node &n) {
  // This is the least precision that the products may have.
  n.ignore("accuracy_level");
  DType dtype = packedType(n);
  int64_t depth = countIn(n, "K"), columns = countIn(n, "N"), block = countIn(n, "block_size");
  Size blocks = ceilDiv(depth, block);
  Tensor x = n.input(0);
  Tensor bytes = reshape(n.input(1), {columns, floorDiv(blocks * block, countInByte(dtype))});
  Tensor scales = reshape(n.input(2), {columns, blocks});
  Tensor given = zeroPointInput(n, 3);
  bool isFractional = given && given.isFloat();
  Tensor zeroPoints =
      isFractional ? reshape(given, scales.shape()) : unpackedZeroPoints(given, scales, dtype);

  Tensor blockOfRow = iota(n.builder(), depth) / block;
  if (n.hasInput(4))
    blockOfRow = checkedIndices(narrow(n.input(4), 0, 0, depth), blocks);
  Tensor weights = unpacked(bytes, dtype, depth);
  if (isFractional || n.hasInput(4))
    weights =
        (cast(weights, scales.dtype()) - take(cast(zeroPoints, scales.dtype()), blockOfRow, 1)) *
        take(scales, blockOfRow, 1);
  else
    weights = dequantized(weights, scales, zeroPoints, 1, block);
  Tensor y = matMul(x, transposeMatrices(weights));
  return n.hasInput(5) ? y + withShape(n.input(5), columns, "the bias") : y;
}

/// What the codes of bitsandbytes' two formats, FP4 and NF4, stand for.
constexpr std::array<std::array<double, 16>, 2> kBnb4Levels{
    {{0, 1. / 192, 2. / 3, 1, 1. / 3, 1. / 2, 1. / 6, 1. / 4, -0., -1. / 192, -2. / 3, -1, -1. / 3,
      -1. / 2, -1. / 6, -1. / 4},
     {-1, -0.6961928, -0.52507305, -0.39491749, -0.28444138, -0.18477343, -0.091050036, 0,
      0.0795803, 0.1609302, 0.2461123, 0.33791524, 0.44070983, 0.562617, 0.72295684, 1}}};

/// Blocks run on from one row of the weights into the next, and the high bits of a byte come first.
static Tensor matMulBnb4(Node &n) {
  n.ignore("training_mode");
  int64_t depth = countIn(n, "K"), columns = countIn(n, "N"), block = countIn(n, "block_size");
  auto format = n.attr<int64_t>("quant_type");
  if (format != 0 && format != 1)
    refuse("quant_type is ", format, " but should be 0 for FP4 or 1 for NF4");
  if (!n.attr("transB", 1))
    refuse("the attribute \"transB\" can only be 1; export the model without it");
  int64_t count = depth * columns;
  Tensor bytes = reshape(n.input(1), {ceilDiv(count, 2), 1});
  Tensor pairs = reverse(unpacked(bytes, DType::UInt4, 2), 1);
  Tensor codes = narrow(reshape(pairs, product(pairs.shape())), 0, 0, count);
  Tensor levels =
      take(n.makeVector(kBnb4Levels[format], DType::Float32), cast(codes, DType::Int32), 0);
  Tensor weights = dequantized(levels, reshape(n.input(2), ceilDiv(count, block)), {}, 0, block);
  return matMul(n.input(0), transposeMatrices(reshape(weights, {columns, depth})));
}

/// Gathers first, so that only the rows that a call asks for become floats.
static Tensor gatherBlockQuantized(Node &n) {
  Tensor data = n.input(0), scales = n.input(2), zeroPoints = n.optionalInput(3);
  int64_t gathered = normalizeAxis(n.attr("gather_axis", 0), data.rank());
  int64_t blocked = normalizeAxis(n.attr("quantize_axis", 1), data.rank());
  int64_t block = positiveCount("block_size", n.attr("block_size", 128));
  DType dtype = packedType(n);
  bool isPacked = data.dtype() == DType::UInt8;
  if (isPacked && (blocked != data.rank() - 1 || blocked == gathered))
    refuse("bytes should be quantised along their last axis, and gathered along another");
  Size length = data.size(blocked) * (isPacked ? countInByte(dtype) : 1);
  requireShape(scales, setAxes(data.shape(), blocked, ceilDiv(length, block)), "the scales");
  if (isPacked)
    zeroPoints = unpackedZeroPoints(zeroPoints, scales, dtype);
  else if (zeroPoints)
    requireShape(zeroPoints, scales.shape(), "the zero points");

  Tensor ids = checkedIndices(n.input(1), data.size(gathered));
  Sizes shape = setAxes(data.shape(), blocked, length);
  shape = join({shape.take_front(gathered), ids.shape(), shape.drop_front(gathered + 1)});
  ids = reshape(ids, product(ids.shape()));
  Tensor values = take(data, ids, gathered);
  if (blocked == gathered)
    ids = ids / std::exchange(block, 1);
  return reshape(
      dequantized(isPacked ? unpacked(values, dtype, length) : values, take(scales, ids, gathered),
                  zeroPoints ? take(zeroPoints, ids, gathered) : Tensor(), blocked, block),
      shape);
}

void addPackedWeightOperators(OperatorTable &ops) {
  ops.addMicrosoft("MatMulNBits", 6, matMulNBits);
  ops.addMicrosoft("MatMulBnb4", 3, matMulBnb4);
  ops.addMicrosoft("GatherBlockQuantized", 4, gatherBlockQuantized);
}

} // namespace benday::importing
