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

void widenBfloatsByShuffles(Operation *root) {
  const DotUnit &unit = *machineOf(root).dotUnit;
  if (unit.architecture != "x86_64" || unit.mostBytes < 32)
    return;
  // A tile of many rows has the port, but no register for the indices.
  constexpr unsigned kManyRows = 3;
  root->walk([&](arith::ShLIOp op) {
    mlir::ImplicitLocOpBuilder builder(op.getLoc(), op);
    auto widened = op.getLhs().getDefiningOp<arith::ExtUIOp>();
    llvm::APInt bits;
    if (!widened || widened.getIn().getType() != mlir::VectorType::get(8, builder.getI16Type()) ||
        !widened.getIn().getDefiningOp<vector::LoadOp>() ||
        !mlir::getElementTypeOrSelf(op).isInteger(32) ||
        !mlir::matchPattern(op.getRhs(), mlir::m_ConstantInt(&bits)) || bits != 16 ||
        !op->hasOneUse() || op->user_begin()->getResult(0).hasNUsesOrMore(kManyRows))
      return;
    op.replaceAllUsesWith(inHighHalves(builder, widened.getIn(), op.getType()));
    op.erase();
  });
}

} // namespace benday::codegen
