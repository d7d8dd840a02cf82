#pragma once

#include "benday/Support/Signature.h"
#include "benday/Target/Target.h"

#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/Module.h"

namespace benday::object {

/// Writes the small functions around the kernels, in LLVM IR.
class FunctionWriter : public llvm::IRBuilder<> {
public:
  FunctionWriter(llvm::Module &module, const Abi &abi)
      : IRBuilder(module.getContext()), module(module), abi(abi), pointer(getPtrTy()),
        size(getInt64Ty()), status(getInt32Ty()), none(getVoidTy()) {}

  llvm::Function *begin(const llvm::Twine &name, llvm::Type *result,
                        llvm::ArrayRef<llvm::Type *> arguments,
                        llvm::Function::LinkageTypes linkage = llvm::Function::ExternalLinkage) {
    auto *function = llvm::Function::Create(llvm::FunctionType::get(result, arguments, false),
                                            linkage, name, module);
    // Another library's function of this name must not take the calls from within the object.
    function->setDSOLocal(true);
    SetInsertPoint(llvm::BasicBlock::Create(getContext(), "", function));
    return function;
  }

  llvm::BasicBlock *newBlock() {
    return llvm::BasicBlock::Create(getContext(), "", GetInsertBlock()->getParent());
  }

  void returnStatus(Status code) { CreateRet(getInt32(code)); }

  void returnIf(llvm::Value *condition, Status code) { returnIf(condition, getInt32(code)); }

  void returnIf(llvm::Value *condition, llvm::Value *code) {
    llvm::BasicBlock *refuse = newBlock();
    llvm::BasicBlock *proceed = newBlock();
    CreateCondBr(condition, refuse, proceed);
    SetInsertPoint(refuse);
    CreateRet(code);
    SetInsertPoint(proceed);
  }

  void requireAligned(llvm::Value *context, Status otherwise = Status::BadContext) {
    llvm::Value *low = CreateAnd(CreatePtrToInt(context, getIntPtrTy(module.getDataLayout())),
                                 kContextAlignment - 1);
    llvm::Value *isNull = CreateIsNull(context);
    returnIf(CreateOr(isNull, CreateIsNotNull(low)), otherwise);
  }

  /// Calls a function of Routines.c.
  llvm::Value *callRoutine(llvm::StringRef name, llvm::Type *result,
                           llvm::ArrayRef<llvm::Value *> arguments) {
    auto types = llvm::map_to_vector(arguments, [](llvm::Value *each) { return each->getType(); });
    return CreateCall(
        module.getOrInsertFunction(name, llvm::FunctionType::get(result, types, false)), arguments);
  }

  llvm::Value *byte(llvm::Value *base, int64_t offset) {
    return CreatePtrAdd(base, getInt64(offset));
  }

  llvm::GlobalVariable *addConstant(const llvm::Twine &name, llvm::Constant *data) {
    auto *global = new llvm::GlobalVariable(module, data->getType(), /*isConstant=*/true,
                                            llvm::GlobalValue::InternalLinkage, data, name);
    global->setAlignment(llvm::Align(kContextAlignment));
    return global;
  }

  llvm::GlobalVariable *addConstant(const llvm::Twine &name, std::span<const std::byte> bytes) {
    llvm::StringRef raw(reinterpret_cast<const char *>(bytes.data()), bytes.size());
    return addConstant(name, llvm::ConstantDataArray::getRaw(raw, raw.size(), getInt8Ty()));
  }

  llvm::Module &module;
  const Abi &abi;
  llvm::Type *pointer;
  llvm::Type *size;
  llvm::Type *status;
  llvm::Type *none;
};

} // namespace benday::object
