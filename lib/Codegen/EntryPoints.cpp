#include "EntryPoints.h"

#include "Parallel.h"

#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicsAArch64.h"
#include "llvm/IR/IntrinsicsX86.h"
#include "llvm/IR/Module.h"

namespace benday {

namespace {

class EntryBuilder {
public:
  EntryBuilder(llvm::Module &module, const ObjectRequest &request)
      : module(module), request(request), signature(request.signature),
        builder(module.getContext()), pointer(builder.getPtrTy()), size(builder.getInt64Ty()),
        status(builder.getInt32Ty()), none(builder.getVoidTy()),
        body(module.getFunction(kRunFunction)) {}

  void build() {
    // Local names cannot clash with the C interface, whatever its prefix. Inlining would undo the
    // sharing of kernels, and move arithmetic across changes of the floating-point mode.
    for (llvm::Function &function : module) {
      if (function.isDeclaration())
        continue;
      function.setName("benday." + function.getName());
      function.setLinkage(llvm::Function::InternalLinkage);
      function.addFnAttr(llvm::Attribute::NoInline);
    }
    addConstants();
    distributeParallelCalls();
    buildInit();
    buildReset();
    buildSetParallelFor();
    buildRunArray(buildRun());
    for (llvm::Function &function : module) {
      function.addFnAttr(llvm::Attribute::NoUnwind);
      // Otherwise LLVM splits 512-bit vectors on CPUs that would rather have 256.
      function.addFnAttr("min-legal-vector-width",
                         std::to_string(8 * request.target.unit.vectorBytes));
    }
  }

private:
  using Values = llvm::SmallVector<llvm::Value *>;

  llvm::Function *begin(const llvm::Twine &name, llvm::Type *result,
                        llvm::ArrayRef<llvm::Type *> arguments,
                        llvm::Function::LinkageTypes linkage = llvm::Function::ExternalLinkage) {
    auto *function = llvm::Function::Create(llvm::FunctionType::get(result, arguments, false),
                                            linkage, name, module);
    builder.SetInsertPoint(newBlock(function));
    return function;
  }

  llvm::BasicBlock *newBlock(llvm::Function *function) {
    return llvm::BasicBlock::Create(module.getContext(), "", function);
  }

  void returnIf(llvm::Value *condition, Status code) {
    llvm::Function *function = builder.GetInsertBlock()->getParent();
    llvm::BasicBlock *refuse = newBlock(function);
    llvm::BasicBlock *proceed = newBlock(function);
    builder.CreateCondBr(condition, refuse, proceed);
    builder.SetInsertPoint(refuse);
    builder.CreateRet(builder.getInt32(code));
    builder.SetInsertPoint(proceed);
  }

  void requireAligned(llvm::Value *context) {
    llvm::Value *low =
        builder.CreateAnd(builder.CreatePtrToInt(context, size), kContextAlignment - 1);
    returnIf(builder.CreateOr(builder.CreateIsNull(context), builder.CreateIsNotNull(low)),
             Status::BadContext);
  }

  llvm::Value *byte(llvm::Value *base, int64_t offset) {
    return builder.CreatePtrAdd(base, builder.getInt64(offset));
  }
  llvm::Value *slot(llvm::Value *base, uint64_t index) {
    return builder.CreateConstGEP1_64(pointer, base, index);
  }

  void addConstants() {
    llvm::StringRef bytes(reinterpret_cast<const char *>(request.constants.data()),
                          request.constants.size());
    llvm::Constant *data =
        llvm::ConstantDataArray::getRaw(bytes, bytes.size(), builder.getInt8Ty());
    constants =
        new llvm::GlobalVariable(module, data->getType(), /*isConstant=*/true,
                                 llvm::GlobalValue::InternalLinkage, data, "benday.constants");
    constants->setAlignment(llvm::Align(kContextAlignment));
  }

  /// Calls `function` with denormals flushed to zero, and restores the caller's mode. A decaying
  /// state would otherwise end up denormal, and make silence many times slower than signal.
  llvm::Value *callFlushingDenormals(llvm::Function *function, const Values &arguments) {
    if (module.getTargetTriple().isAArch64()) {
      constexpr uint64_t kFlushToZero = 1 << 24;
      llvm::Value *saved = builder.CreateIntrinsic(llvm::Intrinsic::aarch64_get_fpcr, {});
      builder.CreateIntrinsic(llvm::Intrinsic::aarch64_set_fpcr,
                              builder.CreateOr(saved, kFlushToZero));
      llvm::Value *result = builder.CreateCall(function, arguments);
      builder.CreateIntrinsic(llvm::Intrinsic::aarch64_set_fpcr, saved);
      return result;
    }
    constexpr uint64_t kFlushResultsAndOperands = 0x8040;
    llvm::BasicBlock &entry = builder.GetInsertBlock()->getParent()->getEntryBlock();
    llvm::Value *mode = llvm::IRBuilder(&entry, entry.begin()).CreateAlloca(status);
    auto setMode = [&](llvm::Value *bits) {
      builder.CreateStore(bits, mode);
      builder.CreateIntrinsic(llvm::Intrinsic::x86_sse_ldmxcsr, mode);
    };
    builder.CreateIntrinsic(llvm::Intrinsic::x86_sse_stmxcsr, mode);
    llvm::Value *saved = builder.CreateLoad(status, mode);
    setMode(builder.CreateOr(saved, kFlushResultsAndOperands));
    llvm::Value *result = builder.CreateCall(function, arguments);
    setMode(saved);
    return result;
  }

  /// `dispatch(context, task, data, count)` calls the hook, or without one each task in turn.
  llvm::Function *buildDispatch() {
    llvm::Function *function = begin("benday.dispatch", none, {pointer, pointer, pointer, size},
                                     llvm::Function::InternalLinkage);
    llvm::Value *context = function->getArg(0);
    llvm::Value *task = function->getArg(1);
    llvm::Value *data = function->getArg(2);
    llvm::Value *count = function->getArg(3);
    llvm::BasicBlock *entry = builder.GetInsertBlock();
    llvm::BasicBlock *hooked = newBlock(function);
    llvm::BasicBlock *serial = newBlock(function);
    llvm::BasicBlock *done = newBlock(function);
    llvm::Value *hook = builder.CreateLoad(pointer, slot(context, 0));
    builder.CreateCondBr(builder.CreateIsNull(hook), serial, hooked);

    builder.SetInsertPoint(hooked);
    builder.CreateCall(function->getFunctionType(), hook,
                       {builder.CreateLoad(pointer, slot(context, 1)), task, data, count});
    builder.CreateBr(done);

    builder.SetInsertPoint(serial);
    llvm::PHINode *part = builder.CreatePHI(size, 2);
    builder.CreateCall(llvm::FunctionType::get(none, {pointer, size}, false), task, {data, part});
    llvm::Value *next = builder.CreateAdd(part, builder.getInt64(1));
    part->addIncoming(builder.getInt64(0), entry);
    part->addIncoming(next, serial);
    builder.CreateCondBr(builder.CreateICmpSLT(next, count), serial, done);

    builder.SetInsertPoint(done);
    builder.CreateRetVoid();
    return function;
  }

  /// `task(data, part)` runs a part of `kernel`, whose other arguments are the array `data`.
  llvm::Function *buildTask(llvm::Function *kernel) {
    llvm::Function *task =
        begin(kernel->getName() + ".task", none, {pointer, size}, llvm::Function::InternalLinkage);
    Values arguments;
    for (llvm::Argument &argument : llvm::drop_end(kernel->args()))
      arguments.push_back(
          builder.CreateLoad(argument.getType(), slot(task->getArg(0), argument.getArgNo())));
    arguments.push_back(task->getArg(1));
    callFlushingDenormals(kernel, arguments);
    builder.CreateRetVoid();
    return task;
  }

  void distributeParallelCalls() {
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

    llvm::Function *dispatch = buildDispatch();
    builder.SetInsertPointPastAllocas(body);
    llvm::Value *data = builder.CreateAlloca(llvm::ArrayType::get(pointer, mostArguments));
    llvm::DenseMap<llvm::Function *, llvm::Function *> tasks;
    for (llvm::CallInst *call : calls) {
      llvm::Function *&task = tasks[call->getCalledFunction()];
      if (!task)
        task = buildTask(call->getCalledFunction());
      builder.SetInsertPoint(call);
      for (llvm::Use &argument : llvm::drop_end(call->args()))
        builder.CreateStore(argument, slot(data, argument.getOperandNo()));
      builder.CreateCall(dispatch,
                         {body->getArg(0), task, data, call->getArgOperand(call->arg_size() - 1)});
      call->eraseFromParent();
    }
  }

  void restoreState(llvm::Value *context, const MemoryPlan::State &state) {
    const TensorInfo &tensor = state.slot.tensor;
    uint64_t bytes = elementCount(tensor.shape) * infoOf(tensor.dtype).bytes;
    llvm::Value *place = byte(context, state.slot.offsetBytes);
    if (state.initialOffsetBytes)
      builder.CreateMemCpy(place, {}, byte(constants, *state.initialOffsetBytes), {}, bytes);
    else
      builder.CreateMemSet(place, builder.getInt8(0), bytes, {});
  }

  void buildInit() {
    llvm::Value *context = begin(signature.name + "_init", status, pointer)->getArg(0);
    requireAligned(context);
    builder.CreateMemSet(context, builder.getInt8(0), kContextHeaderBytes, {});
    for (const MemoryPlan::State &state : request.states)
      restoreState(context, state);
    builder.CreateRet(builder.getInt32(Status::Success));
  }

  void buildReset() {
    llvm::Value *context = begin(signature.name + "_reset", none, pointer)->getArg(0);
    for (const MemoryPlan::State &state : request.states)
      if (state.slot.carried)
        restoreState(context, state);
    builder.CreateRetVoid();
  }

  void buildSetParallelFor() {
    llvm::Function *function =
        begin(signature.name + "_set_parallel_for", none, {pointer, pointer, pointer});
    builder.CreateStore(function->getArg(1), slot(function->getArg(0), 0));
    builder.CreateStore(function->getArg(2), slot(function->getArg(0), 1));
    builder.CreateRetVoid();
  }

  size_t tensorCount() const { return signature.inputs.size() + signature.outputs.size(); }

  llvm::Function *buildRun() {
    llvm::SmallVector<llvm::Type *> types{pointer};
    if (signature.extent)
      types.push_back(size);
    types.append(tensorCount(), pointer);
    llvm::Function *function = begin(signature.name + "_run", status, types);
    llvm::Value *context = function->getArg(0);
    requireAligned(context);
    llvm::Value *extent = builder.getInt64(0);
    if (signature.extent) {
      extent = function->getArg(1);
      returnIf(builder.CreateICmpUGT(extent, builder.getInt64(signature.extent->bound)),
               Status::BadExtent);
    }
    Values arguments{context, constants, extent};
    for (llvm::Argument &tensor : llvm::drop_begin(function->args(), types.size() - tensorCount()))
      arguments.push_back(&tensor);
    builder.CreateRet(callFlushingDenormals(body, arguments));
    // Another library's function of this name must not take the call from `run_array`.
    function->setDSOLocal(true);
    return function;
  }

  void buildRunArray(llvm::Function *run) {
    llvm::Function *function =
        begin(signature.name + "_run_array", status, {pointer, size, pointer});
    Values arguments{function->getArg(0)};
    if (signature.extent)
      arguments.push_back(function->getArg(1));
    for (size_t index : llvm::seq(tensorCount()))
      arguments.push_back(builder.CreateLoad(pointer, slot(function->getArg(2), index)));
    builder.CreateRet(builder.CreateCall(run, arguments));
  }

  llvm::Module &module;
  const ObjectRequest &request;
  const Signature &signature;
  llvm::IRBuilder<> builder;
  llvm::Type *pointer;
  llvm::Type *size;
  llvm::Type *status;
  llvm::Type *none;
  llvm::Function *body;
  llvm::GlobalVariable *constants = nullptr;
};

} // namespace

void addEntryPoints(llvm::Module &module, const ObjectRequest &request) {
  EntryBuilder(module, request).build();
}

} // namespace benday
