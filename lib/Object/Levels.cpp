// Code for several CPUs in one object. Each level is a whole object of its own, with its own plan
// of the context. `init` notes there which one runs, and the other functions go by that note.

#include "EntryPoints.h"
#include "FunctionWriter.h"

#include "benday/Support/Error.h"

#include "llvm/Linker/Linker.h"

namespace benday::object {

constexpr llvm::StringLiteral kCpuAttr = "target-cpu";

namespace {

class Dispatcher : FunctionWriter {
public:
  Dispatcher(llvm::Module &module, const LevelsRequest &request)
      : FunctionWriter(module, request.levels.front().target.abi), request(request),
        levels(request.levels), signature(request.signature) {}

  void build() {
    buildInit();
    for (const Entry &entry : signature.entries)
      forwardByContext(entry.name, /*mayFailChecks=*/true);
    for (const char *name : {"reset", "output_size", "set_parallel_for", "set_learning_rate",
                             "save", "load", "save_state", "load_state", "set_weights"})
      if (ofLevel(levels.front(), name))
        forwardByContext(name, /*mayFailChecks=*/false);
    if (signature.loadable)
      for (const char *name : {"prepare", "prepare_saved"})
        forwardByCpu(name);
  }

private:
  using Values = SmallVector<llvm::Value *>;

  llvm::Function *ofLevel(const ObjectRequest &level, const std::string &name) const {
    return module.getFunction(text("benday.", signature.name, "_", name, level.suffix));
  }

  /// Starts the function of the header, and gives its arguments.
  Values beginPublic(const std::string &name) {
    llvm::Function *model = ofLevel(levels.front(), name);
    llvm::Function *function = begin(signature.name + "_" + name, model->getReturnType(),
                                     model->getFunctionType()->params());
    function->setAttributes(model->getAttributes());
    function->addFnAttr(kCpuAttr, "x86-64");
    return Values(llvm::make_pointer_range(function->args()));
  }

  llvm::Value *levelSlot(llvm::Value *context) {
    return CreateConstGEP1_64(size, context, kLevelSlot);
  }

  /// For `prepare`, which reads the weights through a list.
  llvm::Value *listBuiltInWeights() {
    llvm::Value *all = addWeights(*this, levels.front(), kBuiltInName.str(), request.builtIn);
    const std::vector<TensorInfo> &tensors = signature.loadable->tensors;
    llvm::Value *list = CreateAlloca(llvm::ArrayType::get(pointer, tensors.size()));
    int64_t offset = 0;
    for (auto [index, tensor] : llvm::enumerate(tensors)) {
      CreateStore(byte(all, offset), CreateConstGEP1_64(pointer, list, index));
      offset += tensor.mostBytes();
    }
    return list;
  }

  void buildInit() {
    llvm::Value *context = beginPublic("init").front();
    llvm::Value *weights = signature.loadable ? listBuiltInWeights() : nullptr;
    requireAligned(context);
    CreateStore(getInt64(0), levelSlot(context));
    for (auto [index, level] : llvm::enumerate(levels)) {
      llvm::BasicBlock *next = newBlock();
      auto tryTo = [&](const char *name, ArrayRef<llvm::Value *> arguments) {
        llvm::BasicBlock *done = newBlock();
        CreateCondBr(CreateIsNull(CreateCall(ofLevel(level, name), arguments)), done, next);
        SetInsertPoint(done);
      };
      if (weights)
        tryTo("prepare", {byte(context, *level.preparedOffsetBytes), weights});
      tryTo("init", context);
      CreateStore(getInt64(index + 1), levelSlot(context));
      returnStatus(Status::Success);
      SetInsertPoint(next);
    }
    returnStatus(Status::UnsupportedCpu);
  }

  /// A level numbers its checks in its own order.
  llvm::Value *renumberChecks(llvm::Value *code, const std::vector<Check> &own) {
    llvm::Value *result = code;
    for (auto [index, check] : llvm::enumerate(own))
      if (size_t place = placeOfCheck(signature.checks, check, index); place != index)
        result = CreateSelect(CreateICmpEQ(code, getInt32(FirstCheck + index)),
                              getInt32(FirstCheck + place), result);
    return result;
  }

  void forwardByContext(const std::string &name, bool mayFailChecks) {
    Values arguments = beginPublic(name);
    llvm::Type *result = getCurrentFunctionReturnType();
    auto give = [&](llvm::Value *value) { result == none ? CreateRetVoid() : CreateRet(value); };
    if (result == status)
      requireAligned(arguments.front());
    llvm::BasicBlock *unprepared = newBlock();
    llvm::SwitchInst *choice =
        CreateSwitch(CreateLoad(size, levelSlot(arguments.front())), unprepared);
    for (auto [index, level] : llvm::enumerate(levels)) {
      SetInsertPoint(newBlock());
      choice->addCase(getInt64(index + 1), GetInsertBlock());
      llvm::Value *code = CreateCall(ofLevel(level, name), arguments);
      give(mayFailChecks ? renumberChecks(code, level.signature.checks) : code);
    }
    SetInsertPoint(unprepared);
    give(result == status ? getInt32(Status::BadContext) : getInt64(-1));
  }

  /// For a function that has no context, and checks the CPU itself.
  void forwardByCpu(const std::string &name) {
    Values arguments = beginPublic(name);
    for (const ObjectRequest &level : levels) {
      llvm::Value *code = CreateCall(ofLevel(level, name), arguments);
      returnIf(CreateICmpNE(code, getInt32(Status::UnsupportedCpu)), code);
    }
    returnStatus(Status::UnsupportedCpu);
  }

  const LevelsRequest &request;
  ArrayRef<ObjectRequest> levels;
  const Signature &signature;
};

} // namespace

void addLevel(llvm::Module &module, std::unique_ptr<llvm::Module> code,
              const ObjectRequest &level) {
  for (llvm::Function &function : *code) {
    if (function.isDeclaration())
      continue;
    // One that checks the CPU has asked for the oldest already.
    if (!function.hasFnAttribute(kCpuAttr))
      function.addFnAttr(kCpuAttr, level.target.cpu);
    function.setName(
        text(function.hasLocalLinkage() ? "" : "benday.", function.getName().str(), level.suffix));
  }
  if (llvm::Linker::linkModules(module, std::move(code)))
    refuse("the code for the CPUs cannot be joined; please report this as a bug");
}

/// Keeps one of each block of constants that several levels have.
static void shareConstants(llvm::Module &module, ArrayRef<ObjectRequest> levels) {
  auto replace = [](llvm::GlobalVariable *copy, llvm::GlobalVariable *first) {
    first->setAlignment(std::max(first->getAlign().valueOrOne(), copy->getAlign().valueOrOne()));
    copy->replaceAllUsesWith(first);
    copy->eraseFromParent();
  };
  for (const ObjectRequest &level : levels)
    for (size_t program : llvm::seq(level.programs.size())) {
      llvm::GlobalVariable *own = module.getNamedGlobal(nameOfConstants(level, program));
      const ObjectRequest *first = llvm::find_if(levels, [&](const ObjectRequest &other) {
        return std::ranges::equal(other.programs[program].constants.bytes,
                                  level.programs[program].constants.bytes);
      });
      if (own && first != &level)
        replace(own, module.getNamedGlobal(nameOfConstants(*first, program)));
    }
  // LLVM keeps one of each value. Those that are filled in later only look alike.
  llvm::DenseMap<llvm::Constant *, llvm::GlobalVariable *> seen;
  for (llvm::GlobalVariable &global : llvm::make_early_inc_range(module.globals()))
    if (global.hasDefinitiveInitializer())
      if (auto [first, isNew] = seen.try_emplace(global.getInitializer(), &global); !isNew)
        replace(&global, first->second);
}

void addDispatch(llvm::Module &module, const LevelsRequest &request) {
  shareConstants(module, request.levels);
  SmallVector<llvm::Function *> ofLevels;
  for (llvm::Function &function : module)
    if (!function.isDeclaration())
      ofLevels.push_back(&function);
  Dispatcher(module, request).build();
  for (llvm::Function *function : ofLevels) {
    function->setLinkage(llvm::Function::InternalLinkage);
    // Such as those for the runtime, which compiles for its own CPU alone.
    if (function->use_empty())
      function->eraseFromParent();
  }
}

} // namespace benday::object

size_t benday::placeOfCheck(ArrayRef<Check> all, const Check &check, size_t likely) {
  if (likely < all.size() && all[likely].message == check.message)
    return likely;
  return std::ranges::find(all, check.message, &Check::message) - all.begin();
}
