#include "EntryPoints.h"
#include "FunctionWriter.h"

namespace benday::object {

/// Appends a `Ring` of Routines.c, whose axes are padded in front to one rank.
static void describeRing(const MemoryPlan::Ring &ring, std::vector<int64_t> &numbers) {
  int64_t bytes = infoOf(ring.slot.tensor.dtype).bytes;
  Shape shape = ring.slot.tensor.shape.fixed();
  numbers.insert(numbers.end(),
                 {ring.slot.offsetBytes, ring.offsetBytes, ring.offsetBytes + kRingHeaderBytes,
                  ring.strides[ring.axis] * bytes, bytes});
  for (int64_t axis = std::ssize(shape) - kMostRingRank; axis < std::ssize(shape); ++axis)
    numbers.insert(numbers.end(),
                   {axis < 0 ? 1 : shape[axis], axis < 0 ? 0 : ring.strides[axis] * bytes});
}

RingFunctions addRingFunctions(FunctionWriter &writer, const ObjectRequest &request) {
  if (!request.signature.hasRings)
    return {};
  std::vector<int64_t> numbers;
  for (const MemoryPlan::Ring &ring : request.rings)
    describeRing(ring, numbers);
  llvm::Value *table = writer.addConstant("benday.rings", std::as_bytes(std::span(numbers)));
  auto add = [&](const char *suffix, bool resumes) {
    llvm::Function *function =
        writer.begin(request.signature.name + suffix, writer.none, writer.pointer);
    for (const MemoryPlan::State &state : request.states)
      if (resumes && state.slot.role == StateRole::Derived)
        writer.CreateMemSet(writer.byte(function->getArg(0), state.slot.offsetBytes),
                            writer.getInt8(0), state.slot.tensor.mostBytes(), {});
    writer.callRoutine("copyRings", writer.none,
                       {table, writer.getInt64(request.rings.size()), function->getArg(0),
                        writer.getInt32(resumes)});
    writer.CreateRetVoid();
    return function;
  };
  return {add("_settle", false), add("_resume", true)};
}

void addStreamInterface(FunctionWriter &writer, const Signature &signature, RingFunctions rings) {
  SmallVector<llvm::Value *> layout = addLayout(writer, SavedLayout(signature));
  for (bool loads : {false, true}) {
    std::string routine = loads ? "load" : "save";
    SmallVector<llvm::Type *> types(2, writer.pointer);
    types.append(loads, writer.size);
    llvm::Function *function =
        writer.begin(signature.name + "_" + routine + "_state", writer.status, types);
    llvm::Value *context = function->getArg(0);
    writer.requireAligned(context);
    // Also before a load, so that one that fails leaves the rings as they were.
    if (rings.settle)
      writer.CreateCall(rings.settle, context);
    SmallVector<llvm::Value *> arguments = layout;
    llvm::append_range(arguments, llvm::make_pointer_range(function->args()));
    llvm::Value *status = writer.callRoutine(routine, writer.status, arguments);
    if (rings.resume && loads)
      writer.CreateCall(rings.resume, context);
    writer.CreateRet(status);
  }
}

} // namespace benday::object
