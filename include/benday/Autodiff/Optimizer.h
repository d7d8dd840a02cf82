#pragma once

#include "benday/Support/Array.h"

#include <map>
#include <tuple>

namespace benday {

/// How a training step changes the weights. docs/training.md has the formulas.
class Optimizer {
public:
  enum class Rule : std::uint8_t {
    SGD,
    Adam,
    AdamNoBias,
    Lamb,
    LambNoBias,
    AdaMax,
    RMSProp,
    CenteredRMSProp,
    AdaGrad,
    AdaDelta,
  };

  struct Setting {
    double value = 0;
    /// A constant is compiled in. Any other lives in the context, and may change between steps.
    bool isConstant = true;
  };
  using Settings = std::map<std::string, Setting>;

  /// Scales the gradients of `weights`, or if it is empty of all, to a joint norm of at most this.
  struct NormLimit {
    std::vector<std::string> weights;
    double maxNorm = 0;

    bool operator==(const NormLimit &) const = default;
  };

  /// With `decayInGradient`, weight decay is an L2 penalty that passes through the moments.
  explicit Optimizer(Rule rule, bool decayInGradient = false);

  Rule rule() const { return updateRule; }
  bool decaysInGradient() const { return decayInGradient; }

  /// Sets a key such as "learningRate" for all weights, or for one. Refuses a key that the rule
  /// lacks, and a value outside its range.
  void set(const std::string &key, Setting setting, const std::string &weight = "");
  /// What holds for `weight`: its own setting, or else the common one.
  Setting get(const std::string &key, const std::string &weight = "") const;
  const Settings &commonSettings() const { return common; }

  void limitNorm(NormLimit limit);
  const std::vector<NormLimit> &normLimits() const { return limits; }
  /// The weights that have settings or a limit of their own.
  std::vector<std::string> namedWeights() const;

  /// The name of the state that holds `get(key, weight)`, where that is not constant.
  std::string stateName(const std::string &key, const std::string &weight) const;
  /// The values that turn a step compiled for this optimizer into one for `next`, by the names of
  /// their states. Refuses a `next` that differs in more than those.
  std::map<std::string, Array> changesFor(const Optimizer &next) const;

  /// All of it, for storing.
  auto members() { return std::tie(updateRule, decayInGradient, common, specific, limits); }

private:
  Rule updateRule;
  bool decayInGradient;
  Settings common;
  std::map<std::string, Settings> specific;
  std::vector<NormLimit> limits;
};

/// Sums the gradients of several calls, and changes the weights only in the last.
struct Accumulation {
  std::int64_t calls = 1;
  bool takesMean = false;
};

/// Makes a step one of `count` that run side by side, each on its own data. It stops at the
/// gradients; once the caller has added up those of all ranks, a second function applies their
/// mean.
struct Ranks {
  std::int64_t rank = 0;
  std::int64_t count = 1;
};

} // namespace benday
