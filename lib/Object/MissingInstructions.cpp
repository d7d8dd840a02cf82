// Some CPUs do not fuse a multiplication with an addition, convert float16 or round to a whole
// number. For each element, LLVM would call a function that is slow, such as `fmaf`, or that few C
// libraries have, such as `roundevenf`.
#include "EntryPoints.h"

#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/IR/Module.h"

namespace benday::object {

namespace {

/// Converts between float16 and float32 on their bits, for scalars and vectors alike. No step has
/// a denormal float32, which would be flushed.
class HalfConversion : llvm::IRBuilder<> {
public:
  explicit HalfConversion(llvm::Instruction *cast)
      : IRBuilder(cast), words(cast->getType()->getWithNewType(getInt32Ty())),
        shorts(words->getWithNewType(getInt16Ty())), floats(words->getWithNewType(getFloatTy())) {}

  llvm::Value *widen(llvm::Value *half) {
    llvm::Value *bits = CreateZExt(CreateBitCast(half, shorts), words);
    llvm::Value *magnitude = CreateAnd(bits, 0x7fff);
    llvm::Value *shifted = CreateShl(magnitude, kDroppedBits);
    llvm::Value *normal = CreateAdd(shifted, word(kRebias));
    llvm::Value *special = CreateOr(shifted, kInfinity);
    llvm::Value *denormal =
        CreateBitCast(CreateFMul(CreateSIToFP(magnitude, floats), real(0x1p-24)), words);
    llvm::Value *result = ifBelow(magnitude, kHalfInfinity, normal, special);
    result = ifBelow(magnitude, 0x0400, denormal, result);
    return CreateBitCast(CreateOr(result, CreateShl(CreateAnd(bits, 0x8000), 16)), floats);
  }

  /// Rounds to the nearest, and ties to even.
  llvm::Value *narrow(llvm::Value *single) {
    llvm::Value *bits = CreateBitCast(single, words);
    llvm::Value *magnitude = CreateAnd(bits, 0x7fffffff);
    llvm::Value *isOdd = CreateAnd(CreateLShr(magnitude, kDroppedBits), 1);
    llvm::Value *normal =
        CreateLShr(CreateAdd(CreateAdd(magnitude, word(0xfff - kRebias)), isOdd), kDroppedBits);
    // Floats just above 0.5 are as far apart as denormal halves, so this sum does the rounding.
    llvm::Value *sum = CreateFAdd(CreateBitCast(magnitude, floats), real(0.5));
    llvm::Value *denormal = CreateSub(CreateBitCast(sum, words), word(bitsOf(0.5F)));
    llvm::Value *result = ifBelow(magnitude, kInfinity + 1, word(kHalfInfinity), word(kHalfNan));
    result = ifBelow(magnitude, bitsOf(0x1p16F), normal, result);
    result = ifBelow(magnitude, bitsOf(0x1p-14F), denormal, result);
    result = CreateOr(result, CreateAnd(CreateLShr(bits, 16), 0x8000));
    return CreateBitCast(CreateTrunc(result, shorts), words->getWithNewType(getHalfTy()));
  }

private:
  static constexpr uint32_t kDroppedBits = 13;
  /// The difference of the exponents' biases, in the place of float32's.
  static constexpr uint32_t kRebias = (127 - 15) << 23;
  static constexpr uint32_t kInfinity = 0x7f800000;
  static constexpr uint32_t kHalfInfinity = 0x7c00;
  static constexpr uint32_t kHalfNan = 0x7e00;

  static uint32_t bitsOf(float value) { return std::bit_cast<uint32_t>(value); }
  llvm::Value *word(uint32_t value) const { return llvm::ConstantInt::get(words, value); }
  llvm::Value *real(double value) const { return llvm::ConstantFP::get(floats, value); }
  llvm::Value *ifBelow(llvm::Value *x, uint32_t limit, llvm::Value *below, llvm::Value *other) {
    return CreateSelect(CreateICmpSLT(x, word(limit)), below, other);
  }

  llvm::Type *words;
  llvm::Type *shorts;
  llvm::Type *floats;
};

} // namespace

static llvm::Value *expandConversion(llvm::Instruction &op) {
  auto isHalf = [](llvm::Value *value) { return value->getType()->getScalarType()->isHalfTy(); };
  if (llvm::isa<llvm::FPExtInst>(op) && isHalf(op.getOperand(0))) {
    llvm::Value *single = HalfConversion(&op).widen(op.getOperand(0));
    return llvm::IRBuilder(&op).CreateFPExt(single, op.getType());
  }
  if (llvm::isa<llvm::FPTruncInst>(op) && isHalf(&op) &&
      op.getOperand(0)->getType()->getScalarType()->isFloatTy())
    return HalfConversion(&op).narrow(op.getOperand(0));
  return nullptr;
}

static llvm::Value *expandFma(llvm::Instruction &op) {
  auto *call = llvm::dyn_cast<llvm::IntrinsicInst>(&op);
  if (!call || call->getIntrinsicID() != llvm::Intrinsic::fma)
    return nullptr;
  llvm::IRBuilder builder(&op);
  return builder.CreateFAdd(builder.CreateFMul(op.getOperand(0), op.getOperand(1)),
                            op.getOperand(2));
}

static llvm::Value *expandRounding(llvm::Instruction &op) {
  using enum llvm::Intrinsic::IndependentIntrinsics;
  using llvm::Intrinsic::ID;
  auto *call = llvm::dyn_cast<llvm::IntrinsicInst>(&op);
  ID kind = call ? call->getIntrinsicID() : not_intrinsic;
  if (!llvm::is_contained({roundeven, floor, ceil, trunc}, kind))
    return nullptr;
  llvm::IRBuilder builder(&op);
  auto real = [&](double value) { return llvm::ConstantFP::get(op.getType(), value); };
  llvm::Value *x = op.getOperand(0), *magnitude = builder.CreateUnaryIntrinsic(fabs, x);
  // From here on every float is whole, so a sum with it rounds to the nearest.
  llvm::Value *large = real(std::ldexp(1.0, op.getType()->getFPMantissaWidth() - 1));
  llvm::Value *whole = builder.CreateFSub(builder.CreateFAdd(magnitude, large), large);
  if (kind != roundeven) {
    llvm::Value *exact = kind == trunc ? magnitude : x;
    if (kind != trunc)
      whole = builder.CreateCopySign(whole, x);
    llvm::Value *isPast =
        kind == ceil ? builder.CreateFCmpOLT(whole, exact) : builder.CreateFCmpOGT(whole, exact);
    whole = builder.CreateFAdd(whole,
                               builder.CreateSelect(isPast, real(kind == ceil ? 1 : -1), real(0)));
  }
  return builder.CreateSelect(builder.CreateFCmpOLT(magnitude, large),
                              builder.CreateCopySign(whole, x), x);
}

void expandMissingInstructions(llvm::Module &module, const Target &target) {
  auto expandAll = [&](llvm::Value *(*expand)(llvm::Instruction &)) {
    for (llvm::Function &function : module)
      for (llvm::Instruction &op : llvm::make_early_inc_range(llvm::instructions(function)))
        if (llvm::Value *replacement = expand(op)) {
          op.replaceAllUsesWith(replacement);
          op.eraseFromParent();
        }
  };
  if (!target.abi.hasFma)
    expandAll(expandFma);
  if (!target.abi.convertsHalves)
    expandAll(expandConversion);
  if (!target.abi.roundsToWhole)
    expandAll(expandRounding);
}

} // namespace benday::object
