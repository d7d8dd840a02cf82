#include "Companion.h"

#include "benday/Autodiff/Training.h"
#include "benday/Dialect/Tensor.h"

#include "llvm/ADT/StringSet.h"

namespace benday::driver {

CompanionGraph predictionBeside(ImportedGraph &step, ImportedGraph forward,
                                const CompileOptions &options) {
  llvm::StringSet<> trained;
  for (StateOp state : step.function.getOps<StateOp>())
    trained.insert(state.getName());
  for (WeightOp weight : forward.initializers)
    if (trained.contains(weight.getName()))
      promoteToState(weight);

  llvm::BitVector unused;
  for (Value argument : forward.function.getArguments())
    unused.push_back(argument.use_empty() && !isBuiltInLoss(options.loss));
  (void)forward.function.eraseArguments(unused);
  return {"predict", std::move(forward.module), std::move(forward.weights)};
}

void declareStates(mlir::ModuleOp module, std::vector<StateSlot> states) {
  auto function = *module.getOps<mlir::func::FuncOp>().begin();
  llvm::StringMap<StateOp> own;
  for (StateOp state : function.getOps<StateOp>())
    own[state.getName()] = state;

  std::ranges::stable_sort(states, std::greater(), &StateSlot::offsetBytes);
  for (const auto &[tensor, offsetBytes, carried] : states) {
    auto builder = Builder::atBlockBegin(function.getLoc(), &function.front());
    auto type = tensorType(tensor.shape, typeOf(tensor.dtype, module.getContext()));
    // The step's `init` gives it its first value.
    Value state = builder.create<StateOp>(type, tensor.name, mlir::StringAttr(), carried);
    if (StateOp old = own.lookup(tensor.name); old && old.getType() == type) {
      old.replaceAllUsesWith(state);
      old.erase();
    }
  }
}

static int64_t bytesOf(const StateSlot &slot) { return slot.tensor.mostBytes(); }

/// Takes the states that ranks add up out of those that last, and makes one buffer of them.
static StateSlot extractExchanged(std::vector<StateSlot> &states) {
  auto isExchanged = [](const StateSlot &slot) {
    return llvm::StringRef(slot.tensor.name).starts_with(kExchangedPrefix);
  };
  StateSlot flat = *llvm::find_if(
      states, [](const StateSlot &slot) { return slot.tensor.name == kExchangedPrefix; });
  int64_t end = 0;
  for (const StateSlot &slot : llvm::make_filter_range(states, isExchanged))
    end = std::max(end, slot.offsetBytes + bytesOf(slot));
  std::erase_if(states, isExchanged);
  for (const StateSlot &slot : states)
    if (slot.offsetBytes < end && slot.offsetBytes + bytesOf(slot) > flat.offsetBytes)
      refuse("the state \"", slot.tensor.name,
             "\" lies among the gradients; please report this as a bug");
  flat.tensor.shape = {(end - flat.offsetBytes) / infoOf(flat.tensor.dtype).bytes};
  return flat;
}

void joinSignatures(Signature &step, const Signature &own, const CompanionGraph &companion,
                    const CompileOptions &options) {
  std::map<std::string, int64_t> offsets;
  for (const StateSlot &slot : step.states)
    offsets[slot.tensor.name] = slot.offsetBytes;
  for (const StateSlot &slot : own.states)
    if (bytesOf(slot) != 0 && offsets[slot.tensor.name] != slot.offsetBytes)
      refuse(companion.name, " and the training step disagree on the state \"", slot.tensor.name,
             "\"; please report this as a bug");

  step.companion = {companion.name, own.inputs, own.outputs, std::ssize(step.checks)};
  llvm::append_range(step.checks, own.checks);
  // The two never run at once, so they share their scratch memory.
  step.contextBytes = std::max(step.contextBytes, own.contextBytes);
  step.constantBytes += own.constantBytes;
  if (options.ranks) {
    step.exchanged = extractExchanged(step.states);
    return;
  }
  step.training = {companion.fingerprint,
                   offsets.at(options.optimizer->stateName("learningRate", ""))};
  // It is the status of a call, and no part of what is saved.
  if (std::erase_if(step.states, [](auto &slot) { return slot.tensor.name == kSkippedState; }) != 0)
    step.training->skippedOffsetBytes = offsets.at(kSkippedState.str());
}

} // namespace benday::driver
