// Reads the tables of a FlatBuffer by the numbers of their fields. The library's verifier checks
// each thing just before it is read.
#pragma once

#include "flatbuffers/table.h"

#include <cstring>
#include <span>

namespace benday::formats::tflite {

class Table;

class FlatBuffer {
public:
  /// `bytes` must outlive it, as it must its tables.
  explicit FlatBuffer(std::string_view bytes);
  Table root();

private:
  friend Table;
  /// Offsets may all lead to one long list, and so make a small file take any amount of memory.
  void spend(std::size_t bytes);

  const std::uint8_t *start;
  flatbuffers::Verifier verifier;
  std::size_t fileBytes, bytesSpent = 0;
};

/// A table that the file leaves out reads as one without fields.
class Table {
public:
  Table() = default;
  Table(FlatBuffer &buffer, const flatbuffers::Table *table);

  explicit operator bool() const { return fields; }
  bool has(int field) const { return fields && fields->CheckField(slotOf(field)); }
  /// The first field from `field` on that it has, if any.
  std::optional<int> firstFrom(int field) const;

  template <typename T>
  T scalar(int field, T fallback = {}) const {
    if (!has(field))
      return fallback;
    require(fields->VerifyField<T>(buffer->verifier, slotOf(field), sizeof(T)));
    return fields->GetField<T>(slotOf(field), fallback);
  }

  /// A list of `T`, as one of `Wide`.
  template <typename T, typename Wide = T>
  std::vector<Wide> list(int field) const {
    std::span<const std::byte> data = elements(field, sizeof(T));
    std::vector<Wide> values(data.size() / sizeof(T));
    if (!data.empty())
      buffer->spend(data.size());
    // Writers do not always align elements of 8 bytes.
    for (std::size_t index = 0; index < values.size(); ++index) {
      T value;
      std::memcpy(&value, &data[index * sizeof(T)], sizeof(T));
      values[index] = value;
    }
    return values;
  }

  std::span<const std::byte> bytes(int field) const { return elements(field, 1); }
  /// What is not UTF-8 is replaced.
  std::string string(int field) const;
  Table table(int field) const;
  std::vector<Table> tables(int field) const;

private:
  static flatbuffers::voffset_t slotOf(int field) { return 4 + 2 * field; }
  static void require(bool isSound);
  template <typename T>
  const T *target(int field) const;
  std::span<const std::byte> elements(int field, std::size_t elementBytes) const;

  FlatBuffer *buffer = nullptr;
  const flatbuffers::Table *fields = nullptr;
};

} // namespace benday::formats::tflite
