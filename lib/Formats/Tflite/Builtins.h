// The format's numbers for its operators and for their options.
#pragma once

#include "File.h"

namespace benday::formats::tflite {

/// As "CONV_2D", or else "builtin 999".
std::string builtinName(int code);

/// The options of a built-in operator, by name.
class BuiltinOptions {
public:
  /// Refuses options of another operator, and any that it does not know.
  explicit BuiltinOptions(const Operator &op);

  /// Whether operators of this type have that option.
  bool exists(std::string_view name) const;
  std::int64_t integer(std::string_view name, std::int32_t fallback = 0) const;
  /// An integer of at least 1.
  std::int64_t count(std::string_view name, std::int32_t fallback = 0) const;
  /// A member of an enumeration, of which the first `supported` are.
  int choice(std::string_view name, int supported) const;
  bool flag(std::string_view name, bool fallback = false) const;
  float number(std::string_view name) const { return table.scalar<float>(fieldOf(name)); }
  std::string string(std::string_view name) const { return table.string(fieldOf(name)); }
  Ints integers(std::string_view name) const;
  std::vector<float> numbers(std::string_view name) const;

private:
  int fieldOf(std::string_view name) const;

  Table table;
  std::vector<std::string_view> fields;
};

} // namespace benday::formats::tflite
