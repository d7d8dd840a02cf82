#include "EntryPoints.h"
#include "FunctionWriter.h"

namespace benday::object {

SmallVector<llvm::Value *> addLayout(FunctionWriter &writer, const SavedLayout &layout) {
  int64_t magicBytes = std::ssize(SavedLayout::kMagic);
  std::vector<int64_t> numbers{magicBytes, magicBytes + int64_t{sizeof SavedLayout::kVersion},
                               std::ssize(layout.preamble), layout.totalBytes,
                               std::ssize(layout.slots)};
  for (const StateSlot &slot : layout.slots)
    numbers.insert(numbers.end(), {slot.offsetBytes, slot.tensor.mostBytes()});
  return {writer.addConstant("benday.layout", std::as_bytes(std::span(numbers))),
          writer.addConstant("benday.preamble", std::as_bytes(std::span(layout.preamble)))};
}

void addTrainingInterface(FunctionWriter &writer, const Signature &signature) {
  llvm::Function *setRate = writer.begin(signature.name + "_set_learning_rate", writer.status,
                                         {writer.pointer, writer.getDoubleTy()});
  writer.requireAligned(setRate->getArg(0));
  writer.returnIf(
      writer.createIsFPClass(setRate->getArg(1), ~(llvm::fcPosFinite | llvm::fcNegZero)),
      Status::BadLearningRate);
  writer.CreateStore(setRate->getArg(1),
                     writer.byte(setRate->getArg(0), signature.training->learningRateOffsetBytes));
  writer.returnStatus(Status::Success);

  SmallVector<llvm::Value *> layout = addLayout(writer, SavedLayout(signature));

  auto forward = [&](const char *routine, llvm::ArrayRef<llvm::Type *> types) {
    llvm::Function *function = writer.begin(signature.name + "_" + routine, writer.status, types);
    writer.requireAligned(function->getArg(0));
    llvm::SmallVector<llvm::Value *> arguments = layout;
    llvm::append_range(arguments, llvm::make_pointer_range(function->args()));
    writer.CreateRet(writer.callRoutine(routine, writer.status, arguments));
  };
  forward("save", {writer.pointer, writer.pointer});
  forward("load", {writer.pointer, writer.pointer, writer.size});
}

} // namespace benday::object
