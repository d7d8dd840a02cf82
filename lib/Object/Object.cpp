#include "EntryPoints.h"
#include "ShareAddresses.h"

#include "benday/Dialect/Room.h"
#include "benday/Support/Interruption.h"

#include "mlir/Target/LLVMIR/Export.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/Linker/Linker.h"
#include "llvm/Pass.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Target/TargetMachine.h"

namespace benday {

using namespace object;

constexpr std::string_view kTask = "generating code";

namespace {

/// LLVM's own stream for objects fills a vector, which would have to be copied.
class ObjectStream : public llvm::raw_pwrite_stream {
public:
  explicit ObjectStream(std::size_t expectedBytes) { bytes.reserve(expectedBytes); }

  std::string take() {
    flush();
    return std::move(bytes);
  }

private:
  void write_impl(const char *data, std::size_t size) override { bytes.append(data, size); }
  void pwrite_impl(const char *data, std::size_t size, std::uint64_t offset) override {
    flush();
    std::memcpy(&bytes[offset], data, size);
  }
  std::uint64_t current_pos() const override { return bytes.size(); }

  std::string bytes;
};

/// Runs after the code of each function is written. Once interrupted, it leaves LLVM no more to do.
struct DropRestIfInterrupted : llvm::FunctionPass {
  static inline char id = 0;
  DropRestIfInterrupted() : FunctionPass(id) {}

  bool runOnFunction(llvm::Function &done) override {
    if (!isInterrupted())
      return false;
    for (llvm::Function &function :
         llvm::make_range(std::next(done.getIterator()), done.getParent()->end()))
      function.deleteBody();
    return true;
  }
};

} // namespace

/// The kernels arrive tiled, unrolled and vectorised, so all that is left is to tidy addresses.
/// LLVM's full pipeline would take several times as long and find nothing more.
static void tidy(llvm::Module &module, llvm::TargetMachine &machine, bool optimize) {
  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager callGraphs;
  llvm::ModuleAnalysisManager modules;
  llvm::PassBuilder builder(&machine);
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(callGraphs);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, callGraphs, modules);
  llvm::ModulePassManager passes;
  const char *pipeline = optimize
                             ? "function(early-cse,adce,simplifycfg,loop-mssa(loop-rotate,licm),"
                               "early-cse,simplifycfg)"
                             : "function(early-cse,dce)";
  llvm::cantFail(builder.parsePassPipeline(passes, pipeline));
  if (optimize && module.getTargetTriple().isWasm())
    passes.addPass(llvm::createModuleToFunctionPassAdaptor(ShareAddresses()));
  passes.run(module, modules);
}

/// Two are the stream's. Unless they are filled in afterwards, LLVM has them too, in its IR and in
/// growing sections. As text, a byte takes up to four, in a stream that doubles as it grows.
static int64_t copiesOfWeights(const ObjectRequest &request) {
  if (request.form != ObjectForm::Binary)
    return 14;
  return llvm::Triple(request.target.triple).isOSBinFormatELF() ? 2 : 6;
}

/// LLVM keeps the IR of all functions, and much more about the one that it is working on.
static int64_t bytesToGenerate(const llvm::Module &module) {
  constexpr int64_t kBytesPerInstruction = 256, kBytesPerInstructionInWork = 8192;
  int64_t all = 0, most = 0;
  for (const llvm::Function &function : module) {
    all += function.getInstructionCount();
    most = std::max<int64_t>(most, function.getInstructionCount());
  }
  return all * kBytesPerInstruction + most * kBytesPerInstructionInWork;
}

std::string object::prefixOf(const ObjectRequest &request, size_t program) {
  return program == 0 ? "benday." : text("benday.", request.signature.entries[program].name, ".");
}

static int64_t weightBytesOf(const ObjectRequest &request) {
  int64_t bytes = 0;
  if (!request.preparedOffsetBytes)
    for (const ObjectProgram &program : request.programs)
      bytes += std::ssize(program.constants.bytes);
  return bytes;
}

/// The programs and their C interface, in LLVM IR.
static std::unique_ptr<llvm::Module>
translate(const ObjectRequest &request, llvm::LLVMContext &context, llvm::TargetMachine &machine) {
  std::unique_ptr<llvm::Module> code;
  auto link = [&](mlir::ModuleOp module, const std::string &prefix) {
    requireRoomToRewrite(module, kTask);
    std::unique_ptr<llvm::Module> own = mlir::translateModuleToLLVMIR(
        module, context, request.signature.name, /*disableVerification=*/true);
    if (!own)
      refuse("the program cannot be translated to LLVM IR; please report this as a bug");
    own->setTargetTriple(machine.getTargetTriple());
    own->setDataLayout(machine.createDataLayout());
    // These names cannot clash with the C interface, whatever its prefix.
    for (llvm::Function &function : *own)
      if (!function.isDeclaration()) {
        function.setName(prefix + function.getName().str());
        if (!request.target.tunedFor.empty())
          function.addFnAttr("tune-cpu", request.target.tunedFor);
      }
    if (!code)
      code = std::move(own);
    else if (llvm::Linker::linkModules(*code, std::move(own)))
      refuse("the programs cannot be joined; please report this as a bug");
  };
  for (auto [index, program] : llvm::enumerate(request.programs))
    link(program.module, prefixOf(request, index));
  if (request.preparation)
    link(request.preparation->module, kPreparePrefix.str());
  expandMissingInstructions(*code, request.target);
  if (request.target.abi.isPositionIndependent)
    code->setPICLevel(llvm::PICLevel::BigPIC);
  requireRoom(kTask, bytesToGenerate(*code) + copiesOfWeights(request) * weightBytesOf(request));
  addEntryPoints(*code, request);
  tidy(*code, machine, request.optimize);
  return code;
}

static std::string generate(llvm::Module &code, llvm::TargetMachine &machine, ObjectForm form,
                            int64_t weightBytes) {
  // Pages that stay untouched cost nothing.
  ObjectStream stream(2 * weightBytes);
  if (form == ObjectForm::LlvmText) {
    code.print(stream, nullptr);
  } else {
    llvm::legacy::PassManager passes;
    machine.addPassesToEmitFile(passes, stream, nullptr,
                                form == ObjectForm::Assembly ? llvm::CodeGenFileType::AssemblyFile
                                                             : llvm::CodeGenFileType::ObjectFile);
    passes.add(new DropRestIfInterrupted);
    passes.run(code);
  }
  std::string bytes = stream.take();
  throwIfInterrupted();
  return bytes;
}

static void fillInConstants(std::string &object, const ObjectRequest &request) {
  for (auto [index, program] : llvm::enumerate(request.programs))
    fillInWeights({object.data(), object.size()}, request, nameOfConstants(request, index),
                  program.constants.bytes);
}

std::string buildObject(const ObjectRequest &request) {
  llvm::LLVMContext context;
  std::unique_ptr<llvm::TargetMachine> machine = request.target.createBackend(request.optimize);
  std::string bytes = generate(*translate(request, context, *machine), *machine, request.form,
                               weightBytesOf(request));
  fillInConstants(bytes, request);
  return bytes;
}

std::string buildObject(const LevelsRequest &request) {
  const ObjectRequest &best = request.levels.front();
  llvm::LLVMContext context;
  llvm::Module code(request.signature.name, context);
  int64_t weightBytes = std::ssize(request.builtIn);
  for (const ObjectRequest &level : request.levels) {
    addLevel(code, translate(level, context, *level.target.createBackend(level.optimize)), level);
    weightBytes += weightBytesOf(level);
  }
  requireRoom(kTask, bytesToGenerate(code) + copiesOfWeights(best) * weightBytes);
  addDispatch(code, request);
  // Each function names its own CPU.
  std::string bytes = generate(code, *request.levels.back().target.createBackend(best.optimize),
                               best.form, weightBytes);
  for (const ObjectRequest &level : request.levels)
    fillInConstants(bytes, level);
  fillInWeights({bytes.data(), bytes.size()}, best, kBuiltInName.str(), request.builtIn);
  return bytes;
}

} // namespace benday
