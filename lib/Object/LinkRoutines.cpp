#include "EntryPoints.h"
#include "FloatMode.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Bitcode/BitcodeReader.h"
#include "llvm/Linker/Linker.h"

namespace benday::object {

static llvm::StringRef bitcodeFor(const llvm::Triple &triple) {
  // NOLINTBEGIN(modernize-avoid-c-arrays): the build tells their lengths.
  alignas(4) static constexpr unsigned char narrow[] = {
#include "Routines32.bc.inc"
  };
  alignas(4) static constexpr unsigned char wide[] = {
#include "Routines64.bc.inc"
  };
  // NOLINTEND(modernize-avoid-c-arrays)
  return llvm::toStringRef(triple.isArch32Bit() ? ArrayRef(narrow) : ArrayRef(wide));
}

void linkRoutines(FunctionWriter &writer) {
  llvm::Module &module = writer.module;
  std::unique_ptr<llvm::Module> routines = llvm::cantFail(llvm::parseBitcodeFile(
      {bitcodeFor(module.getTargetTriple()), "routines"}, module.getContext()));
  routines->setTargetTriple(module.getTargetTriple());
  routines->setDataLayout(module.getDataLayout());
  while (!routines->named_metadata_empty())
    routines->named_metadata_begin()->eraseFromParent();
  for (llvm::Function &function : *routines) {
    function.removeFnAttr("target-cpu");
    function.removeFnAttr("target-features");
  }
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
