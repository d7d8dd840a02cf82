#include "benday/Storage/SavedState.h"

#include "benday/Formats/Fingerprint.h"
#include "benday/Formats/LoadableWeights.h"
#include "benday/Object/SavedLayout.h"
#include "benday/Support/Error.h"
#include "benday/Support/Files.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/CRC.h"
#include "llvm/Support/Endian.h"

#include <fstream>

namespace benday {

constexpr std::size_t kFingerprintBytes = 32;

bool holdsSavedState(const std::string &path) {
  std::string start(SavedLayout::kMagic.size(), 0);
  std::ifstream(path).read(start.data(), std::ssize(start));
  return start == SavedLayout::kMagic;
}

/// `what` is "saved state" or the like, and `foreign` the refusal of another `fingerprint`.
static NamedArrays parse(llvm::StringRef bytes, const char *what, const std::string &fingerprint,
                         const std::string &foreign) {
  std::uint64_t offset = SavedLayout::kMagic.size();
  auto require = [&](bool isSound) {
    if (!isSound)
      refuse("the ", what, " is cut off or damaged; save or copy it again");
  };
  auto take = [&](std::uint64_t count) {
    require(count <= bytes.size() - offset);
    offset += count;
    return bytes.substr(offset - count, count);
  };
  auto takeU32 = [&] { return llvm::support::endian::read32le(take(4).data()); };
  if (std::uint32_t version = takeU32(); version != SavedLayout::kVersion)
    refuse("the ", what, " is of format ", version, ", and this benday reads format ",
           SavedLayout::kVersion, "; upgrade benday");
  require(llvm::crc32(llvm::arrayRefFromStringRef(bytes.drop_back(4))) ==
          llvm::support::endian::read32le(bytes.take_back(4).data()));

  std::uint32_t count = takeU32();
  if (take(kFingerprintBytes) != fingerprint)
    refuse(foreign);
  std::vector<TensorInfo> tensors;
  while (tensors.size() < count) {
    TensorInfo &tensor = tensors.emplace_back();
    tensor.name = take(takeU32());
    tensor.dtype = dtypeFromOnnx(takeU32());
    for (std::uint32_t rank = takeU32(); tensor.shape.size() < rank;) {
      tensor.shape.push_back(llvm::support::endian::read64le(take(8).data()));
      require(tensor.shape.back().fixed() >= 0);
    }
  }
  NamedArrays arrays;
  for (const TensorInfo &tensor : tensors)
    arrays[tensor.name] =
        Array::copyOf(tensor.dtype, tensor.shape.fixed(), take(tensor.mostBytes()).data());
  return arrays;
}

NamedArrays readSavedState(const std::string &path, const ModelFile &model) {
  std::string bytes = readFile(path);
  return atPlace(path, [&] {
    if (!bytes.starts_with(SavedLayout::kMagic))
      refuse("this is no saved state; give what the generated function NAME_save wrote");
    return parse(bytes, "saved state", fingerprintOf(model),
                 text("the state was not saved from ", model.label(),
                      "; give the very model that the object was compiled from"));
  });
}

std::string serializeWeights(const ModelFile &model, const NamedArrays &trained) {
  WeightInterface interface{.architecture = architectureOf(model)};
  std::vector<LoadableWeight> weights = weightsOf(model);
  for (LoadableWeight &weight : weights) {
    if (auto found = trained.find(weight.name); found != trained.end())
      weight.array = found->second;
    interface.tensors.push_back(weight.type());
  }
  std::string bytes = SavedLayout(interface).preamble;
  for (const LoadableWeight &weight : weights)
    bytes.append(reinterpret_cast<const char *>(weight.array.bytes.data()),
                 weight.array.bytes.size());
  std::uint32_t sum = llvm::crc32(llvm::arrayRefFromStringRef(bytes));
  return bytes.append(reinterpret_cast<const char *>(&sum), sizeof sum);
}

NamedArrays readWeights(const std::string &path, const ModelFile &model) {
  std::string bytes = readFile(path);
  return atPlace(path, [&] {
    if (!bytes.starts_with(SavedLayout::kWeightsMagic))
      refuse("this is no file of weights; write one with benday convert MODEL -o OUT.weights");
    return parse(
        bytes, "file of weights", architectureOf(model),
        text("the weights are of another network than ", model.label(), "; compile that network"));
  });
}

} // namespace benday
