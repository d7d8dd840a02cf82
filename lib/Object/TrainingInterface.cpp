#include "EntryPoints.h"
#include "FunctionWriter.h"

#include "benday/Object/SavedLayout.h"

namespace benday::object {

namespace {

class TrainingWriter : FunctionWriter {
public:
  TrainingWriter(llvm::Module &module, const Signature &signature)
      : FunctionWriter(module), signature(signature), layout(signature),
        preamble(addConstant("benday.preamble", std::as_bytes(std::span(layout.preamble)))),
        checksumOffset(layout.totalBytes - sizeof(uint32_t)), checksum(buildChecksum()) {}

  void buildSetLearningRate() {
    llvm::Function *function =
        begin(signature.name + "_set_learning_rate", status, {pointer, getDoubleTy()});
    llvm::Value *context = function->getArg(0);
    llvm::Value *rate = function->getArg(1);
    requireAligned(context);
    returnIf(createIsFPClass(rate, ~(llvm::fcPosFinite | llvm::fcNegZero)),
             Status::BadLearningRate);
    CreateStore(rate, byte(context, signature.training->learningRateOffsetBytes));
    returnStatus(Status::Success);
  }

  void buildSave() {
    llvm::Function *function = begin(signature.name + "_save", status, {pointer, pointer});
    llvm::Value *context = function->getArg(0);
    llvm::Value *saved = function->getArg(1);
    requireAligned(context);
    CreateMemCpy(saved, {}, preamble, {}, layout.preamble.size());
    copyTensors(context, saved, /*isSaving=*/true);
    llvm::Value *sum = CreateCall(checksum, saved);
    CreateAlignedStore(sum, byte(saved, checksumOffset), llvm::Align(1));
    returnStatus(Status::Success);
  }

  void buildLoad() {
    llvm::Function *function = begin(signature.name + "_load", status, {pointer, pointer, size});
    llvm::Value *context = function->getArg(0);
    llvm::Value *saved = function->getArg(1);
    llvm::Value *bytes = function->getArg(2);
    llvm::FunctionCallee memcmp =
        module.getOrInsertFunction("memcmp", getInt32Ty(), pointer, pointer, size);
    auto differsWithin = [&](llvm::Value *count) {
      return CreateIsNotNull(CreateCall(memcmp, {saved, preamble, count}));
    };
    llvm::Value *versionEnd = getInt64(SavedLayout::kMagic.size() + sizeof SavedLayout::kVersion);

    requireAligned(context);
    returnIf(CreateIsNull(saved), Status::DamagedState);
    returnIf(CreateICmpSLT(bytes, versionEnd), Status::DamagedState);
    returnIf(differsWithin(getInt64(SavedLayout::kMagic.size())), Status::DamagedState);
    returnIf(differsWithin(versionEnd), Status::UnknownStateVersion);
    returnIf(differsWithin(CreateBinaryIntrinsic(llvm::Intrinsic::smin, bytes,
                                                 getInt64(layout.preamble.size()))),
             Status::ForeignState);
    returnIf(CreateICmpNE(bytes, getInt64(layout.totalBytes)), Status::DamagedState);
    llvm::Value *sum = CreateAlignedLoad(getInt32Ty(), byte(saved, checksumOffset), llvm::Align(1));
    returnIf(CreateICmpNE(CreateCall(checksum, saved), sum), Status::DamagedState);
    copyTensors(context, saved, /*isSaving=*/false);
    returnStatus(Status::Success);
  }

private:
  void copyTensors(llvm::Value *context, llvm::Value *saved, bool isSaving) {
    int64_t offset = std::ssize(layout.preamble);
    for (const auto &[tensor, offsetBytes, carried] : layout.slots) {
      int64_t bytes = tensor.mostBytes();
      llvm::Value *live = byte(context, offsetBytes);
      llvm::Value *stored = byte(saved, offset);
      CreateMemCpy(isSaving ? stored : live, {}, isSaving ? live : stored, {}, bytes);
      offset += bytes;
    }
  }

  /// `checksum(saved)` is zlib's CRC-32 of all that comes before the checksum's own place.
  llvm::Function *buildChecksum() {
    constexpr uint32_t kPolynomial = 0xedb88320;
    std::array<uint32_t, 256> remainders{};
    for (auto [index, remainder] : llvm::enumerate(remainders)) {
      remainder = index;
      for (int bit = 0; bit < 8; ++bit)
        remainder = (remainder >> 1) ^ ((remainder & 1) * kPolynomial);
    }
    llvm::Value *table = addConstant("benday.remainders", std::as_bytes(std::span(remainders)));

    llvm::Type *word = getInt32Ty();
    llvm::Function *function =
        begin("benday.checksum", word, pointer, llvm::Function::InternalLinkage);
    llvm::BasicBlock *entry = GetInsertBlock();
    llvm::BasicBlock *loop = newBlock();
    llvm::BasicBlock *done = newBlock();
    CreateBr(loop);

    SetInsertPoint(loop);
    llvm::PHINode *index = CreatePHI(size, 2);
    llvm::PHINode *sum = CreatePHI(word, 2);
    llvm::Value *data = CreateLoad(getInt8Ty(), CreatePtrAdd(function->getArg(0), index));
    llvm::Value *row = CreateZExt(CreateXor(CreateTrunc(sum, getInt8Ty()), data), size);
    llvm::Value *remainder = CreateLoad(word, CreateGEP(word, table, row));
    llvm::Value *nextSum = CreateXor(remainder, CreateLShr(sum, 8));
    llvm::Value *nextIndex = CreateAdd(index, getInt64(1));
    index->addIncoming(getInt64(0), entry);
    index->addIncoming(nextIndex, loop);
    sum->addIncoming(getInt32(~0U), entry);
    sum->addIncoming(nextSum, loop);
    CreateCondBr(CreateICmpSLT(nextIndex, getInt64(checksumOffset)), loop, done);

    SetInsertPoint(done);
    CreateRet(CreateNot(nextSum));
    return function;
  }

  const Signature &signature;
  SavedLayout layout;
  llvm::Value *preamble;
  int64_t checksumOffset;
  llvm::Function *checksum;
};

} // namespace

void addTrainingInterface(llvm::Module &module, const Signature &signature) {
  TrainingWriter writer(module, signature);
  writer.buildSetLearningRate();
  writer.buildSave();
  writer.buildLoad();
}

} // namespace benday::object
