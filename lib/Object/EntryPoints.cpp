#include "EntryPoints.h"

#include "FloatMode.h"
#include "FunctionWriter.h"
#include "benday/Codegen/Parallel.h"

#include "llvm/IR/InstIterator.h"

namespace benday::object {

/// The words of a context's header.
constexpr uint64_t kHookSlot = 0, kPoolSlot = 1, kCallerModeSlot = 2;

namespace {

class EntryBuilder : FunctionWriter {
public:
  EntryBuilder(llvm::Module &module, const ObjectRequest &request)
      : FunctionWriter(module), request(request), signature(request.signature) {}

  void build() {
    llvm::Function *body = module.getFunction(kRunFunction);
    llvm::Function *companionBody = module.getFunction((kCompanionPrefix + kRunFunction).str());
    // Local names cannot clash with the C interface, whatever its prefix. Inlining would undo the
    // sharing of kernels, and move arithmetic across changes of the floating-point mode.
    for (llvm::Function &function : module) {
      if (function.isDeclaration())
        continue;
      function.setName("benday." + function.getName());
      function.setLinkage(llvm::Function::InternalLinkage);
      function.addFnAttr(llvm::Attribute::NoInline);
    }
    constants = addWeights(*this, request, kConstantsName, request.constants);
    buildInit(buildRestart());
    buildReset();
    buildSetParallelFor();
    buildRunArray(buildCall({"run", signature.inputs, signature.outputs}, body, constants));
    if (signature.companion)
      buildCall(*signature.companion, companionBody,
                addWeights(*this, request, kCompanionConstantsName, request.companionConstants));
    if (signature.training)
      addTrainingInterface(module, signature);
    for (llvm::Function &function : module) {
      function.addFnAttr(llvm::Attribute::NoUnwind);
      if (!function.isDeclaration())
        allowBacktraces(function);
      // Otherwise LLVM splits 512-bit vectors on CPUs that would rather have 256.
      function.addFnAttr("min-legal-vector-width",
                         std::to_string(8 * request.target.unit.vectorBytes));
    }
  }

private:
  using Values = llvm::SmallVector<llvm::Value *>;

  llvm::Value *slot(llvm::Value *base, uint64_t index) {
    return CreateConstGEP1_64(pointer, base, index);
  }

  /// Nothing is thrown here, but debuggers, profilers and crash reporters walk the stack. They go
  /// by tables, or on Apple's systems and on AArch64 often by frame pointers.
  void allowBacktraces(llvm::Function &function) {
    function.setUWTableKind(llvm::UWTableKind::Async);
    if (module.getTargetTriple().isOSDarwin() || module.getTargetTriple().isAArch64())
      function.addFnAttr("frame-pointer", "non-leaf");
  }

  /// `dispatch(context, task, data, count)` calls the hook, or without one each task in turn.
  llvm::Function *buildDispatch() {
    llvm::Function *function = begin("benday.dispatch", none, {pointer, pointer, pointer, size},
                                     llvm::Function::InternalLinkage);
    llvm::Value *context = function->getArg(0);
    llvm::Value *task = function->getArg(1);
    llvm::Value *data = function->getArg(2);
    llvm::Value *count = function->getArg(3);
    llvm::BasicBlock *entry = GetInsertBlock();
    llvm::BasicBlock *hooked = newBlock();
    llvm::BasicBlock *serial = newBlock();
    llvm::BasicBlock *done = newBlock();
    llvm::Value *hook = CreateLoad(pointer, slot(context, kHookSlot));
    CreateCondBr(CreateIsNull(hook), serial, hooked);

    SetInsertPoint(hooked);
    // The hook is the caller's code, and threads that it starts inherit its mode.
    llvm::Value *ours = readFloatMode(*this);
    writeFloatMode(*this, CreateLoad(ours->getType(), slot(context, kCallerModeSlot)));
    CreateCall(function->getFunctionType(), hook,
               {CreateLoad(pointer, slot(context, kPoolSlot)), task, data, count});
    writeFloatMode(*this, ours);
    CreateBr(done);

    SetInsertPoint(serial);
    llvm::PHINode *part = CreatePHI(size, 2);
    CreateCall(llvm::FunctionType::get(none, {pointer, size}, false), task, {data, part});
    llvm::Value *next = CreateAdd(part, getInt64(1));
    part->addIncoming(getInt64(0), entry);
    part->addIncoming(next, serial);
    CreateCondBr(CreateICmpSLT(next, count), serial, done);

    SetInsertPoint(done);
    CreateRetVoid();
    return function;
  }

  /// `task(data, part)` runs a part of `kernel`, whose other arguments are the array `data`.
  llvm::Function *buildTask(llvm::Function *kernel) {
    llvm::Function *task =
        begin(kernel->getName() + ".task", none, {pointer, size}, llvm::Function::InternalLinkage);
    Values arguments;
    for (llvm::Argument &argument : llvm::drop_end(kernel->args()))
      arguments.push_back(
          CreateLoad(argument.getType(), slot(task->getArg(0), argument.getArgNo())));
    arguments.push_back(task->getArg(1));
    llvm::Value *theirs = enterFloatMode(*this);
    CreateCall(kernel, arguments);
    writeFloatMode(*this, theirs);
    CreateRetVoid();
    return task;
  }

  void distributeParallelCalls(llvm::Function *body) {
    llvm::SmallVector<llvm::CallInst *> calls;
    unsigned mostArguments = 0;
    for (llvm::Instruction &instruction : llvm::instructions(body)) {
      if (auto *call = llvm::dyn_cast<llvm::CallInst>(&instruction);
          call && call->hasFnAttr(kParallelAttr)) {
        calls.push_back(call);
        mostArguments = std::max(mostArguments, call->arg_size());
      }
    }
    if (calls.empty())
      return;

    if (!dispatch)
      dispatch = buildDispatch();
    SetInsertPointPastAllocas(body);
    llvm::Value *data = CreateAlloca(llvm::ArrayType::get(pointer, mostArguments));
    llvm::DenseMap<llvm::Function *, llvm::Function *> tasks;
    for (llvm::CallInst *call : calls) {
      llvm::Function *&task = tasks[call->getCalledFunction()];
      if (!task)
        task = buildTask(call->getCalledFunction());
      SetInsertPoint(call);
      for (llvm::Use &argument : llvm::drop_end(call->args()))
        CreateStore(argument, slot(data, argument.getOperandNo()));
      CreateCall(dispatch,
                 {body->getArg(0), task, data, call->getArgOperand(call->arg_size() - 1)});
      call->eraseFromParent();
    }
  }

  void restoreState(llvm::Value *context, const MemoryPlan::State &state) {
    uint64_t bytes = state.slot.tensor.mostBytes();
    llvm::Value *place = byte(context, state.slot.offsetBytes);
    if (state.initialOffsetBytes)
      CreateMemCpy(place, {}, byte(constants, *state.initialOffsetBytes), {}, bytes);
    else
      CreateMemSet(place, getInt8(0), bytes, {});
  }

  llvm::Function *buildRestart() {
    llvm::Function *function = begin(signature.name + "_restart", none, pointer);
    llvm::Value *context = function->getArg(0);
    CreateMemSet(context, getInt8(0), kContextHeaderBytes, {});
    for (const MemoryPlan::State &state : request.states)
      restoreState(context, state);
    // The gaps between its tensors are added up too.
    if (signature.exchanged)
      restoreState(context, {*signature.exchanged, std::nullopt});
    CreateRetVoid();
    return function;
  }

  void buildInit(llvm::Function *restart) {
    llvm::Value *context = begin(signature.name + "_init", status, pointer)->getArg(0);
    requireAligned(context);
    requireCpu(*this, request.target);
    CreateCall(restart, context);
    returnStatus(Status::Success);
  }

  void buildReset() {
    llvm::Value *context = begin(signature.name + "_reset", none, pointer)->getArg(0);
    for (const MemoryPlan::State &state : request.states)
      if (state.slot.carried)
        restoreState(context, state);
    CreateRetVoid();
  }

  void buildSetParallelFor() {
    llvm::Function *function =
        begin(signature.name + "_set_parallel_for", none, {pointer, pointer, pointer});
    CreateStore(function->getArg(1), slot(function->getArg(0), kHookSlot));
    CreateStore(function->getArg(2), slot(function->getArg(0), kPoolSlot));
    CreateRetVoid();
  }

  /// The function of the header that calls `body`.
  llvm::Function *buildCall(const Companion &entry, llvm::Function *body, llvm::Value *data) {
    distributeParallelCalls(body);
    llvm::SmallVector<llvm::Type *> types{pointer};
    if (!signature.symbols.empty())
      types.push_back(size);
    size_t firstTensor = types.size();
    types.append(entry.inputs.size() + entry.outputs.size(), pointer);
    llvm::Function *function = begin(signature.name + "_" + entry.name, status, types);
    llvm::Value *context = function->getArg(0);
    requireAligned(context);
    llvm::Value *extent = getInt64(0);
    if (!signature.symbols.empty()) {
      extent = function->getArg(1);
      returnIf(CreateICmpUGT(extent, getInt64(signature.symbols.front().bound)), Status::BadExtent);
    }
    Values arguments{context, data, extent};
    for (llvm::Argument &tensor : llvm::drop_begin(function->args(), firstTensor))
      arguments.push_back(&tensor);
    llvm::Value *theirs = enterFloatMode(*this);
    if (dispatch)
      CreateStore(theirs, slot(context, kCallerModeSlot));
    llvm::Value *code = CreateCall(body, arguments);
    writeFloatMode(*this, theirs);
    // Each body numbers its own checks from the start.
    if (entry.firstCheck != 0)
      code = CreateSelect(CreateIsNull(code), code, CreateAdd(code, getInt32(entry.firstCheck)));
    if (signature.training && signature.training->skippedOffsetBytes && entry.name == "run") {
      llvm::Value *skipped =
          CreateLoad(getInt8Ty(), byte(context, *signature.training->skippedOffsetBytes));
      returnIf(CreateLogicalAnd(CreateIsNull(code), CreateIsNotNull(skipped)), Status::NonFinite);
    }
    CreateRet(code);
    return function;
  }

  void buildRunArray(llvm::Function *run) {
    llvm::Function *function =
        begin(signature.name + "_run_array", status, {pointer, size, pointer});
    Values arguments{function->getArg(0)};
    if (!signature.symbols.empty())
      arguments.push_back(function->getArg(1));
    for (size_t index : llvm::seq(signature.inputs.size() + signature.outputs.size()))
      arguments.push_back(CreateLoad(pointer, slot(function->getArg(2), index)));
    CreateRet(CreateCall(run, arguments));
  }

  const ObjectRequest &request;
  const Signature &signature;
  llvm::GlobalVariable *constants = nullptr;
  llvm::Function *dispatch = nullptr;
};

} // namespace

void addEntryPoints(llvm::Module &module, const ObjectRequest &request) {
  EntryBuilder(module, request).build();
}

} // namespace benday::object
