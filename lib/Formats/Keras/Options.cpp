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

static void collectLeaves(const Json &value, std::vector<const Json *> &leaves) {
  if (!value.is_array())
    return leaves.push_back(&value);
  for (const Json &item : value)
    collectLeaves(item, leaves);
}

static bool isInt32(const Json &value) {
  return value.is_number_integer() && std::abs(value.get<double>()) <= INT32_MAX;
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
  for (const Json *level = &value; level->is_array() && !level->empty(); level = &level->front())
    shape.push_back(std::ssize(*level));
  std::vector<const Json *> leaves;
  collectLeaves(value, leaves);
  auto all = [&](auto fits) { return llvm::all_of(llvm::make_pointee_range(leaves), fits); };
  if (std::ssize(leaves) == elementCount(shape)) {
    if (all([](const Json &leaf) { return leaf.is_boolean(); }))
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

Options::Options(const Json &config, const Json *keywords) : sources{&config} {
  if (keywords && keywords->is_object())
    sources.insert(sources.begin(), keywords);
}

const Json *Options::find(const std::string &key) {
  read.insert(key);
  for (const Json *source : sources)
    if (auto found = source->find(key); found != source->end() && !found->is_null())
      return &*found;
  return nullptr;
}

const Json *Options::lookUp(const std::string &key, bool isOptional) {
  const Json *value = find(key);
  if (!value && !isOptional)
    refuse("the option \"", key, "\" is missing; save the model again");
  return value;
}

bool Options::flag(const std::string &key, bool fallback) {
  const Json *value = find(key);
  if (value && !value->is_boolean() && !value->is_number())
    refuseValue(key);
  return value ? *value != false && *value != 0 : fallback;
}

double Options::number(const std::string &key, std::optional<double> fallback) {
  const Json *value = lookUp(key, fallback.has_value());
  // Some versions keep a layer's numbers as NumPy scalars.
  if (value && value->contains("config") && value->at("config").contains("value"))
    value = &value->at("config").at("value");
  else if (value && value->contains("value"))
    value = &value->at("value");
  if (value && !value->is_number())
    refuseValue(key);
  return value ? value->get<double>() : *fallback;
}

std::int64_t Options::integer(const std::string &key, std::optional<std::int64_t> fallback) {
  const Json *value = lookUp(key, fallback.has_value());
  if (value && !isInt32(*value))
    refuseValue(key);
  return value ? value->get<std::int64_t>() : *fallback;
}

std::int64_t Options::count(const std::string &key, std::optional<std::int64_t> fallback) {
  std::int64_t value = integer(key, fallback);
  if (value < 1)
    refuseValue(key);
  return value;
}

std::string Options::word(const std::string &key, const std::optional<std::string> &fallback) {
  const Json *value = lookUp(key, fallback.has_value());
  if (value && !value->is_string())
    refuseValue(key);
  return value ? value->get<std::string>() : *fallback;
}

Ints Options::integers(const std::string &key, const std::optional<Ints> &fallback) {
  const Json *value = lookUp(key, fallback.has_value());
  if (!value)
    return *fallback;
  std::vector<const Json *> leaves;
  collectLeaves(*value, leaves);
  Ints values;
  for (const Json *leaf : leaves) {
    if (!leaf->is_null() && !isInt32(*leaf))
      refuseValue(key);
    values.push_back(leaf->is_null() ? -1 : leaf->get<std::int64_t>());
  }
  return values;
}

Ints Options::counts(const std::string &key, std::int64_t rank,
                     const std::optional<Ints> &fallback) {
  Ints values = integers(key, fallback);
  if (values.size() == 1)
    values.resize(rank, Ints(values).front());
  if (std::ssize(values) != rank || std::ranges::min(values) < 1)
    refuseValue(key);
  return values;
}

void Options::refuseValue(const std::string &key, const std::string &remedy) {
  const Json *value = find(key);
  std::string shown = value ? value->dump(-1, ' ', /*ensure_ascii=*/true) : "null";
  refuse("the option ", key, "=", shown.substr(0, 80), shown.size() > 80 ? "..." : "",
         " is not supported; ", remedy.empty() ? "build the model without it" : remedy);
}

/// Whether an option of any layer acts only while Keras builds or trains the model.
static bool isForKerasAlone(llvm::StringRef key) {
  return key.ends_with("_initializer") || key.ends_with("_regularizer") ||
         key.ends_with("_constraint") ||
         llvm::is_contained({"name", "trainable", "seed", "batch_input_shape", "input_dtype"}, key);
}

void Options::refuseUnread() {
  for (const Json *source : sources)
    for (const auto &[key, value] : source->items())
      if (!value.is_null() && !read.contains(key) && !isForKerasAlone(key))
        refuseValue(key);
}

} // namespace benday::formats::keras
