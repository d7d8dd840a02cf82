#include "Parts.h"

#include "benday/Driver/Options.h"
#include "benday/Driver/Pipeline.h"
#include "benday/Driver/Programs.h"
#include "benday/Storage/Cache.h"
#include "benday/Support/ForkGuard.h"

#include "mlir/Transforms/RegionUtils.h"
#include "llvm/Support/xxhash.h"

namespace benday::session {

static std::string bytesIn(const Array &array) {
  return {reinterpret_cast<const char *>(array.bytes.data()), array.bytes.size()};
}

static std::span<const Array> arraysIn(const Datum &datum) {
  if (const auto *array = std::get_if<Array>(&datum))
    return {array, 1};
  const auto *sequence = std::get_if<std::vector<Array>>(&datum);
  return sequence ? *sequence : std::span<const Array>();
}

void Parts::Step::run(Slots &slots, Draw draw) const {
  if (!code)
    return;
  std::vector<Argument> arguments;
  for (std::size_t slot : inputs)
    arguments.push_back({slots[slot].shape, slots[slot].bytes.data()});
  std::vector<Array> computed = code->runToArrays(arguments, draw);
  llvm::append_range(slots, computed);
}

std::vector<Datum> Parts::Step::collect(const Slots &slots) const {
  std::vector<Datum> filled = outputs;
  auto next = results.begin();
  for (Datum &output : filled) {
    if (auto *array = std::get_if<Array>(&output))
      *array = slots[*next++];
    else if (auto *sequence = std::get_if<std::vector<Array>>(&output))
      std::ranges::generate(*sequence, [&] { return slots[*next++]; });
  }
  return filled;
}

static llvm::SetVector<Value> valuesUsedBy(Operation &op) {
  llvm::SetVector<Value> used(op.operand_begin(), op.operand_end());
  mlir::getUsedValuesDefinedAbove(op.getRegions(), used);
  return used;
}

static bool holdsCheck(Operation &op) {
  return op.walk([](CheckOp) { return mlir::WalkResult::interrupt(); }).wasInterrupted();
}

/// One call that imports the graph as it goes, and records its steps.
class Parts::Trace {
public:
  Trace(Parts &parts, Slots arguments, Path first, Draw draw)
      : parts(parts), slots(std::move(arguments)), path(std::move(first)), draw(draw) {}

  std::vector<Datum> run(const std::vector<Datum> &arguments) {
    std::map<std::string, Datum> named;
    CompileOptions shaped{.constants = parts.options.constants};
    for (auto [name, argument] : llvm::zip(parts.inputs, arguments)) {
      named[name] = argument;
      const auto *array = std::get_if<Array>(&argument);
      shaped.shapes[name] = array ? array->shape : Shape();
    }
    ModelFile file = shapedFor(parts.file, shaped);
    ImportedGraph graph =
        importModel(file,
                    {.shapes = shaped.shapes,
                     .constants = shaped.constants,
                     .outputs = parts.options.outputs,
                     .evaluate = evaluateOnHost,
                     .arguments = &named,
                     .runUpTo = [&](const Cut &cut,
                                    const WeightStore &weights) { return decide(cut, weights); }},
                    *context);
    return finish(graph);
  }

private:
  Array decide(const Cut &cut, const WeightStore &weights) {
    mlir::Block &block = *Value(cut.wanted).getParentBlock();
    bindArguments(block);
    llvm::SetVector<Value> outputs;
    if (!slotOf.contains(cut.wanted)) {
      outputs.insert(cut.wanted);
      // A later part can have constants for nothing, and is better off knowing them.
      llvm::DenseSet<Value> varying(llvm::from_range, block.getArguments());
      for (Operation &op : opsBefore(block, cut.unfinished))
        if (llvm::any_of(valuesUsedBy(op), [&](Value used) { return varying.contains(used); }))
          varying.insert_range(op.getResults());
      for (Value value : llvm::map_range(cut.kept, [&](Value kept) { return beneathViews(kept); }))
        if (varying.contains(value) && !slotOf.contains(value))
          outputs.insert(value);
    }
    Step step = runPart(block, cut.unfinished, outputs.getArrayRef(), weights);
    step.decision = slotOf.at(cut.wanted);
    Array value = slots[*step.decision];
    path = {&record(std::move(step)), bytesIn(value)};
    return value;
  }

  std::vector<Datum> finish(ImportedGraph &graph) {
    mlir::Block &block = graph.function.front();
    bindArguments(block);
    Operation *exit = block.getTerminator();
    llvm::SetVector<Value> outputs;
    for (Value value : exit->getOperands())
      if (!slotOf.contains(value))
        outputs.insert(value);
    Step step = runPart(block, exit, outputs.getArrayRef(), graph.weights);
    for (Value value : exit->getOperands())
      step.results.push_back(slotOf.at(value));
    for (auto [kind, count] : graph.outputs)
      step.outputs.push_back(kind == OutputLayout::Kind::Tensor ? Datum(Array())
                             : kind == OutputLayout::Kind::Sequence
                                 ? Datum(std::vector<Array>(count))
                                 : Datum(std::monostate()));
    return record(std::move(step)).collect(slots);
  }

  /// Later ops may be built on what a view views, and would then compute all of that again.
  Value beneathViews(Value value) const {
    while (!slotOf.contains(value) && isWholeView(value.getDefiningOp()))
      value = value.getDefiningOp()->getOperand(0);
    return value;
  }

  void bindArguments(mlir::Block &block) {
    for (mlir::BlockArgument argument : block.getArguments())
      slotOf[argument] = argument.getArgNumber();
  }

  static llvm::iterator_range<mlir::Block::iterator> opsBefore(mlir::Block &block, Operation *end) {
    return {block.begin(), end ? end->getIterator() : block.end()};
  }

  /// Computes `outputs` from the slots, and makes the checks before `end` that are still to make.
  Step runPart(mlir::Block &block, Operation *end, ArrayRef<Value> outputs,
               const WeightStore &weights) {
    llvm::DenseSet<Value> needed(llvm::from_range, outputs);
    llvm::SetVector<Value> inputs;
    SmallVector<Operation *> ops;
    auto earlier = opsBefore(block, end);
    for (Operation &op : llvm::reverse(earlier)) {
      bool isNewCheck = holdsCheck(op) && checked.insert(&op).second;
      if (!isNewCheck &&
          llvm::none_of(op.getResults(), [&](Value value) { return needed.contains(value); }))
        continue;
      ops.push_back(&op);
      for (Value used : valuesUsedBy(op)) {
        if (slotOf.contains(used))
          inputs.insert(used);
        else
          needed.insert(used);
      }
    }
    std::ranges::reverse(ops);

    Step step;
    if (ops.empty())
      return step;
    step.code = &compile(*extractModule(ops, inputs.getArrayRef(), outputs), weights);
    for (Value input : inputs)
      step.inputs.push_back(slotOf.at(input));
    for (auto [index, output] : llvm::enumerate(outputs))
      slotOf[output] = slots.size() + index;
    step.run(slots, draw);
    return step;
  }

  const Variant &compile(mlir::ModuleOp module, const WeightStore &weights) {
    std::string key;
    llvm::raw_string_ostream stream(key);
    module.print(stream);
    // The importer makes some weights from the values that it has been given.
    module.walk([&](WeightOp weight) {
      std::span<const std::byte> bytes = weights.at(weight.getName()).bytes;
      stream << llvm::xxh3_64bits({reinterpret_cast<const uint8_t *>(bytes.data()), bytes.size()})
             << ' ';
    });
    std::map<std::string, Variant> &compiled = parts.memory->compiled;
    if (auto found = compiled.find(key); found != compiled.end())
      return found->second;
    CompileOptions options{.patterns = parts.options.patterns,
                           .roundsProducts = parts.options.roundsProducts,
                           .threads = parts.options.threads};
    CompiledObject object = compileThroughCache(
        key, options, [&] { return lowerPrograms({{"run", module, &weights}}, options); });
    ++parts.compiledParts;
    return compiled.try_emplace(key, object).first->second;
  }

  const Step &record(Step &&step) {
    std::scoped_lock lock(parts.stepsMutex);
    return parts.memory->steps.try_emplace(path, std::move(step)).first->second;
  }

  Parts &parts;
  std::unique_ptr<mlir::MLIRContext> context = createContext();
  Slots slots;
  Path path;
  Draw draw;
  llvm::DenseMap<Value, std::size_t> slotOf;
  llvm::DenseSet<Operation *> checked;
};

std::shared_ptr<Parts::Memory> Parts::currentMemory() {
  ForkGuard guard;
  std::scoped_lock lock(stepsMutex);
  return memory;
}

/// Data may take any number of values. Parts that are still of use come back from the disk's cache.
void Parts::forgetIfFull() {
  constexpr std::size_t kMostParts = 512, kMostSteps = 1 << 16;
  std::scoped_lock lock(stepsMutex);
  if (memory->compiled.size() >= kMostParts || memory->steps.size() >= kMostSteps)
    memory = std::make_shared<Memory>();
}

const Parts::Step *Parts::find(const Memory &known, const Path &path) {
  ForkGuard guard;
  std::scoped_lock lock(stepsMutex);
  auto found = known.steps.find(path);
  return found == known.steps.end() ? nullptr : &found->second;
}

std::vector<Datum> Parts::run(const std::vector<Datum> &arguments, Draw draw,
                              const CompileRunner &runCompile) {
  Slots slots;
  Path first;
  for (const Datum &argument : arguments) {
    first.second += std::to_string(argument.index());
    for (const Array &array : arraysIn(argument)) {
      first.second += toString(array.shape);
      slots.push_back(array);
    }
  }

  return atPlace(file.label(), [&] {
    std::size_t given = slots.size();
    std::shared_ptr<Memory> known = currentMemory();
    for (const Step *step = find(*known, first); step;
         step = find(*known, {step, bytesIn(slots[*step->decision])})) {
      step->run(slots, draw);
      if (!step->decision)
        return step->collect(slots);
    }
    slots.resize(given);
    auto trace = [&] {
      ForkGuard guard;
      std::scoped_lock lock(compileMutex);
      forgetIfFull();
      return Trace(*this, std::move(slots), first, draw).run(arguments);
    };
    return runCompile(trace);
  });
}

} // namespace benday::session
