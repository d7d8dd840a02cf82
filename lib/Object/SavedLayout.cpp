#include "benday/Object/SavedLayout.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/EndianStream.h"

namespace benday {

SavedLayout::SavedLayout(const Signature &signature) {
  // Carried tensors belong to a stream of calls, and have the size of its batch.
  llvm::copy_if(signature.states, std::back_inserter(slots),
                [&](const StateSlot &slot) { return !signature.training || !slot.isCarried(); });
  std::ranges::sort(slots, {}, [](const StateSlot &slot) { return slot.tensor.name; });
  describe(kMagic,
           signature.training ? signature.training->fingerprint : *signature.streamFingerprint);
}

SavedLayout::SavedLayout(const WeightInterface &weights) {
  for (const TensorInfo &tensor : weights.tensors)
    slots.push_back({tensor});
  describe(kWeightsMagic, weights.architecture);
}

void SavedLayout::describe(std::string_view magic, const std::string &fingerprint) {
  llvm::raw_string_ostream stream(preamble);
  llvm::support::endian::Writer writer(stream, llvm::endianness::little);
  stream << magic;
  writer.write(kVersion);
  writer.write<std::uint32_t>(slots.size());
  stream << fingerprint;
  for (const StateSlot &slot : slots) {
    const auto &[name, dtype, shape] = slot.tensor;
    writer.write<std::uint32_t>(name.size());
    stream << name;
    writer.write(static_cast<std::uint32_t>(dtype));
    writer.write<std::uint32_t>(shape.size());
    writer.write(llvm::ArrayRef(shape.fixed()));
    totalBytes += slot.tensor.mostBytes();
  }
  totalBytes += preamble.size() + sizeof(std::uint32_t);
}

} // namespace benday
