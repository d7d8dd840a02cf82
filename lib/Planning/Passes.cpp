// What the passes of planning share: the description of the CPU, their base class and their order.

#include "benday/Planning/Passes.h"

#include "Program.h"

#include "benday/Dialect/Machine.h"
#include "benday/Target/Target.h"

#include "mlir/Pass/PassManager.h"

namespace benday {

#define GEN_PASS_DEF_SETTARGETPASS
#include "benday/Planning/Passes.h.inc"

void NestPass::runOnOperation() {
  std::optional<planning::Program> program;
  if (mlir::failed(reportRefusals(
          [&] { transform(program.emplace(getOperation())); },
          [&] { return program ? program->builder().getLoc() : getOperation().getLoc(); })))
    signalPassFailure();
}

void addLowerToLinalgPasses(mlir::OpPassManager &passes, bool marksCalls) {
  passes.addPass(createPlacePass());
  // Bands come before tiles, which depend on the sizes that bands leave.
  passes.addPass(createBandPass());
  passes.addPass(createSkewPass());
  passes.addPass(createTilePass());
  passes.addPass(createPackPass());
  passes.addPass(createTilePass());
  // A sum can merge its axes only once packing has made their strides even.
  passes.addPass(createScheduleLoopsPass());
  passes.addPass(createStageLoopsPass());
  passes.addPass(createOutlinePass({marksCalls}));
  passes.addPass(createShareKernelsPass());
}

namespace {

struct SetTargetPass : impl::SetTargetPassBase<SetTargetPass> {
  using Base::Base;

  void describe() {
    Machine machine = target.empty() && cpu.empty() ? machineOf(getOperation())
                                                    : Target::named(target, cpu).machine;
    for (auto [field, given] : {std::pair(&machine.vectorBytes, vectorBytes.getValue()),
                                {&machine.registers, registers},
                                {&machine.cacheBytes, cacheBytes},
                                {&machine.unrolledSteps, unrolledSteps},
                                {&machine.threads, threads}})
      if (given != -1)
        *field = given;
    describeMachine(getOperation(), machine);
    for (const std::string &change : changes)
      changeMachine(getOperation(), change);
    machineOf(getOperation());
  }

  void runOnOperation() override {
    if (mlir::failed(reportRefusals([&] { describe(); }, [&] { return getOperation().getLoc(); })))
      signalPassFailure();
  }
};

struct LowerToLinalgOptions : mlir::PassPipelineOptions<LowerToLinalgOptions> {
  Option<int64_t> vectorBytes{*this, "vector-bytes", llvm::cl::init(-1)};
  Option<int64_t> registers{*this, "registers", llvm::cl::init(-1)};
  Option<int64_t> cacheBytes{*this, "cache-bytes", llvm::cl::init(-1)};
  Option<int64_t> unrolledSteps{*this, "unrolled-steps", llvm::cl::init(-1)};
  Option<int64_t> threads{*this, "threads", llvm::cl::init(-1)};
  Option<bool> marksCalls{*this, "mark-calls"};
};

} // namespace

void registerLowerToLinalgPipeline() {
  mlir::PassPipelineRegistration<LowerToLinalgOptions>(
      "benday-lower-to-linalg", "The passes from --benday-set-target to --benday-share-kernels",
      [](mlir::OpPassManager &passes, const LowerToLinalgOptions &options) {
        passes.addPass(createSetTargetPass({"",
                                            "",
                                            options.vectorBytes,
                                            options.registers,
                                            options.cacheBytes,
                                            options.unrolledSteps,
                                            options.threads,
                                            {}}));
        addLowerToLinalgPasses(passes, options.marksCalls);
      });
}

} // namespace benday
