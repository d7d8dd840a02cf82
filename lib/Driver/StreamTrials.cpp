// An axis of one step cannot be told from the other axes of size 1, and hides what mixes the steps.
// Nor does the analysis follow formulas. So where the file leaves axes open, the stream is planned
// on a trial import with longer ones.

#include "StreamTrials.h"

#include "benday/Driver/Pipeline.h"
#include "benday/Edges/InputAxes.h"
#include "benday/Edges/Passes.h"

#include "mlir/Pass/PassManager.h"

namespace benday::driver {

using Shapes = std::map<std::string, Sizes>;

/// A multiple of the real size, so that it suits the same strides. Any would suit an empty chunk.
static int64_t trialSize(int64_t size) {
  constexpr int64_t kManyDivisors = int64_t{256} * 9 * 5 * 7;
  return size == 0 ? kManyDivisors : 4 * size;
}

/// Not every axis that a file leaves open can really have another size. So these lengthen all that
/// may be time, and then each by itself.
static SmallVector<Shapes> trialShapes(const InputAxes &inputs) {
  constexpr int64_t kAnySteps = 720;
  SmallVector<Shapes> trials;
  auto addTrial = [&](llvm::function_ref<bool(const InputAxis &)> isChosen) {
    Shapes shapes;
    bool differs = false;
    for (const auto &axes : inputs)
      for (const InputAxis &axis : axes) {
        bool grows = axis.isOpen && axis.size.isFixed() && isChosen(axis);
        shapes[axis.input].push_back(grows                 ? trialSize(axis.size.fixed())
                                     : axis.size.isFixed() ? axis.size
                                                           : kAnySteps);
        differs |= grows || !axis.size.isFixed();
      }
    if (differs && !llvm::is_contained(trials, shapes))
      trials.push_back(std::move(shapes));
  };
  auto mayBeTime = [](const InputAxis &axis) { return axis.hint() != InputAxis::Hint::NotTime; };
  addTrial(mayBeTime);
  for (const auto &axes : inputs)
    for (const InputAxis &one : llvm::reverse(axes))
      if (mayBeTime(one))
        addTrial([&](const InputAxis &axis) {
          return one.name.empty() ? axis.name.empty() && axis.axis == one.axis
                                  : axis.name == one.name;
        });
  // A name may mislead: a recurrent layer that runs along "batch" makes that time.
  addTrial([](const InputAxis &) { return true; });
  addTrial([](const InputAxis &) { return false; });
  return trials;
}

static InputAxes inputAxesOf(const ModelFile &declared, ArrayRef<TensorInfo> resolved,
                             const CompileOptions &options) {
  llvm::StringMap<Sizes> shapes;
  for (const TensorInfo &input : declared.inputs())
    shapes[input.name] = input.shape;
  InputAxes inputs;
  for (const TensorInfo &input : resolved) {
    std::vector<std::string> names = declared.axisNames(input.name), given;
    if (options.axisNames.contains(input.name))
      given = options.axisNames.at(input.name);
    names.resize(input.shape.size());
    given.resize(input.shape.size());
    shapes[input.name].resize(input.shape.size(), kOpen);
    inputs.emplace_back();
    for (auto [axis, size, inFile] : llvm::enumerate(input.shape, shapes[input.name]))
      inputs.back().push_back({input.name, static_cast<int64_t>(axis), names[axis], given[axis],
                               inFile.isOpen(), size});
  }
  return inputs;
}

static void planStream(ImportedGraph &graph, const InputAxes &inputs, const ImportOptions &import) {
  describeAxes(graph.function, inputs);
  // Every tensor that is wanted must come in whole chunks, as the results must.
  unsigned count = graph.function.getNumResults();
  for (const std::string &name : llvm::concat<const std::string>(import.alsoNeeded, import.watched))
    appendResult(graph.function, name, graph.tensors.lookup(name));
  runPasses(*graph.module, [&](mlir::OpPassManager &passes) {
    passes.addPass(createPlanStreamPass({import.hasLoss}));
  });
  for (; graph.function.getNumResults() > count; (void)graph.function.eraseResult(count))
    graph.function.front().getTerminator()->eraseOperand(count);
}

/// Gives the ops of `real` the plan of their twins, which are the how-manieth of the same node.
static void transferPlan(mlir::func::FuncOp trial, mlir::func::FuncOp real) {
  llvm::DenseMap<mlir::Location, SmallVector<Operation *>> windows;
  llvm::DenseSet<std::pair<mlir::Location, mlir::Attribute>> factors;
  for (Operation &op : llvm::reverse(real.front())) {
    if (mlir::isa<ConvOp, PadOp>(op))
      windows[op.getLoc()].push_back(&op);
    for (Value operand : op.getOperands())
      factors.insert({op.getLoc(), splatOf(operand)});
  }
  for (Operation &op : trial.front()) {
    SmallVector<Operation *> &twins = windows[op.getLoc()];
    Operation *twin =
        mlir::isa<ConvOp, PadOp>(op) && !twins.empty() ? twins.pop_back_val() : nullptr;
    // A number that a node applies to every step may not follow from the length of a chunk.
    auto differs = [&](Value operand) {
      return mlir::isa_and_present<mlir::FloatAttr>(splatOf(operand)) &&
             !factors.contains({op.getLoc(), splatOf(operand)});
    };
    mlir::Attribute history = op.getAttr(kHistoryAttr);
    if ((history && !twin) || (op.hasAttr(kTimedAttr) && llvm::any_of(op.getOperands(), differs)))
      refuseStreaming(&op, "depends on the length of the sequence");
    if (history)
      twin->setAttr(kHistoryAttr, history);
  }
}

ImportedGraph importAsAsked(const ModelFile &declared, const ModelFile &model,
                            const ImportOptions &import, const CompileOptions &options,
                            mlir::MLIRContext &context) {
  if (!import.carryAll)
    return importModel(model, import, context);
  InputAxes inputs = inputAxesOf(declared, resolveInputs(model, import), options);
  ImportedGraph planned;
  for (Shapes &shapes : trialShapes(inputs)) {
    ImportOptions longer = import;
    shapes.merge(longer.shapes);
    longer.shapes = shapes;
    for (const auto &[name, array] : import.constants)
      shapes[name] = array.shape;
    if (Outcome trial =
            attempt([&] { return importModel(declared.withShapes(shapes), longer, context); })) {
      planStream(planned = std::move(trial.value()), inputs, import);
      break;
    }
  }
  ImportedGraph graph = importModel(model, import, context);
  if (planned.module)
    transferPlan(planned.function, graph.function);
  else
    planStream(graph, inputs, import);
  runPasses(*graph.module,
            [](mlir::OpPassManager &passes) { passes.addPass(createKeepHistoriesPass()); });
  return graph;
}

} // namespace benday::driver
