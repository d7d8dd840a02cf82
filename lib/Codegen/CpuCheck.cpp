#include "EntryPoints.h"
#include "FunctionWriter.h"

#include "llvm/IR/InlineAsm.h"

namespace benday {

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
  // The operating system must save the wider registers, too.
  constexpr uint32_t kAvxRegisters = 0x06, kAvx512Registers = 0xe6;
  if (target.has("+avx"))
    requireBits(
        writer.CreateExtractValue(execute("xgetbv", "={ax},={dx},{cx}", 2, writer.getInt32(0)), 0),
        target.has("+avx512f") ? kAvx512Registers : kAvxRegisters);
}

} // namespace benday
