#include "benday/Driver/Pipeline.h"

#include "Companion.h"
#include "Progress.h"
#include "benday/Autodiff/Passes.h"
#include "benday/Codegen/Passes.h"
#include "benday/Dialect/Folding.h"
#include "benday/Dialect/Room.h"
#include "benday/Dialect/Tensor.h"
#include "benday/Driver/Options.h"
#include "benday/Fusion/Passes.h"
#include "benday/Object/Link.h"
#include "benday/Object/Object.h"
#include "benday/Patterns/Passes.h"
#include "benday/Planning/Passes.h"
#include "benday/Runtime/Executable.h"
#include "benday/Support/Error.h"
#include "benday/Support/Interruption.h"

#include "mlir/Pass/Pass.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Transforms/Passes.h"

namespace benday {

using namespace driver;

namespace func = mlir::func;

std::unique_ptr<mlir::MLIRContext> createContext() {
  requireRoom("compiling");
  // A thread pool would outlive the compile, and not survive a fork.
  auto context = std::make_unique<mlir::MLIRContext>(mlir::MLIRContext::Threading::DISABLED);
  context->printOpOnDiagnostic(false);
  registerTranslation(*context);
  context->registerActionHandler(
      [](llvm::function_ref<void()> perform, const mlir::tracing::Action &action) {
        if (!isInterrupted() || !mlir::isa<mlir::PassExecutionAction>(action))
          perform();
      });
  return context;
}

/// Runs the passes that `add` adds, and turns the first error of theirs into a refusal.
static void runPasses(mlir::ModuleOp module, llvm::function_ref<void(mlir::PassManager &)> add) {
  requireRoomToRewrite(module, "compiling");
  mlir::PassManager passes(module.getContext(), "builtin.module",
                           mlir::PassManager::Nesting::Implicit);
  const char *verifies = std::getenv("BENDAY_VERIFY");
  passes.enableVerifier(verifies && !llvm::is_contained<llvm::StringRef>({"", "0"}, verifies));
  add(passes);
  std::string message;
  bool isShortOfMemory = false;
  mlir::ScopedDiagnosticHandler handler(module.getContext(), [&](mlir::Diagnostic &diagnostic) {
    std::string node = describeNode(diagnostic.getLocation());
    if (!message.empty() || diagnostic.getSeverity() != mlir::DiagnosticSeverity::Error)
      return;
    isShortOfMemory = diagnostic.str().starts_with("out of memory");
    message = node.empty() ? diagnostic.str() : node + ": " + diagnostic.str();
  });
  mlir::LogicalResult result = passes.run(module);
  throwIfInterrupted();
  if (mlir::succeeded(result))
    return;
  if (isShortOfMemory)
    throw OutOfMemory(message);
  refuse(message);
}

/// ONNX's operator Gradient does so without a loss.
static bool asksForGradients(mlir::ModuleOp module) {
  return module.walk([](GradOp) { return mlir::WalkResult::interrupt(); }).wasInterrupted();
}

void rewrite(mlir::ModuleOp module, const CompileOptions &options) {
  runPasses(module, [&](mlir::PassManager &passes) {
    addPatternPasses(passes, options.patterns);
    if (!options.loss.empty() || asksForGradients(module)) {
      // Before planning, while layers are whole and have rules of their own.
      passes.addPass(createAutodiffPass());
      addPatternPasses(passes, options.patterns);
    }
  });
}

static void addFusionPasses(mlir::PassManager &passes, const CompileOptions &options) {
  passes.addPass(createWinogradPass({Target::named(options.target, options.cpu).unit.vectorBytes}));
  // Each of these passes goes by who reads a value, so equal readers are merged and idle ones
  // dropped before it.
  for (auto create :
       {createDecomposePass, createSplitSumsPass, createSinkViewsPass, createFusePass}) {
    passes.addPass(mlir::createCSEPass());
    passes.addPass(createPrunePass());
    passes.addPass(create());
  }
}

void fuse(mlir::ModuleOp module, const CompileOptions &options) {
  runPasses(module, [&](mlir::PassManager &passes) { addFusionPasses(passes, options); });
}

static void addPlanningPasses(mlir::PassManager &passes, const VectorUnit &unit,
                              const CompileOptions &options) {
  passes.addPass(
      createLowerToLinalgPass({unit.vectorBytes, unit.registers, unit.cacheBytes,
                               unit.unrolledSteps, options.threads, options.marksKernels}));
  passes.addPass(createPlanMemoryPass());
  passes.addPass(mlir::createCSEPass());
}

static std::string textOf(mlir::ModuleOp module) {
  requireRoomToRewrite(module, "printing");
  std::string result;
  llvm::raw_string_ostream stream(result);
  module.print(stream);
  return result + "\n";
}

Signature signatureOf(mlir::ModuleOp module, const CompileOptions &options) {
  func::FuncOp function = *module.getOps<func::FuncOp>().begin();
  auto describe = [](Value value, mlir::StringAttr name) {
    return TensorInfo{name ? name.str() : "", dtypeOf(elementTypeOf(value)), shapeOf(value)};
  };
  Signature signature{
      .name = options.name, .symbols = symbolsOf(options), .threads = options.threads};
  for (auto [index, input] : llvm::enumerate(function.getArguments()))
    signature.inputs.push_back(
        describe(input, function.getArgAttrOfType<mlir::StringAttr>(index, kNameAttr)));
  for (auto [index, output] : llvm::enumerate(function.front().getTerminator()->getOperands()))
    signature.outputs.push_back(
        describe(output, function.getResultAttrOfType<mlir::StringAttr>(index, kNameAttr)));
  return signature;
}

static std::vector<KernelSite> markedSites(mlir::ModuleOp module) {
  std::vector<KernelSite> sites;
  module.walk([&](func::CallOp call) {
    if (auto loops = call->getAttrOfType<mlir::StringAttr>(kLoopsAttr))
      sites.push_back({describeNode(call.getLoc()), loops.str(),
                       call->getAttrOfType<mlir::IntegerAttr>(kFlopsAttr).getInt()});
  });
  return sites;
}

static void runOnce(const CompiledObject &object, void *output) {
  Executable executable(linkSharedLibrary(object.bytes), object.signature);
  Context(executable).run({}, &output);
}

/// Moves `@prepare` and its kernels into a module of their own. There it takes the place of
/// `@run`, with the constants as its one tensor.
static mlir::OwningOpRef<mlir::ModuleOp> splitOffPrepare(mlir::ModuleOp module) {
  mlir::OwningOpRef result = mlir::ModuleOp::create(module.getLoc());
  mlir::SymbolTable symbols(module);
  auto prepare = symbols.lookup<func::FuncOp>(kPrepareFunction);
  auto run = symbols.lookup<func::FuncOp>(kRunFunction);
  auto move = [&](Operation *op) { op->moveBefore(result->getBody(), result->getBody()->end()); };
  prepare.walk([&](func::CallOp call) { move(symbols.lookup(call.getCallee())); });
  move(prepare);
  prepare.setName(kRunFunction);
  for (auto [index, type] : llvm::enumerate(run.getArgumentTypes().take_front(3)))
    (void)prepare.insertArgument(index, type, {}, prepare.getLoc());
  return result;
}

/// The read-only data of `@run`: weights, and what `prepare` makes of them on this host.
static Array prepareConstants(mlir::ModuleOp prepare, const MemoryPlan &plan,
                              const WeightStore &weights) {
  // Unlike a vector's, this memory shrinks in place.
  std::unique_ptr<std::byte, decltype(&std::free)> memory(
      static_cast<std::byte *>(std::calloc(plan.prepareBytes + 1, 1)), std::free);
  if (!memory)
    refuse("cannot allocate the ", plan.prepareBytes,
           " bytes that preparing the weights takes; compile on a machine with more memory");
  for (const MemoryPlan::Source &source : plan.sources) {
    Array data = source.bytes ? arrayOf(source.bytes) : weights.at(source.weight);
    llvm::copy(data.bytes, memory.get() + source.offsetBytes);
  }
  if (!llvm::hasSingleElement(prepare.getOps())) {
    runPasses(prepare, [](mlir::PassManager &passes) {
      passes.addPass(createVectorizePass());
      passes.addPass(createLowerToLLVMPass());
    });
    Signature signature{.name = "prepare", .outputs = {{}}, .contextBytes = kContextHeaderBytes};
    runOnce({signature,
             buildObject(prepare,
                         {.signature = signature, .target = Target::named(), .optimize = false})},
            memory.get());
  }
  std::shared_ptr<void> kept(llvm::safe_realloc(memory.release(), plan.constantBytes), std::free);
  std::span bytes(static_cast<const std::byte *>(kept.get()), plan.constantBytes);
  return {DType::UInt8, {plan.constantBytes}, bytes, kept};
}

namespace {

struct Lowered {
  Signature signature;
  std::vector<MemoryPlan::State> states = {};
  Array constants = {};
  std::vector<KernelSite> sites = {};
};

} // namespace

/// Takes `module` as far as `stage`, or else to the LLVM dialect.
static Lowered lowerModule(mlir::ModuleOp module, const WeightStore &weights,
                           const CompileOptions &options, const Target &target,
                           std::optional<Stage> stage) {
  Signature signature = signatureOf(module, options);
  if (stage == Stage::Benday)
    return {signature};

  Progress::reach("planning");
  rewrite(module, options);
  fuse(module, options);
  runPasses(module,
            [&](mlir::PassManager &passes) { addPlanningPasses(passes, target.unit, options); });
  if (stage == Stage::Linalg)
    return {signature};
  MemoryPlan plan = MemoryPlan::of(module);
  signature.contextBytes = plan.contextBytes;
  signature.constantBytes = plan.constantBytes;
  signature.checks = checkMessages(module);
  for (const MemoryPlan::State &state : plan.states)
    signature.states.push_back(state.slot);
  std::vector<KernelSite> sites = markedSites(module);
  mlir::OwningOpRef prepare = splitOffPrepare(module);

  Progress::reach("vectorizing");
  runPasses(module, [](mlir::PassManager &passes) { passes.addPass(createVectorizePass()); });
  if (stage == Stage::Vector)
    return {signature};
  runPasses(module, [](mlir::PassManager &passes) { passes.addPass(createLowerToLLVMPass()); });
  Progress::reach("packing weights");
  return {signature, plan.states, prepareConstants(*prepare, plan, weights), sites};
}

CompiledObject runPipeline(mlir::ModuleOp module, const WeightStore &weights,
                           const CompileOptions &options, std::optional<Stage> stage,
                           const CompanionGraph *companion) {
  Target target = Target::named(options.target, options.cpu);
  Lowered lowered = lowerModule(module, weights, options, target, stage);
  if (stage && stage < Stage::Llvm)
    return {lowered.signature, textOf(module)};

  ObjectForm form = !stage                 ? ObjectForm::Binary
                    : stage == Stage::Llvm ? ObjectForm::LlvmText
                                           : ObjectForm::Assembly;
  ObjectRequest request{lowered.signature, lowered.states, lowered.constants.bytes, target, form};
  Lowered second;
  if (companion) {
    declareStates(*companion->module, lowered.signature.states);
    second = lowerModule(*companion->module, companion->weights, options, target, stage);
    joinSignatures(lowered.signature, second.signature, *companion, options);
    request.companion = *companion->module;
    request.companionConstants = second.constants.bytes;
  }
  Progress::reach("generating code");
  return {lowered.signature, buildObject(module, request), lowered.sites};
}

Array evaluateOnHost(mlir::ModuleOp module, const WeightStore &weights) {
  CompiledObject object = runPipeline(module, weights, {});
  const TensorInfo &output = object.signature.outputs.front();
  std::vector<std::byte> bytes(output.mostBytes());
  runOnce(object, bytes.data());
  return Array::copyOf(output.dtype, output.shape.fixed(), bytes.data());
}

} // namespace benday
