#include "Options.h"

#include "benday/Support/Error.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringRef.h"

#include <nlohmann/json.hpp>

namespace benday::formats::keras {

/// Configs are walked by recursion. Each nested model takes four levels.
constexpr int kMaxJsonDepth = 256;

/// Python's words for the numbers that JSON lacks.
constexpr std::pair<llvm::StringLiteral, double> kSpecialNumbers[] = {
    {"NaN", NAN}, {"Infinity", INFINITY}, {"-Infinity", -INFINITY}};

/// Wraps the special numbers in objects that `unwrap` knows, and bounds the depth.
static std::string toStrictJson(llvm::StringRef source) {
  std::string strict;
  bool isInString = false;
  int depth = 0;
  while (!source.empty()) {
    for (auto [word, value] : kSpecialNumbers)
      if (!isInString && source.consume_front(word))
        strict += text(R"({"class_name":"__number__","config":")", word.str(), "\"}");
    llvm::StringRef next = source.take_front(isInString && source.starts_with("\\") ? 2 : 1);
    isInString ^= next == "\"";
    if (!isInString)
      depth += (next == "[" || next == "{") - (next == "]" || next == "}");
    if (depth > kMaxJsonDepth)
      refuse("the config is nested more than ", kMaxJsonDepth, " levels deep; flatten the model");
    strict += next;
    source = source.substr(next.size());
  }
  return strict;
}

static void unwrap(Json &value) {
  if (!value.is_structured())
    return;
  for (Json &item : value)
    unwrap(item);
  if (!value.contains("class_name"))
    return;
  const Json &kind = value["class_name"];
  if (kind == "__tuple__" || kind == "TensorShape") {
    Json items = std::move(value.contains("items") ? value["items"] : value["config"]["value"]);
    value = std::move(items);
  } else if (kind == "__number__") {
    Json word = value["config"];
    for (auto [known, number] : kSpecialNumbers)
      if (word == known.str())
        value = number;
  }
}

Json parseJson(std::string_view source) {
  Json value = Json::parse(toStrictJson(source));
  unwrap(value);
  return value;
}

template <typename Stored>
static Array arrayOfLeaves(DType dtype, const Shape &shape,
                           const std::vector<const Json *> &leaves) {
  std::vector<Stored> values;
  for (const Json *leaf : leaves)
    values.push_back(leaf->is_boolean() ? leaf->get<bool>() : leaf->get<Stored>());
  return Array::copyOf(dtype, shape, values.data());
}

Array arrayFromJson(const Json &value, bool isWide) {
  if (value.is_object() &&
      (value.at("class_name") == "__tensor__" || value.at("class_name") == "__numpy__"))
    return arrayFromJson(value.at("config").at("value"), isWide);
  Shape shape;
  for (const Json *level = &value; level && level->is_array();
       level = level->empty() ? nullptr : &level->front())
    shape.push_back(std::ssize(*level));
  std::vector<const Json *> leaves;
  collectLeaves(value, leaves);
  auto all = [&](auto fits) { return llvm::all_of(llvm::make_pointee_range(leaves), fits); };
  if (std::ssize(leaves) == elementCount(shape)) {
    if (!leaves.empty() && all([](const Json &leaf) { return leaf.is_boolean(); }))
      return arrayOfLeaves<std::uint8_t>(DType::Bool, shape, leaves);
    if (!isWide && all(isInt32))
      return arrayOfLeaves<std::int32_t>(DType::Int32, shape, leaves);
    if (all([](const Json &leaf) { return leaf.is_number_integer() && leaf <= INT64_MAX; }))
      return arrayOfLeaves<std::int64_t>(DType::Int64, shape, leaves);
    if (all([](const Json &leaf) { return leaf.is_number(); }))
      return isWide ? arrayOfLeaves<double>(DType::Float64, shape, leaves)
                    : arrayOfLeaves<float>(DType::Float32, shape, leaves);
  }
  refuse("a constant is not an array of numbers; build the model without it");
}

bool isForKerasAlone(std::string_view key) {
  return key.ends_with("_initializer") || key.ends_with("_regularizer") ||
         key.ends_with("_constraint") ||
         llvm::is_contained({"name", "trainable", "seed", "batch_input_shape", "input_dtype"}, key);
}

} // namespace benday::formats::keras
