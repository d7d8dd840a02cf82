#pragma once

#include <cstdint>
#include <set>
#include <string>

namespace benday {

/// Which of PopART's named rewrites are switched on. No choice changes a result beyond rounding.
class PatternSet {
public:
  /// Each level has the patterns of those before it.
  enum class Level : std::uint8_t { NoPatterns, Minimal, Default, All };

  explicit PatternSet(Level level);
  PatternSet() : PatternSet(Level::Default) {}

  /// Both refuse a name that is no pattern's.
  void enable(const std::string &name, bool isOn);
  bool isEnabled(const std::string &name) const;

  const std::set<std::string> &enabled() const { return names; }

private:
  std::set<std::string> names;
};

} // namespace benday
