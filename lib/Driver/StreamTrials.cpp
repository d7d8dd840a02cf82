// An axis of one step cannot be told from the other axes of size 1, and hides what mixes the steps.
// Nor does the analysis follow formulas. So where the file leaves axes open, the stream is planned
// on a trial import with longer ones. If it needs only histories, they then go into an import with
// the real sizes. Any other stream is cut out of a long import.

#include "StreamTrials.h"

#include "benday/Driver/Pipeline.h"
#include "benday/Driver/Programs.h"
#include "benday/Edges/InputAxes.h"
#include "benday/Edges/Passes.h"

#include "mlir/Pass/PassManager.h"

namespace benday::driver {

using Shapes = std::map<std::string, Sizes>;

/// The first length shows most networks, and the second those with a long reach or a great stride.
/// Then come four chunks, and lengths for a table of positions that is short. All have many
/// divisors.
constexpr std::array<int64_t, 5> kTrialLengths{720, int64_t{512} * 9 * 5 * 7, 1, 120, 24};

/// With the chosen axes about `length` long. They keep their proportions, and so suit the same
/// strides.
static std::optional<Shapes> lengthened(const InputAxes &inputs, int64_t length,
                                        llvm::function_ref<bool(const InputAxis &)> isChosen) {
  auto grows = [&](const InputAxis &axis) {
    return axis.isOpen && axis.size.isFixed() && axis.size != 0 && isChosen(axis);
  };
  int64_t longest = 1;
  for (const auto &axes : inputs)
    for (const InputAxis &axis : llvm::make_filter_range(axes, grows))
      longest = std::max(longest, axis.size.fixed());
  int64_t wanted = longest * (length == 1 ? 4 : 2 * llvm::divideCeilSigned(length, 2 * longest));
  if (length > 1 && length < kTrialLengths.front() && length != longest)
    wanted = length;
  Shapes shapes;
  bool differs = false;
  for (const auto &axes : inputs)
    for (const InputAxis &axis : axes) {
      bool isFree = !axis.size.isFixed() || (axis.isOpen && axis.size == 0 && isChosen(axis));
      shapes[axis.input].push_back(grows(axis) ? ceilDiv(axis.size * wanted, longest)
                                   : isFree    ? std::max<int64_t>(length, 16)
                                               : axis.size);
      differs |= grows(axis) || isFree;
    }
  return differs ? std::optional(shapes) : std::nullopt;
}

/// Not every axis that a file leaves open can really have another size. So these lengthen all that
/// may be time, and then each by itself.
static SmallVector<Shapes> trialShapes(const InputAxes &inputs) {
  SmallVector<Shapes> trials;
  auto addTrial = [&](llvm::function_ref<bool(const InputAxis &)> isChosen) {
    for (int64_t length : kTrialLengths)
      if (std::optional<Shapes> shapes = lengthened(inputs, length, isChosen);
          shapes && !llvm::is_contained(trials, *shapes))
        trials.push_back(*shapes);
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

/// The ops that compute something, in order.
static SmallVector<Operation *> opsOf(mlir::func::FuncOp function) {
  SmallVector<Operation *> ops;
  function.front().walk([&](Operation *op) {
    if (!mlir::isa<WeightOp>(op))
      ops.push_back(op);
  });
  return ops;
}

/// Streams that were cut from clips of two lengths must be the same.
static void requireSameOps(mlir::func::FuncOp one, mlir::func::FuncOp other) {
  for (auto [a, b] : llvm::zip(opsOf(one), opsOf(other)))
    if (a->getName() != b->getName() || a->getAttrDictionary() != b->getAttrDictionary() ||
        a->getResultTypes() != b->getResultTypes())
      refuseStreaming(a->getNumOperands() == 0 && !a->use_empty() ? *a->user_begin() : a,
                      "depends on the length of the sequence");
}

namespace {

class StreamImporter {
public:
  StreamImporter(const ModelFile &declared, const ModelFile &model, const ImportOptions &import,
                 const CompileOptions &options, mlir::MLIRContext &context)
      : declared(declared), model(model), import(import), context(context),
        inputs(inputAxesOf(declared, resolveInputs(model, import), options)) {}

  ImportedGraph run() {
    plan();
    for (ScanOp loop : planned.function.getOps<ScanOp>())
      if (auto mark = loop->getAttrOfType<mlir::StringAttr>(kRecurrentAttr))
        import.carriedLayers.insert(mark.str());
    for (auto [index, axes] : llvm::enumerate(inputs))
      if (auto axis = planned.function.getArgAttrOfType<mlir::IntegerAttr>(index, kTimeAttr))
        timeAxes.emplace_back(index, axis);

    ImportedGraph graph = timeAxes.empty() ? importModel(model, import, context) : cutFromClips();
    if (timeAxes.empty())
      transferPlan(planned.function, graph.function);
    runPasses(*graph.module,
              [](mlir::OpPassManager &passes) { passes.addPass(createKeepHistoriesPass()); });
    return graph;
  }

  int64_t delay() {
    plan();
    return delayOf(*planned.module);
  }

private:
  ImportedGraph importWith(Shapes shapes) {
    ImportOptions longer = import;
    shapes.merge(longer.shapes);
    longer.shapes = shapes;
    for (const auto &[name, array] : import.constants)
      shapes[name] = array.shape;
    return importModel(declared.withShapes(shapes), longer, context);
  }

  /// Every tensor that is wanted must come in whole chunks, as the results must.
  void runOnStream(ImportedGraph &graph, std::unique_ptr<mlir::Pass> pass) {
    describeAxes(graph.function, inputs);
    unsigned count = graph.function.getNumResults();
    std::vector<std::string> wanted = import.alsoNeeded;
    llvm::append_range(wanted, import.watched);
    for (const std::string &name : wanted)
      appendResult(graph.function, name, graph.tensors.lookup(name));
    runPasses(*graph.module, [&](mlir::OpPassManager &passes) { passes.addPass(std::move(pass)); });
    Operation *exit = graph.function.front().getTerminator();
    for (const std::string &name : wanted) {
      graph.tensors[name] = exit->getOperand(count);
      exit->eraseOperand(count);
      (void)graph.function.eraseResult(count);
    }
  }

  static bool hasIdleWindow(mlir::func::FuncOp function) {
    return llvm::any_of(function.getOps(), [](Operation &op) {
      return mlir::isa<ConvOp, PoolOp>(op) &&
             llvm::is_contained(shapeOf(op.getResult(0)).drop_front(2), 0);
    });
  }

  /// A trial that needs other sizes is too short or too long to tell.
  void plan() {
    std::optional<Error> unsuited;
    for (const Shapes &shapes : trialShapes(inputs)) {
      Outcome trial = attempt([&] { return importWith(shapes); });
      if (!trial || hasIdleWindow(trial.value().function))
        continue;
      planned = std::move(trial.value());
      Outcome done = attempt([&] {
        if (!import.hasLoss)
          markCausalAttention(planned.function, [&](mlir::ModuleOp masks) {
            return import.evaluate(masks, planned.weights);
          });
        runOnStream(planned, createPlanStreamPass({import.hasLoss}));
        return true;
      });
      if (!done.needs(Need::FixedSizes) && done.value())
        return;
      unsuited = unsuited.value_or(done.refusal());
    }
    if (unsuited)
      refuseFor(Need::WholeSequences, unsuited->what());
    planned = importModel(model, import, context);
    runOnStream(planned, createPlanStreamPass({import.hasLoss}));
  }

  /// Those of a call, but with time as in the trial, times `up` over `down`.
  Shapes clipShapes(int64_t up, int64_t down) {
    Shapes shapes;
    for (const auto &axes : inputs)
      for (const InputAxis &axis : axes)
        shapes[axis.input].push_back(axis.size);
    for (auto [index, axis] : timeAxes)
      shapes[inputs[index].front().input][axis.getInt()] =
          floorDiv(shapeOf(planned.function.getArgument(index))[axis.getInt()] * up, down);
    return shapes;
  }

  ImportedGraph cutFrom(const Shapes &shapes) {
    ImportedGraph graph = importWith(shapes);
    for (auto [index, axis] : timeAxes)
      graph.function.setArgAttr(index, kTimeAttr, axis);
    for (auto [softmax, twin] :
         llvm::zip(graph.function.getOps<SoftmaxOp>(), planned.function.getOps<SoftmaxOp>()))
      if (mlir::Attribute window = twin->getAttr(kCausalAttr))
        softmax->setAttr(kCausalAttr, window);
    auto bound = import.bounds.find(kPastSteps);
    runOnStream(graph, createCutIntoChunksPass({bound == import.bounds.end() ? 0 : bound->second}));
    return graph;
  }

  ImportedGraph cutFromClips() {
    ImportedGraph graph = cutFrom(clipShapes(1, 1));
    auto [index, axis] = timeAxes.front();
    if (shapeOf(planned.function.getArgument(index))[axis.getInt()] ==
        inputs[index][axis.getInt()].size)
      return graph;
    // A table of positions may be too short for the longer clip.
    Outcome longer = attempt([&] { return cutFrom(clipShapes(2, 1)); });
    requireSameOps(graph.function,
                   longer ? longer.value().function : cutFrom(clipShapes(3, 4)).function);
    return graph;
  }

  const ModelFile &declared, &model;
  ImportOptions import;
  mlir::MLIRContext &context;
  InputAxes inputs;
  ImportedGraph planned;
  /// Where the stream must be cut from a clip: the arguments with time, each with its axis.
  SmallVector<std::pair<unsigned, mlir::IntegerAttr>> timeAxes;
};

} // namespace

ImportedGraph importAsAsked(const ModelFile &declared, const ModelFile &model,
                            const ImportOptions &import, const CompileOptions &options,
                            mlir::MLIRContext &context) {
  return import.carryAll ? StreamImporter(declared, model, import, options, context).run()
                         : importModel(model, import, context);
}

int64_t planDelay(const ModelFile &declared, const ModelFile &model, const ImportOptions &import,
                  const CompileOptions &options, mlir::MLIRContext &context) {
  return StreamImporter(declared, model, import, options, context).delay();
}

} // namespace benday::driver
