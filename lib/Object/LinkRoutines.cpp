#include "EntryPoints.h"
#include "FloatMode.h"
#include "Library.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Bitcode/BitcodeReader.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/Linker/Linker.h"
#include "llvm/Target/TargetMachine.h"

namespace benday::object {

// NOLINTBEGIN(modernize-avoid-c-arrays): the build tells their lengths.
alignas(4) constexpr unsigned char kRoutines32[] = {
#include "Routines32.bc.inc"
};
alignas(4) constexpr unsigned char kRoutines64[] = {
#include "Routines64.bc.inc"
};
alignas(4) constexpr unsigned char kLibrary32[] = {
#include "Library32.bc.inc"
};
alignas(4) constexpr unsigned char kLibraryMath32[] = {
#include "LibraryMath32.bc.inc"
};
// NOLINTEND(modernize-avoid-c-arrays)

/// `bitcode`, made ready to be linked into `module`.
static std::unique_ptr<llvm::Module> readBitcodeFor(llvm::Module &module,
                                                    ArrayRef<unsigned char> bitcode) {
  std::unique_ptr<llvm::Module> read = llvm::cantFail(
      llvm::parseBitcodeFile({llvm::toStringRef(bitcode), "routines"}, module.getContext()));
  read->setTargetTriple(module.getTargetTriple());
  read->setDataLayout(module.getDataLayout());
  while (!read->named_metadata_empty())
    read->named_metadata_begin()->eraseFromParent();
  for (llvm::Function &function : *read) {
    function.removeFnAttr("target-cpu");
    function.removeFnAttr("target-features");
  }
  return read;
}

std::string buildLibrary(const Target &target) {
  llvm::LLVMContext context;
  std::unique_ptr<llvm::TargetMachine> machine = target.createBackend(/*optimize=*/true);
  llvm::Module module("library", context);
  module.setTargetTriple(machine->getTargetTriple());
  module.setDataLayout(machine->createDataLayout());
  llvm::Linker::linkModules(module, readBitcodeFor(module, kLibrary32));
  llvm::Linker::linkModules(module, readBitcodeFor(module, kLibraryMath32));
  llvm::SmallString<0> bytes;
  llvm::raw_svector_ostream stream(bytes);
  llvm::legacy::PassManager passes;
  machine->addPassesToEmitFile(passes, stream, nullptr, llvm::CodeGenFileType::ObjectFile);
  passes.run(module);
  return std::string(bytes);
}

void linkRoutines(FunctionWriter &writer) {
  llvm::Module &module = writer.module;
  std::unique_ptr<llvm::Module> routines =
      readBitcodeFor(module, module.getTargetTriple().isArch32Bit() ? ArrayRef(kRoutines32)
                                                                    : ArrayRef(kRoutines64));
  std::vector<std::string> names{"readFloatMode", "writeFloatMode"};
  for (llvm::Function &function : *routines)
    if (!function.isDeclaration())
      names.push_back(function.getName().str());
  llvm::Linker::linkModules(module, std::move(routines), llvm::Linker::LinkOnlyNeeded);

  auto define = [&](const char *name) {
    llvm::Function *function = module.getFunction(name);
    if (function)
      writer.SetInsertPoint(llvm::BasicBlock::Create(module.getContext(), "", function));
    return function;
  };
  if (define("readFloatMode"))
    writer.CreateRet(writer.CreateZExt(readFloatMode(writer), writer.size));
  if (llvm::Function *write = define("writeFloatMode")) {
    writeFloatMode(writer, write->getArg(0));
    writer.CreateRetVoid();
  }
  for (const std::string &name : names)
    if (llvm::Function *function = module.getFunction(name)) {
      function->setName("benday." + llvm::Twine(name));
      function->setLinkage(llvm::Function::InternalLinkage);
    }
}

} // namespace benday::object
