#include "FloatMode.h"

#include "llvm/IR/IntrinsicsAArch64.h"
#include "llvm/IR/IntrinsicsX86.h"

namespace benday::object {

static bool hasFpcr(const FunctionWriter &writer) {
  return writer.abi.floatMode == Abi::FloatMode::Fpcr;
}

/// x86 moves its MXCSR only through memory.
static llvm::Value *addStackWord(FunctionWriter &writer) {
  llvm::BasicBlock &entry = writer.GetInsertBlock()->getParent()->getEntryBlock();
  return llvm::IRBuilder<>(&entry, entry.begin()).CreateAlloca(writer.getInt32Ty());
}

llvm::Value *readFloatMode(FunctionWriter &writer) {
  if (hasFpcr(writer))
    return writer.CreateIntrinsic(llvm::Intrinsic::aarch64_get_fpcr, {});
  llvm::Value *word = addStackWord(writer);
  writer.CreateIntrinsic(llvm::Intrinsic::x86_sse_stmxcsr, word);
  return writer.CreateLoad(writer.getInt32Ty(), word);
}

void writeFloatMode(FunctionWriter &writer, llvm::Value *mode) {
  if (hasFpcr(writer)) {
    writer.CreateIntrinsic(llvm::Intrinsic::aarch64_set_fpcr, mode);
    return;
  }
  llvm::Value *word = addStackWord(writer);
  writer.CreateStore(writer.CreateTrunc(mode, writer.getInt32Ty()), word);
  writer.CreateIntrinsic(llvm::Intrinsic::x86_sse_ldmxcsr, word);
}

llvm::Value *enterFloatMode(FunctionWriter &writer) {
  constexpr uint64_t kFpcrFlush = 1 << 24;
  // The flags stay as they are, because some CPUs are slow to raise one that has been cleared.
  constexpr uint64_t kMxcsrFlags = 0x003f, kMxcsrNoTraps = 0x1f80, kMxcsrFlush = 0x8040;
  llvm::Value *before = readFloatMode(writer);
  writeFloatMode(writer, hasFpcr(writer) ? writer.getInt64(kFpcrFlush)
                                         : writer.CreateOr(writer.CreateAnd(before, kMxcsrFlags),
                                                           kMxcsrNoTraps | kMxcsrFlush));
  return before;
}

} // namespace benday::object
