#pragma once

#include "Scores.h"

namespace benday::importing {

/// Decision trees, in whichever way an operator spells them.
struct Forest {
  /// In the order of ONNX's numbers for them.
  enum class Test : std::uint8_t { AtMost, Below, AtLeast, Above, Equal, Unequal, InSet };

  struct Branch {
    int64_t feature = 0;
    Test test = Test::AtMost;
    double split = 0;
    /// What `Test::InSet` looks for.
    SmallVector<double, 0> members;
    bool passesNaN = false;
    /// Where a sample goes if it fails the test, and if it passes. Leaves count on after branches.
    std::array<int64_t, 2> children{};
  };

  /// What a leaf gives to one column of the result.
  struct Vote {
    int64_t leaf = 0;
    int64_t target = 0;
    double weight = 0;
  };

  /// [samples, targets]: the votes of the leaves that each row of `x` reaches. A target that gets
  /// no vote is 0. Refuses trees that do not fit together, or do not fit `x`.
  Tensor decide(Node &n, Tensor x, int64_t targets, Combiner combiner) const;

  Ints roots;
  std::vector<Branch> branches;
  int64_t leafCount = 0;
  std::vector<Vote> votes;
};

} // namespace benday::importing
