#include "benday/Driver/Pipeline.h"

#include "benday/Autodiff/Passes.h"
#include "benday/Codegen/Passes.h"
#include "benday/Dialect/Room.h"
#include "benday/Dialect/Tensor.h"
#include "benday/Edges/Passes.h"
#include "benday/Fusion/Passes.h"
#include "benday/Patterns/Passes.h"
#include "benday/Planning/Passes.h"
#include "benday/Support/Interruption.h"

#include "mlir/Parser/Parser.h"
#include "mlir/Pass/PassInstrumentation.h"
#include "mlir/Transforms/Passes.h"

namespace benday {

static void addPhase(mlir::OpPassManager &passes, Phase phase, const CompileOptions &options) {
  auto addToFunction = [&](std::unique_ptr<mlir::Pass> pass) {
    passes.addNestedPass<mlir::func::FuncOp>(std::move(pass));
  };
  // For a pass that goes by who reads a value: equal readers are merged, and idle ones dropped.
  auto addAfterTidying = [&](std::unique_ptr<mlir::Pass> pass) {
    addToFunction(mlir::createCSEPass());
    addToFunction(createPrunePass());
    addToFunction(std::move(pass));
  };
  switch (phase) {
  case Phase::Edges:
    addToFunction(
        createCarryPass({llvm::to_vector_of<std::string>(llvm::make_first_range(options.carry)),
                         llvm::to_vector_of<std::string>(llvm::make_second_range(options.carry)),
                         // The programs of a trainer share their states.
                         options.hidesState && options.loss.empty()}));
    addToFunction(createReuseStepsPass());
    addToFunction(createTakeBytesPass({llvm::to_vector(options.uint8)}));
    break;
  case Phase::Rewrite:
    addPatternPasses(passes, options.patterns);
    // Before fusion, while layers are whole and have rules of their own.
    addToFunction(createAutodiffPass());
    addPatternPasses(passes, options.patterns);
    break;
  case Phase::Fuse:
    passes.addPass(createSetTargetPass(
        {.target = options.target,
         .cpu = options.cpu.empty() && options.target.empty() ? "native" : options.cpu,
         .threads = options.threads,
         .changes = llvm::to_vector(options.machineChanges)}));
    passes.addPass(createAddSingleStepPass());
    for (auto create : {createAvoidDoublesPass, createMoveNarrowPass, createHoistScalesPass,
                        createFoldScalesPass, createDotProductsPass, createAttentionPass}) {
      addToFunction(create());
      addToFunction(createPrunePass());
    }
    addToFunction(createWinogradPass());
    addAfterTidying(createDecomposePass());
    if (options.roundsProducts)
      addAfterTidying(createRoundProductsPass());
    for (auto create : {createSplitSumsPass, createSinkViewsPass, createFusePass})
      addAfterTidying(create());
    break;
  case Phase::Plan:
    addLowerToLinalgPasses(passes, options.marksKernels);
    passes.addPass(createPlanMemoryPass());
    passes.addPass(mlir::createCSEPass());
    break;
  case Phase::Vectorize:
    passes.addPass(createVectorizePass());
    break;
  case Phase::Lower:
    // `@prepare` runs on the host, whatever the target.
    passes.addPass(createSplitOffPreparePass());
    passes.addNestedPass<mlir::ModuleOp>(createLowerToLLVMPass());
    passes.addPass(createLowerToLLVMPass());
    break;
  }
}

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

namespace {

/// Replaces the IR after each pass with what its own text parses to.
struct ThroughText : mlir::PassInstrumentation {
  void runAfterPass(mlir::Pass *pass, Operation *op) override {
    // What has no flag only runs others on the function, which the driver still holds.
    if (pass->getArgument().empty())
      return;
    std::string printed;
    llvm::raw_string_ostream stream(printed);
    op->print(stream, mlir::OpPrintingFlags().useLocalScope());
    mlir::Block parsed;
    if (mlir::failed(mlir::parseSourceString(printed, &parsed, op->getContext())))
      llvm::reportFatalInternalError("printed IR does not parse");
    op->getRegion(0).takeBody(parsed.front().getRegion(0));
    op->setAttrs(parsed.front().getAttrDictionary());
  }
};

struct PipelineOptions : mlir::PassPipelineOptions<PipelineOptions> {
  Option<std::string> target{*this, "target",
                             llvm::cl::desc("An LLVM triple (default: this host's)")};
  Option<std::string> cpu{*this, "cpu", llvm::cl::desc("An LLVM CPU name")};
  Option<int> threads{*this, "threads", llvm::cl::init(1)};
  ListOption<std::string> carry{*this, "carry", llvm::cl::desc("Pairs of OUTPUT=INPUT")};
  ListOption<std::string> uint8{*this, "uint8", llvm::cl::desc("Inputs to take as bytes")};
};

} // namespace

static void runPasses(mlir::ModuleOp module, llvm::function_ref<void(mlir::OpPassManager &)> add,
                      bool mayRebuild) {
  requireRoomToRewrite(module, "compiling");
  mlir::PassManager passes(module.getContext(), "builtin.module",
                           mlir::PassManager::Nesting::Implicit);
  llvm::StringRef verifies = std::getenv("BENDAY_VERIFY");
  passes.enableVerifier(!verifies.empty() && verifies != "0");
  if (verifies == "text" && mayRebuild)
    passes.addInstrumentation(std::make_unique<ThroughText>());
  add(passes);
  std::optional<Error> refusal;
  bool isShortOfMemory = false;
  mlir::ScopedDiagnosticHandler handler(module.getContext(), [&](mlir::Diagnostic &diagnostic) {
    if (refusal || diagnostic.getSeverity() != mlir::DiagnosticSeverity::Error)
      return;
    isShortOfMemory = diagnostic.str().starts_with("out of memory");
    auto &facts = diagnostic.getMetadata();
    refusal.emplace(diagnostic.str(),
                    static_cast<Need::Kind>(facts.empty() ? 0 : facts[0].getAsInteger()));
    if (std::string node = describeNode(diagnostic.getLocation()); !node.empty())
      refusal->prepend(node);
  });
  mlir::LogicalResult result = passes.run(module);
  throwIfInterrupted();
  if (mlir::succeeded(result))
    return;
  if (isShortOfMemory)
    throw OutOfMemory(refusal->what());
  throw refusal.value_or(Error("a pass failed; please report this as a bug"));
}

void runPasses(mlir::ModuleOp module, llvm::function_ref<void(mlir::OpPassManager &)> add) {
  // Its callers hold on to values of the module.
  runPasses(module, add, /*mayRebuild=*/false);
}

void runPhase(mlir::ModuleOp module, Phase phase, const CompileOptions &options) {
  runPasses(
      module, [&](mlir::OpPassManager &passes) { addPhase(passes, phase, options); },
      /*mayRebuild=*/true);
}

void registerPasses() {
  mlir::registerCanonicalizerPass();
  mlir::registerCSEPass();
  registerEdgesPasses();
  registerPatternsPasses();
  registerAutodiffPasses();
  registerFusionPasses();
  registerPlanningPasses();
  registerCodegenPasses();
  registerLowerToLinalgPipeline();
  mlir::PassPipelineRegistration<PipelineOptions>(
      "benday-pipeline",
      "All that `benday compile` runs, from an imported graph to the LLVM dialect",
      [](mlir::OpPassManager &passes, const PipelineOptions &given) {
        CompileOptions options{.uint8 = {given.uint8.begin(), given.uint8.end()},
                               .threads = given.threads,
                               .target = given.target,
                               .cpu = given.cpu};
        for (llvm::StringRef pair : given.carry)
          options.carry[pair.rsplit('=').first.str()] = pair.rsplit('=').second;
        for (Phase phase : {Phase::Edges, Phase::Rewrite, Phase::Fuse, Phase::Plan,
                            Phase::Vectorize, Phase::Lower})
          addPhase(passes, phase, options);
      });
}

} // namespace benday
