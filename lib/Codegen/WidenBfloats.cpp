#include "WidenBfloats.h"

#include "benday/Dialect/Machine.h"
#include "benday/Dialect/Shapes.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/IR/Matchers.h"

namespace benday::codegen {

/// The instruction picks bytes within each half of a register, so both halves get all eight
/// numbers, which their load does for nothing. A negative index gives zero.
static Value inHighHalves(mlir::ImplicitLocOpBuilder &builder, Value shorts, mlir::Type words) {
  auto bytesOf = [&](int64_t count) { return mlir::VectorType::get(count, builder.getI8Type()); };
  Value bytes = builder.create<vector::BitCastOp>(bytesOf(16), shorts);
  Value twice = builder.create<vector::ShuffleOp>(bytes, bytes, axisRange(0, 32));
  SmallVector<int8_t, 32> picks;
  for (int8_t byte = 0; byte < 16; byte += 2)
    picks.append({-1, -1, byte, static_cast<int8_t>(byte + 1)});
  Value indices =
      builder.create<arith::ConstantOp>(mlir::DenseElementsAttr::get(bytesOf(32), ArrayRef(picks)));
  auto shuffle = builder.create<mlir::LLVM::CallIntrinsicOp>(
      bytesOf(32), builder.getStringAttr("llvm.x86.avx2.pshuf.b"),
      mlir::ValueRange{twice, indices});
  return builder.create<vector::BitCastOp>(words, shuffle.getResult(0));
}

static Value afterZeros(mlir::ImplicitLocOpBuilder &builder, Value shorts, mlir::Type words) {
  Value zeros = builder.create<arith::ConstantOp>(builder.getZeroAttr(shorts.getType()));
  return builder.create<vector::BitCastOp>(
      words, builder.create<vector::ShuffleOp>(zeros, shorts, Ints{0, 4, 1, 5, 2, 6, 3, 7}));
}

void widenBfloatsByShuffles(Operation *root) {
  const DotUnit &unit = *machineOf(root).dotUnit;
  if (unit.architecture != "x86_64")
    return;
  root->walk([&](arith::ShLIOp op) {
    mlir::ImplicitLocOpBuilder builder(op.getLoc(), op);
    auto widened = op.getLhs().getDefiningOp<arith::ExtUIOp>();
    auto load = widened ? widened.getIn().getDefiningOp<vector::LoadOp>() : vector::LoadOp();
    llvm::APInt bits;
    if (!load || !elementTypeOf(load).isInteger(16) || !elementTypeOf(op).isInteger(32) ||
        !mlir::matchPattern(op.getRhs(), mlir::m_ConstantInt(&bits)) || bits != 16)
      return;
    // A tile of many rows has no register for the indices, and does have ports to spare.
    constexpr unsigned kManyRows = 3;
    bool hasFewRows = op->hasOneUse() && op->user_begin()->getNumResults() == 1 &&
                      !op->user_begin()->getResult(0).hasNUsesOrMore(kManyRows);
    int64_t lanes = load.getVectorType().getNumElements();
    if (lanes == 4)
      op.replaceAllUsesWith(afterZeros(builder, load, op.getType()));
    else if (lanes == 8 && unit.mostBytes >= 32 && hasFewRows)
      op.replaceAllUsesWith(inHighHalves(builder, load, op.getType()));
  });
}

} // namespace benday::codegen
