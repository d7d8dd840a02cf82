#include "Table.h"

#include "benday/Support/Error.h"

#include "llvm/Support/JSON.h"

namespace benday::formats::tflite {

constexpr std::size_t kMostGrowth = 32, kAllowance = 1 << 20, kBytesPerTable = 128;

/// A larger file keeps its weights after the FlatBuffer.
static std::size_t reachOf(std::string_view bytes) {
  return std::min<std::size_t>(bytes.size(), FLATBUFFERS_MAX_BUFFER_SIZE - 1);
}

FlatBuffer::FlatBuffer(std::string_view bytes)
    : start(reinterpret_cast<const std::uint8_t *>(bytes.data())),
      verifier(start, reachOf(bytes), {.max_tables = UINT32_MAX}), fileBytes(reachOf(bytes)) {}

Table FlatBuffer::root() {
  std::size_t offset = verifier.VerifyOffset<flatbuffers::uoffset_t>(0);
  return {*this, offset ? reinterpret_cast<const flatbuffers::Table *>(start + offset) : nullptr};
}

void FlatBuffer::spend(std::size_t bytes) {
  bytesSpent += bytes;
  if (bytesSpent > kMostGrowth * fileBytes + kAllowance)
    refuse("the file is damaged: its tables repeat each other to over ", kMostGrowth,
           " times its size; convert the model again");
}

void Table::require(bool isSound) {
  if (!isSound)
    refuse("the file is cut off or damaged: an offset in it leads to no table or list within it; "
           "copy or convert the model again");
}

Table::Table(FlatBuffer &buffer, const flatbuffers::Table *table) : buffer(&buffer), fields(table) {
  require(table && table->VerifyTableStart(buffer.verifier) && buffer.verifier.EndTable());
  buffer.spend(kBytesPerTable);
}

std::optional<int> Table::firstFrom(int field) const {
  int slots = fields ? flatbuffers::ReadScalar<flatbuffers::voffset_t>(fields->GetVTable()) / 2 : 0;
  for (; field < slots - 2; ++field)
    if (has(field))
      return field;
  return std::nullopt;
}

template <typename T>
const T *Table::target(int field) const {
  require(fields->VerifyOffset(buffer->verifier, slotOf(field)));
  return fields->GetPointer<const T *>(slotOf(field));
}

std::span<const std::byte> Table::elements(int field, std::size_t elementBytes) const {
  if (!has(field))
    return {};
  const auto *list = target<flatbuffers::Vector<std::uint8_t>>(field);
  require(buffer->verifier.VerifyVectorOrString(reinterpret_cast<const std::uint8_t *>(list),
                                                elementBytes));
  return std::as_bytes(std::span(list->Data(), list->size() * elementBytes));
}

std::string Table::string(int field) const {
  std::vector<char> letters = list<char>(field);
  std::string given(letters.begin(), letters.end());
  return llvm::json::isUTF8(given) ? given : llvm::json::fixUTF8(given);
}

Table Table::table(int field) const {
  return has(field) ? Table(*buffer, target<flatbuffers::Table>(field)) : Table();
}

std::vector<Table> Table::tables(int field) const {
  std::span<const std::byte> offsets = elements(field, sizeof(flatbuffers::uoffset_t));
  std::vector<Table> result;
  for (std::size_t at = 0; at < offsets.size(); at += sizeof(flatbuffers::uoffset_t)) {
    const auto *place = reinterpret_cast<const std::uint8_t *>(&offsets[at]);
    std::size_t offset = buffer->verifier.VerifyOffset<flatbuffers::uoffset_t>(place, 0);
    require(offset != 0);
    result.emplace_back(*buffer, reinterpret_cast<const flatbuffers::Table *>(place + offset));
  }
  return result;
}

} // namespace benday::formats::tflite
