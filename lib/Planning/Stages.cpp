// Stacked recurrent layers as a pipeline. In round r, the thread of layer k works on the chunk of
// steps r - k, so threads meet once for each chunk, and each keeps one layer's weights in its
// cache.

#include "Bands.h"
#include "Globals.h"
#include "Program.h"

#include "benday/Planning/Passes.h"
#include "benday/Support/Error.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"

namespace benday {

using namespace planning;

#define GEN_PASS_DEF_STAGELOOPSPASS
#include "benday/Planning/Passes.h.inc"

namespace {

/// What a nest does with a buffer.
struct Use {
  Buffer buffer;
  bool isWritten = false;
  /// The bytes that all the steps run through, if each keeps to its own stretch of them.
  std::optional<Size> period;
};
using Uses = SmallVector<Use>;

/// Whether one of the two writes what the other touches. With `butForSteps`, that does not count
/// where each step touches only what the same step of the other does.
bool conflict(ArrayRef<Use> some, ArrayRef<Use> others, bool butForSteps = false) {
  return llvm::any_of(some, [&](const Use &a) {
    return llvm::any_of(others, [&](const Use &b) {
      return a.buffer == b.buffer && (a.isWritten || b.isWritten) &&
             !(butForSteps && a.period && a.period == b.period);
    });
  });
}

/// With `axis` as that of the steps, if there is one.
Uses usesOf(const Kernel &kernel, std::optional<int64_t> axis = {}) {
  Uses uses;
  for (const Access &access : kernel.accesses)
    if (access.view.inMemory())
      uses.push_back({access.view.buffer, mlir::isa<WriteOp, WriteAtOp>(access.op),
                      axis ? bytesInTurn(access, kernel, *axis) : std::nullopt});
  return uses;
}

/// A loop, and the nests over all its steps that make its input from the loop before.
struct Stage {
  SmallVector<std::pair<Kernel, int64_t>, 1> feeders;
  scf::ForOp loop;
};

class Pipeline {
public:
  Pipeline(Program &program, scf::ForOp first) : program(program), steps(stepsOf(first)) {
    if (std::optional<Uses> own = usesOfLoop(first)) {
      stages.push_back({.loop = first});
      uses = *own;
    }
  }

  /// Takes in the next loop, if all that lies before it can be cut into chunks or moved aside.
  bool grow() {
    if (stages.empty())
      return false;
    Pipeline longer = *this;
    Stage stage;
    Uses own;
    Operation *op = stages.back().loop->getNextNode();
    for (; mlir::isa<NestOp, memref::AllocOp>(op) || (mlir::isPure(op) && op->getNextNode());
         op = op->getNextNode()) {
      if (auto nest = mlir::dyn_cast<NestOp>(op))
        longer.admit(program.read(nest), stage, own);
      else
        longer.before.push_back(op);
    }
    stage.loop = mlir::dyn_cast<scf::ForOp>(op);
    std::optional<Uses> last = stage.loop ? usesOfLoop(stage.loop) : std::nullopt;
    if (!last || conflict(*last, own, /*butForSteps=*/true))
      return false;
    own.append(*last);
    if (conflict(own, uses, /*butForSteps=*/true) || conflict(own, longer.usesAfter))
      return false;
    stages.push_back(std::move(stage));
    uses.append(own);
    std::tie(before, after, usesAfter) = std::tie(longer.before, longer.after, longer.usesAfter);
    return true;
  }

  /// Gives the loop over the rounds, or null if a pipeline would not pay.
  Operation *build();

private:
  static Size stepsOf(scf::ForOp loop) {
    auto steps = loop->getAttrOfType<SizesAttr>(kStepsAttr);
    return steps ? steps.getSizes().front() : 0;
  }

  /// Nothing for a loop of other steps, or one whose steps threads share already.
  std::optional<Uses> usesOfLoop(scf::ForOp loop) {
    if (steps == 0 || stepsOf(loop) != steps)
      return std::nullopt;
    Uses found;
    for (Operation &op : *loop.getBody()) {
      auto nest = mlir::dyn_cast<NestOp>(op);
      if (!nest && !mlir::isa<memref::AllocOp>(op) && !mlir::isPure(&op))
        return std::nullopt;
      if (!nest)
        continue;
      Kernel kernel = program.read(nest);
      if (kernel.schedule.parts > 1)
        return std::nullopt;
      // The steps become one more axis.
      kernel.axes.emplace_back(steps, /*reduces=*/false);
      for (Access &access : kernel.accesses)
        access.strides.push_back(takeStrideOfSteps(access.view, loop));
      found.append(usesOf(kernel, kernel.axisCount() - 1));
    }
    return found;
  }

  /// If the view's shift is the step times a size, takes it off and gives that size.
  static Size takeStrideOfSteps(View &view, scf::ForOp loop) {
    Value step = loop.getInductionVar();
    auto product = view.shift ? view.shift.getDefiningOp<arith::MulIOp>() : arith::MulIOp();
    if (view.shift != step && !(product && product.getLhs() == step))
      return 0;
    Size stride = 1;
    if (product) {
      auto formula = product->getAttrOfType<SizesAttr>(kSizeAttr);
      stride = formula ? formula.getSizes().front()
                       : mlir::getConstantIntValue(product.getRhs()).value_or(0);
    }
    if (stride != 0)
      view.shift = nullptr;
    return stride;
  }

  /// A nest between two loops runs before the pipeline, within it, or after it.
  void admit(const Kernel &kernel, Stage &stage, Uses &own) {
    Uses whole = usesOf(kernel);
    if (!conflict(whole, uses) && !conflict(whole, own) && !conflict(whole, usesAfter)) {
      before.push_back(kernel.op);
      return;
    }
    for (int64_t axis : axisRange(0, kernel.scatter ? 0 : kernel.axisCount())) {
      Uses inSteps = usesOf(kernel, axis);
      if (canCut(kernel, axis) && exactQuotient(kernel.axes[axis].length, steps) &&
          !conflict(inSteps, uses, /*butForSteps=*/true) &&
          !conflict(inSteps, own, /*butForSteps=*/true)) {
        stage.feeders.emplace_back(kernel, axis);
        own.append(inSteps);
        return;
      }
    }
    after.push_back(kernel.op);
    usesAfter.append(whole);
  }

  void runChunk(Stage &stage, Value first, Value count, int64_t height);

  Program &program;
  Size steps;
  std::vector<Stage> stages;
  SmallVector<Operation *> before, after;
  Uses uses, usesAfter;
};

void Pipeline::runChunk(Stage &stage, Value first, Value count, int64_t height) {
  Builder &builder = program.builder();
  Size symbol = loopSymbol("chunk", height);
  program.defineInLoop(symbol, count, height);
  for (auto &[kernel, axis] : stage.feeders) {
    Size unit = *exactQuotient(kernel.axes[axis].length, steps);
    for (Access &access : kernel.accesses)
      access.view = program.shifted(access.view, first, unit * access.strides[axis]);
    kernel.axes[axis] = {unit * symbol, /*reduces=*/false};
    kernel.schedule.split = Schedule::kNone;
    kernel.schedule.parts = 1;
    program.store(kernel);
    kernel.op->moveBefore(builder.getBlock(), builder.getInsertionPoint());
  }
  stage.loop.setLowerBound(first);
  stage.loop.setUpperBound(builder.create<arith::AddIOp>(first, count));
  stage.loop->moveBefore(builder.getBlock(), builder.getInsertionPoint());
}

Operation *Pipeline::build() {
  // More chunks leave threads idle for less of the time, and fewer meet less often.
  constexpr int64_t kUsualChunks = 16, kLeastChunks = 4;
  double cycles = 1;
  for (Stage &stage : stages)
    for (NestOp nest : stage.loop.getOps<NestOp>())
      cycles += static_cast<double>(nest.getCycles().value_or(0));
  double enough = program.machine().cyclesPerPart * static_cast<double>(stages.size()) / cycles;
  int64_t height = std::max(steps.usual() / kUsualChunks, static_cast<int64_t>(enough) + 1);
  for (const Stage &stage : stages)
    for (const auto &[kernel, axis] : stage.feeders)
      height =
          llvm::divideCeilSigned(height, kernel.schedule.tile[axis]) * kernel.schedule.tile[axis];
  if (stages.size() < 2 || steps.usual() < kLeastChunks * height)
    return nullptr;

  Builder &builder = program.builder();
  for (Operation *op : before)
    op->moveBefore(stages.front().loop);
  builder.setInsertionPoint(stages.front().loop);
  program.setLocation(builder.getInsertionPoint()->getLoc());
  Value all = stages.front().loop.getUpperBound(), whole = program.sizeValue(height);
  Value reach =
      builder.create<arith::AddIOp>(all, program.sizeValue(std::ssize(stages) * height - 1));
  auto rounds = builder.create<scf::ForOp>(
      program.sizeValue(0), builder.create<arith::DivUIOp>(reach, whole), program.sizeValue(1));
  builder.setInsertionPointToStart(rounds.getBody());
  auto threads = builder.create<scf::ParallelOp>(
      program.sizeValue(0), program.sizeValue(std::ssize(stages)), program.sizeValue(1));
  builder.setInsertionPointToStart(threads.getBody());
  Value thread = threads.getInductionVars().front();
  Value first = builder.create<arith::MulIOp>(
      builder.create<arith::SubIOp>(rounds.getInductionVar(), thread), whole);
  Value count = builder.create<arith::MinSIOp>(builder.create<arith::SubIOp>(all, first), whole);
  // Before the first chunk, this is a very large number.
  Value isWithin = builder.create<arith::CmpIOp>(arith::CmpIPredicate::ult, first, all);
  for (auto [index, stage] : llvm::enumerate(stages)) {
    builder.setInsertionPoint(threads.getBody()->getTerminator());
    Value isMine = builder.create<arith::CmpIOp>(arith::CmpIPredicate::eq, thread,
                                                 program.sizeValue(static_cast<int64_t>(index)));
    auto branch = builder.create<scf::IfOp>(builder.create<arith::AndIOp>(isMine, isWithin));
    branch->setAttr(kTimesAttr, builder.getI64IntegerAttr(steps.usual() / height));
    stage.loop->setAttr(kTimesAttr, builder.getI64IntegerAttr(steps.usual()));
    builder.setInsertionPointToStart(branch.thenBlock());
    runChunk(stage, first, count, height);
  }
  for (Operation *op : llvm::reverse(after))
    op->moveAfter(rounds);
  return rounds;
}

struct StageLoopsPass : impl::StageLoopsPassBase<StageLoopsPass> {
  void transform(Program &program) override {
    if (program.machine().threads == 1)
      return;
    for (Operation *op = &program.blockOfLongCalls().front(); op; op = op->getNextNode()) {
      auto first = mlir::dyn_cast<scf::ForOp>(op);
      if (!first)
        continue;
      Pipeline pipeline(program, first);
      while (pipeline.grow()) {
      }
      if (Operation *rounds = pipeline.build())
        op = rounds;
    }
  }
};

} // namespace
} // namespace benday
