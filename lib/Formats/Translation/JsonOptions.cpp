#include "JsonOptions.h"

#include "benday/Support/Error.h"

#include <nlohmann/json.hpp>

namespace benday::formats {

void collectLeaves(const Json &value, std::vector<const Json *> &leaves) {
  if (!value.is_array())
    return leaves.push_back(&value);
  for (const Json &item : value)
    collectLeaves(item, leaves);
}

bool isInt32(const Json &value) {
  return value.is_number_integer() && std::abs(value.get<double>()) <= INT32_MAX;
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

void Options::refuseUnread(bool (*isIdle)(std::string_view key)) {
  for (const Json *source : sources)
    for (const auto &[key, value] : source->items())
      if (!value.is_null() && !read.contains(key) && !(isIdle && isIdle(key)))
        refuseValue(key);
}

} // namespace benday::formats
