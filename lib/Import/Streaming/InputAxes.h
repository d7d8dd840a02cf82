// What the inputs of a model say about where time is.
#pragma once

#include "benday/Import/Import.h"

namespace benday::importing {

struct InputAxis {
  /// From the least to the most likely to be time.
  enum class Hint : std::uint8_t {
    /// Its name says so, as "batch" or "freq" does.
    NotTime,
    Fixed,
    /// Open, without a name or with one that an exporter made up.
    Unnamed,
    Named,
    /// Its name says so, as "steps" or "T" does.
    Time,
  };

  std::string input;
  int64_t axis = 0;
  /// What the file and the user call it; either may be empty.
  std::string name;
  std::string givenName;
  Hint hint = Hint::Fixed;
  bool isOpen = false;
  /// In a call. The graph that is analysed may have been imported for another.
  Size size;

  /// Axes of one name have one size.
  bool isNamedLike(const InputAxis &other) const;
  /// As `the axis "steps" of "x"`.
  std::string describe() const;
};

/// For each argument of the imported function, its axes. `declared` is the file as it was read, and
/// `shaped` the same with its nodes.
SmallVector<SmallVector<InputAxis>> inputAxesOf(const ModelFile &declared, const ModelFile &shaped,
                                                const ImportOptions &options);

} // namespace benday::importing
