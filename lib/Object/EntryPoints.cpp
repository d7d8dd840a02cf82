#include "EntryPoints.h"

#include "FloatMode.h"
#include "benday/Codegen/Parallel.h"

#include "llvm/IR/InstIterator.h"

namespace benday::object {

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
    if (!request.preparedOffsetBytes)
      for (auto [index, program] : llvm::enumerate(request.programs))
        constants.push_back(
            addWeights(*this, request, nameOfConstants(request, index), program.constants.bytes));
    rings = addRingFunctions(*this, request);
    buildInit(buildRestart());
    buildReset();
    buildSetParallelFor();
    buildOutputSize();
    for (size_t program : llvm::seq(request.programs.size())) {
      llvm::Function *core = buildCore(program);
      buildCall(program, core);
      buildArrayCall(program, core);
    }
    if (signature.training)
      addTrainingInterface(*this, signature);
    if (signature.streamFingerprint)
      addStreamInterface(*this, signature, rings);
    if (signature.loadable)
      addWeightInterface(*this, request);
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
    return CreateConstGEP1_64(size, base, index);
  }

  llvm::Value *constantsOf(size_t program, llvm::Value *context) {
    return request.preparedOffsetBytes
               ? byte(context, *request.preparedOffsetBytes + kPreparedHeaderBytes)
               : constants[program];
  }

  /// The C interface has sizes of 64 bits everywhere, and the kernels those of an address.
  llvm::Value *asIndex(llvm::Value *number) {
    return CreateTrunc(number, getIntPtrTy(module.getDataLayout()));
  }

  /// Nothing is thrown here, but debuggers, profilers and crash reporters walk the stack. They go
  /// by tables, or on some systems by frame pointers.
  void allowBacktraces(llvm::Function &function) {
    if (abi.hasUnwindTables)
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
    arguments.push_back(asIndex(task->getArg(1)));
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
                  {body->getArg(0), task, data,
                   CreateZExt(call->getArgOperand(call->arg_size() - 1), size)});
      call->eraseFromParent();
    }
    return true;
  }

  void restoreState(llvm::Value *context, const MemoryPlan::State &state) {
    if (state.slot.growingAxis)
      return;
    uint64_t bytes = state.slot.tensor.mostBytes();
    llvm::Value *place = byte(context, state.slot.offsetBytes);
    if (state.initialOffsetBytes)
      CreateMemCpy(place, {}, byte(constantsOf(0, context), *state.initialOffsetBytes), {}, bytes);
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
    if (rings.resume)
      CreateCall(rings.resume, context);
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
    if (rings.resume)
      CreateCall(rings.resume, context);
    CreateRetVoid();
  }

  void buildSetParallelFor() {
    llvm::Function *function =
        begin(signature.name + "_set_parallel_for", none, {pointer, pointer, pointer});
    CreateStore(function->getArg(1), slot(function->getArg(0), kHookSlot));
    CreateStore(function->getArg(2), slot(function->getArg(0), kPoolSlot));
    CreateRetVoid();
  }

  void buildOutputSize() {
    // The fields of each `OutputAxis` of Routines.c.
    std::vector<std::array<int64_t, 5>> axes;
    for (auto [program, entry] : llvm::enumerate(signature.entries))
      for (auto [output, tensor] : llvm::enumerate(entry.outputs))
        for (auto [axis, length] : llvm::enumerate(tensor.shape))
          axes.push_back(
              {static_cast<int64_t>(program + 1), static_cast<int64_t>(output),
               static_cast<int64_t>(axis), length.constant(),
               length.isFixed()
                   ? 0
                   : std::ranges::find(entry.sizes, length, &SizeSlot::size)->offsetBytes});
    llvm::Value *table = addConstant("benday.axes", std::as_bytes(std::span(axes)));
    llvm::Function *function =
        begin(signature.name + "_output_size", size, {pointer, getInt32Ty(), getInt32Ty()});
    CreateRet(callRoutine("outputSize", size,
                          {table, getInt64(axes.size()), function->getArg(0), function->getArg(1),
                           function->getArg(2)}));
  }

  /// The types of a function with so many pointers before so many sizes, and the program's tensors.
  llvm::SmallVector<llvm::Type *> typesOf(size_t program, size_t pointers, size_t sizes) const {
    const Entry &entry = signature.entries[program];
    llvm::SmallVector<llvm::Type *> types(pointers, pointer);
    types.append(sizes, size);
    types.append(entry.inputs.size() + entry.outputs.size(), pointer);
    return types;
  }

  /// `core(context, shelves, sizes..., tensors...)`, which the next two share. It takes all
  /// symbols.
  llvm::Function *buildCore(size_t program) {
    llvm::Function *body = module.getFunction(prefixOf(request, program) + kRunFunction.str());
    bool usesThreads = distributeParallelCalls(body);
    llvm::Function *function =
        begin(body->getName() + ".core", status, typesOf(program, 2, signature.symbols.size()),
              llvm::Function::InternalLinkage);
    llvm::Value *context = function->getArg(0);
    requireAligned(context);
    CreateStore(getInt64(0), slot(context, kLatestProgramSlot));
    std::map<Symbol, llvm::Value *> sizes;
    for (auto [symbol, given] :
         llvm::zip(signature.symbols, llvm::drop_begin(function->args(), 2))) {
      sizes[symbol] = &given;
      returnIf(CreateICmpUGT(&given, getInt64(symbol.bound)), Status::BadExtent);
    }

    Values arguments{context, constantsOf(program, context)};
    if (signature.loadable) {
      llvm::Value *loaded = CreateLoad(pointer, slot(context, kWeightsSlot));
      arguments.back() = CreateSelect(CreateIsNull(loaded), arguments.back(), loaded);
    }
    if (!request.programs[program].symbols.empty())
      arguments.push_back(function->getArg(1));
    for (const Symbol &symbol : request.programs[program].symbols)
      arguments.push_back(asIndex(sizes.at(symbol)));
    for (llvm::Argument &tensor : llvm::drop_begin(function->args(), 2 + signature.symbols.size()))
      arguments.push_back(&tensor);
    llvm::Value *theirs = enterFloatMode(*this);
    if (usesThreads)
      CreateStore(CreateZExt(theirs, size), slot(context, kCallerModeSlot));
    llvm::Value *code = CreateCall(body, arguments);
    writeFloatMode(*this, theirs);
    CreateStore(CreateSelect(CreateIsNull(code), getInt64(program + 1), getInt64(0)),
                slot(context, kLatestProgramSlot));
    if (signature.training && signature.training->skippedOffsetBytes && program == 0) {
      llvm::Value *skipped =
          CreateLoad(getInt8Ty(), byte(context, *signature.training->skippedOffsetBytes));
      returnIf(CreateLogicalAnd(CreateIsNull(code), CreateIsNotNull(skipped)), Status::NonFinite);
    }
    CreateRet(code);
    return function;
  }

  /// The function of the header. Its context has room for every size at its bound.
  void buildCall(size_t program, llvm::Function *core) {
    size_t given = signature.givenSymbols();
    llvm::Function *function = begin(signature.name + "_" + signature.entries[program].name, status,
                                     typesOf(program, 1, given));
    Values arguments(llvm::make_pointer_range(function->args()));
    for (const Symbol &symbol : llvm::reverse(llvm::drop_begin(signature.symbols, given)))
      arguments.insert(arguments.begin() + 1 + given, getInt64(symbol.bound));
    arguments.insert(arguments.begin() + 1, byte(function->getArg(0), signature.contextBytes));
    CreateRet(CreateCall(core, arguments));
  }

  void buildArrayCall(size_t program, llvm::Function *core) {
    llvm::Function *function =
        begin(signature.name + "_" + signature.entries[program].name + "_array", status,
              {pointer, pointer, pointer, pointer});
    Values arguments{function->getArg(0), function->getArg(1)};
    for (size_t index : llvm::seq(signature.symbols.size()))
      arguments.push_back(CreateLoad(size, CreateConstGEP1_64(size, function->getArg(2), index)));
    for (size_t index : llvm::seq(core->arg_size() - arguments.size()))
      arguments.push_back(
          CreateLoad(pointer, CreateConstGEP1_64(pointer, function->getArg(3), index)));
    CreateRet(CreateCall(core, arguments));
  }

  const ObjectRequest &request;
  const Signature &signature;
  /// Of each program.
  llvm::SmallVector<llvm::GlobalVariable *> constants;
  RingFunctions rings;
};

} // namespace

void addEntryPoints(llvm::Module &module, const ObjectRequest &request) {
  EntryBuilder(module, request).build();
}

} // namespace benday::object
