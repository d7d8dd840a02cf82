#include "FloatMode.h"

#include "llvm/IR/IntrinsicsAArch64.h"
#include "llvm/IR/IntrinsicsARM.h"
#include "llvm/IR/IntrinsicsX86.h"

namespace benday::object {

using enum Abi::FloatMode;

/// x86 moves its MXCSR only through memory.
static llvm::Value *addStackWord(FunctionWriter &writer) {
  llvm::BasicBlock &entry = writer.GetInsertBlock()->getParent()->getEntryBlock();
  return llvm::IRBuilder<>(&entry, entry.begin()).CreateAlloca(writer.getInt32Ty());
}

llvm::Value *readFloatMode(FunctionWriter &writer) {
  switch (writer.abi.floatMode) {
  case Mxcsr: {
    llvm::Value *word = addStackWord(writer);
    writer.CreateIntrinsic(llvm::Intrinsic::x86_sse_stmxcsr, word);
    return writer.CreateLoad(writer.getInt32Ty(), word);
  }
  case Fpcr:
    return writer.CreateIntrinsic(llvm::Intrinsic::aarch64_get_fpcr, {});
  case Fpscr:
    return writer.CreateIntrinsic(llvm::Intrinsic::arm_get_fpscr, {});
  case Frm:
    return writer.CreateIntrinsic(llvm::Intrinsic::get_rounding, {});
  case None:
    return writer.getInt32(0);
  }
  llvm_unreachable("covered switch");
}

void writeFloatMode(FunctionWriter &writer, llvm::Value *mode) {
  auto low = [&] { return writer.CreateTrunc(mode, writer.getInt32Ty()); };
  switch (writer.abi.floatMode) {
  case Mxcsr: {
    llvm::Value *word = addStackWord(writer);
    writer.CreateStore(low(), word);
    writer.CreateIntrinsic(llvm::Intrinsic::x86_sse_ldmxcsr, word);
    break;
  }
  case Fpcr:
    writer.CreateIntrinsic(llvm::Intrinsic::aarch64_set_fpcr, mode);
    break;
  case Fpscr:
    writer.CreateIntrinsic(llvm::Intrinsic::arm_set_fpscr, low());
    break;
  case Frm:
    writer.CreateIntrinsic(llvm::Intrinsic::set_rounding, low());
    break;
  case None:
    break;
  }
}

llvm::Value *enterFloatMode(FunctionWriter &writer) {
  constexpr uint64_t kArmFlush = 1 << 24;
  // The flags stay as they are, because some CPUs are slow to raise one that has been cleared.
  constexpr uint64_t kMxcsrFlags = 0x003f, kMxcsrNoTraps = 0x1f80, kMxcsrFlush = 0x8040;
  llvm::Value *before = readFloatMode(writer);
  Abi::FloatMode kind = writer.abi.floatMode;
  writeFloatMode(
      writer,
      kind == Mxcsr
          ? writer.CreateOr(writer.CreateAnd(before, kMxcsrFlags), kMxcsrNoTraps | kMxcsrFlush)
      : kind == Frm ? writer.getInt32(static_cast<int>(llvm::RoundingMode::NearestTiesToEven))
                    : writer.getInt64(kArmFlush));
  return before;
}

} // namespace benday::object
