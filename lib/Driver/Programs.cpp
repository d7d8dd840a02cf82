#include "benday/Driver/Programs.h"

#include "Levels.h"
#include "Progress.h"
#include "benday/Codegen/Passes.h"
#include "benday/Dialect/Folding.h"
#include "benday/Dialect/Room.h"
#include "benday/Dialect/Tensor.h"
#include "benday/Driver/Options.h"
#include "benday/Driver/Pipeline.h"
#include "benday/Object/Link.h"
#include "benday/Object/Object.h"
#include "benday/Runtime/Executable.h"

namespace benday {

using namespace driver;

static std::string textOf(mlir::ModuleOp module) {
  requireRoomToRewrite(module, "printing");
  std::string result;
  llvm::raw_string_ostream stream(result);
  module.print(stream);
  return result + "\n";
}

Entry entryOf(mlir::ModuleOp module) {
  func::FuncOp function = *module.getOps<func::FuncOp>().begin();
  auto describe = [](Value value, mlir::StringAttr name) {
    return TensorInfo{name ? name.str() : "", dtypeOf(elementTypeOf(value)), shapeOf(value)};
  };
  Entry entry;
  for (auto [index, input] : llvm::enumerate(function.getArguments()))
    entry.inputs.push_back(
        describe(input, function.getArgAttrOfType<mlir::StringAttr>(index, kNameAttr)));
  for (auto [index, output] : llvm::enumerate(function.front().getTerminator()->getOperands()))
    entry.outputs.push_back(
        describe(output, function.getResultAttrOfType<mlir::StringAttr>(index, kNameAttr)));
  return entry;
}

int64_t delayOf(mlir::ModuleOp module) {
  auto delay =
      (*module.getOps<func::FuncOp>().begin())->getAttrOfType<mlir::IntegerAttr>(kDelayAttr);
  return delay ? delay.getInt() : 0;
}

static std::vector<KernelSite> markedSites(mlir::ModuleOp module) {
  std::vector<KernelSite> sites;
  module.walk([&](func::CallOp call) {
    if (auto loops = call->getAttrOfType<mlir::StringAttr>(kLoopsAttr))
      sites.push_back({describeNode(call.getLoc()), text(call.getCallee().str(), " ", loops.str()),
                       call->getAttrOfType<mlir::IntegerAttr>(kFlopsAttr).getInt()});
  });
  return sites;
}

static void runOnce(const CompiledObject &object, void *output) {
  Executable executable(linkSharedLibrary(object.bytes), object.signature);
  Context context(executable);
  do
    context.reserve({});
  while (!context.run(&output));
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
    Signature signature{
        .name = "prepare", .entries = {{"run", {}, {{}}}}, .contextBytes = kContextHeaderBytes};
    runOnce({signature, buildObject({.signature = signature,
                                     .programs = ObjectProgram{prepare},
                                     .target = Target::named(),
                                     .optimize = false})},
            memory.get());
  }
  std::shared_ptr<void> kept(llvm::safe_realloc(memory.release(), plan.constantBytes), std::free);
  std::span bytes(static_cast<const std::byte *>(kept.get()), plan.constantBytes);
  return {DType::UInt8, {plan.constantBytes}, bytes, kept};
}

/// Lets the object do what `prepareConstants` does, with a caller's weights for the origin's.
static Preparation preparationOf(Signature &signature, const Origin &origin, const MemoryPlan &plan,
                                 const WeightStore &store) {
  WeightInterface &interface = signature.loadable.emplace(origin.architecture);
  interface.preparedBytes = kPreparedHeaderBytes + plan.prepareBytes;
  Preparation preparation;
  llvm::StringMap<size_t> places;
  for (const LoadableWeight &weight : origin.weights) {
    places[weight.name] = interface.tensors.size();
    interface.tensors.push_back(weight.type());
    Preparation::Source &source = preparation.sources.emplace_back();
    if (weight.isCompiledIn) {
      interface.compiledIn.push_back(weight.name);
      source.known = weight.array;
    }
  }
  for (const MemoryPlan::Source &source : plan.sources) {
    if (!source.bytes && places.contains(source.weight))
      preparation.sources[places[source.weight]].offsetBytes = source.offsetBytes;
    else
      preparation.sources.push_back(
          {source.offsetBytes, source.bytes ? arrayOf(source.bytes) : store.at(source.weight)});
  }
  return preparation;
}

/// The first program lays the states out, and a later one must find each of its own among them.
static void addStates(Signature &signature, const MemoryPlan &plan, const std::string &program) {
  for (const MemoryPlan::State &state : plan.states) {
    const TensorInfo &own = state.slot.tensor;
    if (state.slot.role == StateRole::Derived)
      continue;
    if (signature.entries.size() == 1)
      signature.states.push_back(state.slot);
    else if (llvm::none_of(signature.states,
                           [&](const StateSlot &slot) { return slot.tensor == own; }))
      refuse(program, " and the training step disagree on the state \"", own.name,
             "\"; please report this as a bug");
  }
}

/// Takes out of the states those that are no part of what a user reads or saves.
static void describeTraining(Signature &signature, const CompileOptions &options,
                             const std::string &fingerprint) {
  if (options.trainingInterface && !options.ranks)
    signature.training = {fingerprint};
  for (const StateSlot &slot : signature.states) {
    if (signature.training && slot.tensor.name == options.optimizer->stateName("learningRate", ""))
      signature.training->learningRateOffsetBytes = slot.offsetBytes;
    if (signature.training && slot.role == StateRole::Skipped)
      signature.training->skippedOffsetBytes = slot.offsetBytes;
    if (slot.role != StateRole::Exchanged)
      continue;
    // They lie together, so one buffer spans them all.
    StateSlot &flat =
        signature.exchanged ? *signature.exchanged : signature.exchanged.emplace(slot);
    flat.tensor.shape = (slot.offsetBytes + slot.tensor.mostBytes() - flat.offsetBytes) /
                        infoOf(flat.tensor.dtype).bytes;
  }
  std::erase_if(signature.states, [](const StateSlot &slot) {
    return slot.role == StateRole::Skipped || slot.role == StateRole::Exchanged;
  });
}

/// Those that a call gives come first, in the order of the inputs.
static std::vector<Symbol> orderSymbols(ArrayRef<ProgramGraph> programs,
                                        const CompileOptions &options) {
  std::vector<Symbol> symbols;
  auto add = [&](const std::vector<Symbol> &more) {
    for (const Symbol &symbol : more)
      Size(symbol).addSymbolsTo(symbols);
  };
  for (const ProgramGraph &program : programs)
    add(symbolsOf(*mlir::ModuleOp(program.module).getOps<func::FuncOp>().begin()));
  add(symbolsOf(options));
  std::ranges::stable_partition(symbols, std::not_fn(&Symbol::isFromData));
  return symbols;
}

/// Indices are signed, so half of a 32-bit address space is all that a call can reach.
static void requireAddressable(const Signature &signature, const Target &target) {
  if (target.machine.addressBytes == 8)
    return;
  auto require = [&](const std::string &what, int64_t bytes) {
    if (bytes > INT32_MAX)
      refuse(what, " would take ", bytes, " bytes, but ", target.triple,
             " has room for 2 GiB; use smaller shapes or bounds, or a 64-bit target");
  };
  int64_t all = signature.mostContextBytes() + signature.constantBytes;
  require("the context", signature.mostContextBytes());
  require("the weights", signature.constantBytes);
  const Entry &entry = signature.entries.back();
  for (const TensorInfo &tensor : llvm::concat<const TensorInfo>(entry.inputs, entry.outputs)) {
    require(text("the tensor \"", tensor.name, "\""), tensor.mostBytes());
    all += tensor.mostBytes();
  }
  require("the context, the weights and the tensors of a call", all);
}

ObjectRequest LoweredPrograms::request(std::optional<Stage> stage) const {
  ObjectForm form = !stage                 ? ObjectForm::Binary
                    : stage == Stage::Llvm ? ObjectForm::LlvmText
                                           : ObjectForm::Assembly;
  return {.signature = object.signature,
          .programs = programs,
          .states = plans.front().states,
          .target = target,
          .form = form,
          .rings = plans.front().rings,
          .preparation = preparation ? &*preparation : nullptr};
}

LoweredPrograms driver::lowerToLlvm(ArrayRef<ProgramGraph> programs, const CompileOptions &options,
                                    std::optional<Stage> stage, const Origin &origin) {
  LoweredPrograms result{.target = Target::named(options.target, options.cpu)};
  auto &[target, object, plans, lowered, prepare, preparation] = result;
  Signature &signature = object.signature;
  auto stopAt = [&](mlir::ModuleOp module) {
    result.object.bytes = textOf(module);
    return std::move(result);
  };
  signature = {
      .name = options.name, .symbols = orderSymbols(programs, options), .threads = options.threads};
  signature.delay = delayOf(programs.front().module);
  for (auto [name, module, weights] : programs) {
    signature.entries.emplace_back(entryOf(module)).name = name;
    if (!plans.empty()) {
      plans.front().shareStatesWith(module);
      numberChecksFrom(module, std::ssize(signature.checks));
    }
    if (stage == Stage::Benday)
      return stopAt(module);
    Progress::reach("planning");
    for (Phase phase : {Phase::Rewrite, Phase::Fuse, Phase::Plan})
      runPhase(module, phase, options);
    if (stage == Stage::Linalg)
      return stopAt(module);
    const MemoryPlan &plan = plans.emplace_back(MemoryPlan::of(module));
    addStates(signature, plan, name);
    signature.entries.back().sizes = plan.sizes;
    signature.entries.back().shelves = plan.shelves;
    // Two programs never run at once, so they share their scratch memory.
    signature.contextBytes = std::max(signature.contextBytes, plan.contextBytes);
    signature.constantBytes += plan.constantBytes;
    requireAddressable(signature, target);
    if (plans.size() == 1) {
      object.sites = markedSites(module);
      for (const auto &[origin, bytes] : plan.peak)
        object.peak.push_back({origin, bytes});
    }

    Progress::reach("vectorizing");
    runPhase(module, Phase::Vectorize, options);
    if (stage == Stage::Vector)
      return stopAt(module);
    runPhase(module, Phase::Lower, options);
    llvm::append_range(signature.checks, checksOf(module));
    Progress::reach("packing weights");
    prepare = *module.getOps<mlir::ModuleOp>().begin();
    prepare.get()->remove();
    lowered.push_back({module, plan.symbols, prepareConstants(*prepare, plan, *weights)});
  }
  describeTraining(signature, options, origin.fingerprint);
  const MemoryPlan &plan = plans.front();
  signature.hasRings =
      !plan.rings.empty() || llvm::any_of(plan.states, [](const MemoryPlan::State &state) {
        return state.slot.role == StateRole::Derived;
      });
  if (options.streamInterface)
    signature.streamFingerprint = origin.fingerprint;
  if (!origin.architecture.empty()) {
    preparation = preparationOf(signature, origin, plan, *programs.front().weights);
    preparation->module = *prepare;
  }
  return result;
}

CompiledObject lowerPrograms(ArrayRef<ProgramGraph> programs, const CompileOptions &options,
                             std::optional<Stage> stage, const Origin &origin) {
  if (std::vector targets = Target::allNamed(options.target, options.cpu); targets.size() > 1)
    return lowerForLevels(targets, programs, options, stage, origin);
  LoweredPrograms lowered = lowerToLlvm(programs, options, stage, origin);
  if (!stage || stage >= Stage::Llvm) {
    Progress::reach("generating code");
    lowered.object.bytes = buildObject(lowered.request(stage));
  }
  return std::move(lowered.object);
}

Array evaluateOnHost(mlir::ModuleOp module, const WeightStore &weights) {
  CompiledObject object = lowerPrograms({{"run", module, &weights}}, {});
  const TensorInfo &output = object.signature.outputs().front();
  std::vector<std::byte> bytes(output.mostBytes());
  runOnce(object, bytes.data());
  return Array::copyOf(output.dtype, output.shape.fixed(), bytes.data());
}

} // namespace benday
