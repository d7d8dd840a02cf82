#include "EntryPoints.h"
#include "FloatMode.h"
#include "FunctionWriter.h"

#include "llvm/Support/xxhash.h"

namespace benday::object {

/// A `Sources` of Routines.c, and the known bytes that it points into.
static SmallVector<llvm::Value *> addSources(FunctionWriter &writer, const ObjectRequest &request) {
  const WeightInterface &weights = *request.signature.loadable;
  const std::vector<Preparation::Source> &sources = request.preparation->sources;
  std::vector<int64_t> numbers{weights.preparedBytes, std::ssize(weights.tensors),
                               std::ssize(sources)};
  std::vector<std::byte> known;
  for (auto [index, source] : llvm::enumerate(sources)) {
    numbers.insert(
        numbers.end(),
        {source.known ? std::ssize(source.known->bytes) : weights.tensors[index].mostBytes(),
         source.offsetBytes ? kPreparedHeaderBytes + *source.offsetBytes : -1,
         source.known ? std::ssize(known) : -1});
    if (source.known)
      llvm::append_range(known, source.known->bytes);
  }
  return {writer.addConstant("benday.sources", std::as_bytes(std::span(numbers))),
          writer.addConstant("benday.known", known)};
}

/// Code that packs the same weights into the same bytes may share what is prepared.
static uint64_t tagOf(const ObjectRequest &request) {
  std::span<const std::byte> bytes = request.programs.front().constants.bytes;
  return (llvm::xxh3_64bits({reinterpret_cast<const uint8_t *>(bytes.data()), bytes.size()}) ^
          llvm::xxh3_64bits(request.signature.loadable->architecture)) |
         1;
}

void addWeightInterface(FunctionWriter &writer, const ObjectRequest &request) {
  const std::string &name = request.signature.name;
  SmallVector<llvm::Value *> sources = addSources(writer, request);
  SmallVector<llvm::Value *> layout = addLayout(writer, SavedLayout(*request.signature.loadable));
  llvm::Value *tag = writer.getInt64(tagOf(request));
  llvm::Value *null = llvm::Constant::getNullValue(writer.pointer);

  auto addPrepare = [&](const char *suffix, const char *routine, ArrayRef<llvm::Type *> types,
                        SmallVector<llvm::Value *> arguments) {
    llvm::Function *function = writer.begin(name + suffix, writer.status, types);
    llvm::Value *prepared = function->getArg(0);
    writer.requireAligned(prepared, Status::BadPrepared);
    requireCpu(writer, request.target);
    llvm::append_range(arguments, sources);
    llvm::append_range(arguments, llvm::make_pointer_range(function->args()));
    llvm::Value *status = writer.callRoutine(routine, writer.status, arguments);
    writer.returnIf(writer.CreateIsNotNull(status), status);
    llvm::Value *theirs = enterFloatMode(writer);
    writer.CreateCall(writer.module.getFunction((kPreparePrefix + kRunFunction).str()),
                      {null, null, writer.byte(prepared, kPreparedHeaderBytes)});
    writeFloatMode(writer, theirs);
    writer.CreateStore(tag, prepared);
    writer.returnStatus(Status::Success);
  };
  addPrepare("_prepare", "stageList", {writer.pointer, writer.pointer}, {});
  addPrepare("_prepare_saved", "stageSaved", {writer.pointer, writer.pointer, writer.size}, layout);

  llvm::Function *set =
      writer.begin(name + "_set_weights", writer.status, {writer.pointer, writer.pointer});
  writer.requireAligned(set->getArg(0));
  writer.CreateRet(writer.callRoutine(
      "setWeights", writer.status,
      {tag, writer.getInt64(kPreparedHeaderBytes), set->getArg(0), set->getArg(1)}));
}

} // namespace benday::object
