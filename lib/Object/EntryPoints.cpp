#include "EntryPoints.h"

#include "FloatMode.h"
#include "benday/Codegen/Parallel.h"

#include "llvm/IR/InstIterator.h"

namespace benday::object {

/// The fields of `Header` in Routines.c, counted in pointers.
constexpr uint64_t kHookSlot = 0, kPoolSlot = 1, kCallerModeSlot = 2;

namespace {

class EntryBuilder : FunctionWriter {
public:
  EntryBuilder(llvm::Module &module, const ObjectRequest &request)
      : FunctionWriter(module, request.target.abi), request(request), signature(request.signature) {
  }

  void build() {
    // Inlining would undo the sharing of kernels, and move arithmetic across changes of the
    // floating-point mode.
    for (llvm::Function &function : module) {
      if (function.isDeclaration())
        continue;
      function.setLinkage(llvm::Function::InternalLinkage);
      function.addFnAttr(llvm::Attribute::NoInline);
    }
    for (size_t program : llvm::seq(request.programs.size()))
      constants.push_back(addWeights(*this, request, program));
    buildInit(buildRestart());
    buildReset();
    buildSetParallelFor();
    for (size_t program : llvm::seq(request.programs.size()))
      buildArrayCall(buildCall(program));
    if (signature.training)
      addTrainingInterface(*this, signature);
    linkRoutines(*this);
    for (llvm::Function &function : module) {
      function.addFnAttr(llvm::Attribute::NoUnwind);
      if (!function.isDeclaration())
        allowBacktraces(function);
      // Otherwise LLVM splits 512-bit vectors on CPUs that would rather have 256.
      function.addFnAttr("min-legal-vector-width",
                         std::to_string(8 * request.target.machine.vectorBytes));
    }
  }

private:
  using Values = llvm::SmallVector<llvm::Value *>;

  llvm::Value *slot(llvm::Value *base, uint64_t index) {
    return CreateConstGEP1_64(pointer, base, index);
  }

  /// Nothing is thrown here, but debuggers, profilers and crash reporters walk the stack. They go
  /// by tables, or on some systems by frame pointers.
  void allowBacktraces(llvm::Function &function) {
    function.setUWTableKind(llvm::UWTableKind::Async);
    if (abi.keepsFramePointers)
      function.addFnAttr("frame-pointer", "non-leaf");
  }

  /// The arguments of `kernel` before its part.
  llvm::StructType *dataOf(llvm::Function *kernel) {
    return llvm::StructType::get(getContext(), kernel->getFunctionType()->params().drop_back());
  }

  /// `task(data, part)` runs a part of `kernel`.
  llvm::Function *buildTask(llvm::Function *kernel) {
    llvm::Function *task =
        begin(kernel->getName() + ".task", none, {pointer, size}, llvm::Function::InternalLinkage);
    Values arguments;
    for (llvm::Argument &argument : llvm::drop_end(kernel->args()))
      arguments.push_back(
          CreateLoad(argument.getType(),
                     CreateStructGEP(dataOf(kernel), task->getArg(0), argument.getArgNo())));
    arguments.push_back(task->getArg(1));
    llvm::Value *theirs = enterFloatMode(*this);
    CreateCall(kernel, arguments);
    writeFloatMode(*this, theirs);
    CreateRetVoid();
    return task;
  }

  /// Gives whether `body` has any.
  bool distributeParallelCalls(llvm::Function *body) {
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
      return false;

    SetInsertPointPastAllocas(body);
    llvm::Value *data = CreateAlloca(llvm::ArrayType::get(size, mostArguments));
    llvm::DenseMap<llvm::Function *, llvm::Function *> tasks;
    for (llvm::CallInst *call : calls) {
      llvm::Function *kernel = call->getCalledFunction();
      llvm::Function *&task = tasks[kernel];
      if (!task)
        task = buildTask(kernel);
      SetInsertPoint(call);
      for (llvm::Use &argument : llvm::drop_end(call->args()))
        CreateStore(argument, CreateStructGEP(dataOf(kernel), data, argument.getOperandNo()));
      callRoutine("dispatch", none,
                  {body->getArg(0), task, data, call->getArgOperand(call->arg_size() - 1)});
      call->eraseFromParent();
    }
    return true;
  }

  void restoreState(llvm::Value *context, const MemoryPlan::State &state) {
    uint64_t bytes = state.slot.tensor.mostBytes();
    llvm::Value *place = byte(context, state.slot.offsetBytes);
    if (state.initialOffsetBytes)
      CreateMemCpy(place, {}, byte(constants.front(), *state.initialOffsetBytes), {}, bytes);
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
      if (state.slot.isCarried())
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

  /// The function of the header that calls a program.
  llvm::Function *buildCall(size_t program) {
    const Entry &entry = signature.entries[program];
    llvm::Function *body = module.getFunction(prefixOf(request, program) + kRunFunction.str());
    bool usesThreads = distributeParallelCalls(body);
    llvm::SmallVector<llvm::Type *> types{pointer};
    types.append(signature.symbols.size(), size);
    size_t firstTensor = types.size();
    types.append(entry.inputs.size() + entry.outputs.size(), pointer);
    llvm::Function *function = begin(signature.name + "_" + entry.name, status, types);
    llvm::Value *context = function->getArg(0);
    requireAligned(context);
    std::map<Symbol, llvm::Value *> sizes;
    for (auto [symbol, given] : llvm::zip(signature.symbols, llvm::drop_begin(function->args()))) {
      sizes[symbol] = &given;
      returnIf(CreateICmpUGT(&given, getInt64(symbol.bound)), Status::BadExtent);
    }
    Values arguments{context, constants[program]};
    for (const Symbol &symbol : request.programs[program].symbols)
      arguments.push_back(sizes.at(symbol));
    for (llvm::Argument &tensor : llvm::drop_begin(function->args(), firstTensor))
      arguments.push_back(&tensor);
    llvm::Value *theirs = enterFloatMode(*this);
    if (usesThreads)
      CreateStore(CreateZExt(theirs, size), slot(context, kCallerModeSlot));
    llvm::Value *code = CreateCall(body, arguments);
    writeFloatMode(*this, theirs);
    if (signature.training && signature.training->skippedOffsetBytes && program == 0) {
      llvm::Value *skipped =
          CreateLoad(getInt8Ty(), byte(context, *signature.training->skippedOffsetBytes));
      returnIf(CreateLogicalAnd(CreateIsNull(code), CreateIsNotNull(skipped)), Status::NonFinite);
    }
    CreateRet(code);
    return function;
  }

  void buildArrayCall(llvm::Function *call) {
    llvm::Function *function =
        begin(call->getName() + "_array", status, {pointer, pointer, pointer});
    Values arguments{function->getArg(0)};
    for (size_t index : llvm::seq(signature.symbols.size()))
      arguments.push_back(CreateLoad(size, CreateConstGEP1_64(size, function->getArg(1), index)));
    for (size_t index : llvm::seq(call->arg_size() - arguments.size()))
      arguments.push_back(CreateLoad(pointer, slot(function->getArg(2), index)));
    CreateRet(CreateCall(call, arguments));
  }

  const ObjectRequest &request;
  const Signature &signature;
  /// Of each program.
  llvm::SmallVector<llvm::GlobalVariable *> constants;
};

} // namespace

void addEntryPoints(llvm::Module &module, const ObjectRequest &request) {
  EntryBuilder(module, request).build();
}

} // namespace benday::object
