#include "EntryPoints.h"
#include "FunctionWriter.h"

#include "llvm/IR/InlineAsm.h"

namespace benday::object {

/// The bits of XCR0 by which the operating system shows that it saves the registers of `target`.
static uint32_t registersToSave(const Target &target, const llvm::Triple &triple) {
  constexpr uint32_t kAvx = 0x06, kAvx512 = 0xe0, kApx = 1 << 19;
  // macOS sets the bits of AVX-512 for a thread only once it has used one of its instructions.
  return (target.has("+avx") ? kAvx : 0) |
         (target.has("+avx512f") && !triple.isOSDarwin() ? kAvx512 : 0) |
         (target.has("+egpr") ? kApx : 0);
}

void requireCpu(FunctionWriter &writer, const Target &target) {
  if (!writer.module.getTargetTriple().isX86())
    return;
  llvm::Function *function = writer.GetInsertBlock()->getParent();
  function->addFnAttr("target-cpu", "x86-64");
  function->addFnAttr("target-features", "");

  llvm::Type *word = writer.getInt32Ty();
  auto execute = [&](const char *instruction, const char *registers, size_t resultCount,
                     llvm::ArrayRef<llvm::Value *> arguments) {
    auto *results = llvm::StructType::get(writer.getContext(),
                                          llvm::SmallVector<llvm::Type *>(resultCount, word));
    auto *type = llvm::FunctionType::get(
        results, llvm::SmallVector<llvm::Type *>(arguments.size(), word), false);
    return writer.CreateCall(
        llvm::InlineAsm::get(type, instruction, registers, /*hasSideEffects=*/true), arguments);
  };
  // Each one costs microseconds in a virtual machine, so none is asked twice.
  std::map<std::pair<uint32_t, uint32_t>, llvm::Value *> answers;
  auto cpuid = [&](uint32_t leaf, uint32_t subleaf, CpuidBits::Register result) {
    llvm::Value *&answer = answers[{leaf, subleaf}];
    if (!answer)
      answer = execute("cpuid", "={ax},={bx},={cx},={dx},{ax},{cx}", 4,
                       {writer.getInt32(leaf), writer.getInt32(subleaf)});
    return writer.CreateExtractValue(answer, result);
  };
  auto requireBits = [&](llvm::Value *bits, uint32_t mask) {
    writer.returnIf(writer.CreateICmpNE(writer.CreateAnd(bits, mask), writer.getInt32(mask)),
                    Status::UnsupportedCpu);
  };

  // Every 64-bit CPU has leaves 1 and 0x80000001. Leaf 0 tells how many follow the first.
  constexpr uint32_t kStructuredLeaf = 7;
  for (auto [leaf, subleaf, result, mask] : target.requiredCpuidBits()) {
    if (leaf == kStructuredLeaf)
      writer.returnIf(writer.CreateICmpULT(cpuid(0, 0, CpuidBits::Eax), writer.getInt32(leaf)),
                      Status::UnsupportedCpu);
    requireBits(cpuid(leaf, subleaf, result), mask);
  }
  // Instructions for plain arithmetic come with versions of AVX10, not with bits of their own.
  constexpr uint32_t kAvx10Leaf = 0x24;
  if (target.has("+avx10.2-256"))
    writer.returnIf(
        writer.CreateICmpULT(writer.CreateAnd(cpuid(kAvx10Leaf, 0, CpuidBits::Ebx), 0xff),
                             writer.getInt32(2)),
        Status::UnsupportedCpu);
  if (uint32_t registers = registersToSave(target, writer.module.getTargetTriple()))
    requireBits(
        writer.CreateExtractValue(execute("xgetbv", "={ax},={dx},{cx}", 2, writer.getInt32(0)), 0),
        registers);
}

} // namespace benday::object
