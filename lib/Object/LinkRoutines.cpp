#include "EntryPoints.h"
#include "FloatMode.h"

#include "llvm/Bitcode/BitcodeReader.h"
#include "llvm/Linker/Linker.h"

namespace benday::object {

void linkRoutines(FunctionWriter &writer) {
  llvm::Module &module = writer.module;
  // NOLINTNEXTLINE(modernize-avoid-c-arrays): the build tells its length.
  alignas(4) static constexpr unsigned char bitcode[] = {
#include "Routines.bc.inc"
  };
  std::unique_ptr<llvm::Module> routines = llvm::cantFail(llvm::parseBitcodeFile(
      {{reinterpret_cast<const char *>(bitcode), sizeof bitcode}, "routines"},
      module.getContext()));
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
