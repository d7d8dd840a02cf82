#pragma once

#include "Tensor.h"

#include <set>

namespace benday::formats {

using Json = nlohmann::json;

/// The numbers, and all else that is no list, within nested lists.
void collectLeaves(const Json &value, std::vector<const Json *> &leaves);
bool isInt32(const Json &value);

/// The options of a layer, which remember what has been read. An option that is null is absent.
/// A getter without a fallback refuses an absent option.
class Options {
public:
  /// `keywords`, the arguments of one call, count as options too.
  explicit Options(const Json &config, const Json *keywords = nullptr);

  /// Null if the option is absent.
  const Json *find(const std::string &key);
  bool has(const std::string &key) { return find(key); }
  bool flag(const std::string &key, bool fallback);
  double number(const std::string &key, std::optional<double> fallback = {});
  std::int64_t integer(const std::string &key, std::optional<std::int64_t> fallback = {});
  /// An integer of at least 1.
  std::int64_t count(const std::string &key, std::optional<std::int64_t> fallback = {});
  std::string word(const std::string &key, const std::optional<std::string> &fallback = {});
  /// One integer or nested lists of them, flattened. A null among them is -1.
  Ints integers(const std::string &key, const std::optional<Ints> &fallback = {});
  /// One count for each of `rank` axes, or a single one for them all.
  Ints counts(const std::string &key, std::int64_t rank, const std::optional<Ints> &fallback = {});

  /// Marks options that have no bearing on the result.
  void ignore(std::initializer_list<const char *> keys) { read.insert(keys.begin(), keys.end()); }
  /// Refuses the value that `key` has.
  [[noreturn]] void refuseValue(const std::string &key, const std::string &remedy = "");
  /// Refuses every option that was not read, so that none is dropped by oversight.
  void refuseUnread(bool (*isIdle)(std::string_view key) = nullptr);

private:
  /// Null if the option is absent, which is refused unless it `isOptional`.
  const Json *lookUp(const std::string &key, bool isOptional);

  std::vector<const Json *> sources;
  std::set<std::string> read;
};

} // namespace benday::formats
