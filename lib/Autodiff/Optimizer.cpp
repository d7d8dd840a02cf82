#include "benday/Autodiff/Optimizer.h"

#include "benday/Support/Error.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"

#include <cmath>

namespace benday {

static std::map<std::string, double> defaultsOf(Optimizer::Rule rule) {
  if (rule == Optimizer::Rule::SGD)
    return {{"learningRate", 0.1},
            {"momentum", 0},
            {"dampening", 0},
            {"velocityScaling", 1},
            {"nesterov", 0}};
  if (rule <= Optimizer::Rule::AdaMax)
    return {{"learningRate", 0.1},
            {"beta1", 0.9},
            {"beta2", 0.999},
            {"eps", 1e-6},
            {"maxWeightNorm", 10}};
  return {{"learningRate", 0.01}, {"alpha", 0.99}, {"momentum", 0}, {"eps", 1e-6}};
}

Optimizer::Optimizer(Rule rule, bool decayInGradient)
    : updateRule(rule), decayInGradient(decayInGradient || rule == Rule::SGD),
      common{{"weightDecay", {0}}, {"lossScaling", {1}}} {
  for (const auto &[key, value] : defaultsOf(rule))
    common[key] = {value};
}

void Optimizer::set(const std::string &key, Setting setting, const std::string &weight) {
  if (!common.contains(key))
    refuse("the optimizer has no setting \"", key, "\"; it has ",
           llvm::join(llvm::make_first_range(common), ", "));
  if (key == "lossScaling" && !weight.empty())
    refuse("lossScaling holds for all weights, and cannot be set for \"", weight, "\" alone");
  // Each of these ends up in a divisor.
  bool isFraction = key == "beta1" || key == "beta2";
  bool isScale = key.ends_with("Scaling");
  if (!std::isfinite(setting.value) || setting.value < 0 || (isFraction && setting.value >= 1) ||
      (isScale && setting.value == 0))
    refuse("the optimizer's ", key, " is ", setting.value, "; give a finite number ",
           isScale ? "above 0" : "of at least 0", isFraction ? " and below 1" : "");
  (weight.empty() ? common : specific[weight])[key] = setting;
}

static bool hasOwn(const std::map<std::string, Optimizer::Settings> &specific,
                   const std::string &key, const std::string &weight) {
  auto own = specific.find(weight);
  return own != specific.end() && own->second.contains(key);
}

Optimizer::Setting Optimizer::get(const std::string &key, const std::string &weight) const {
  if (!common.contains(key))
    refuse("the optimizer has no setting \"", key, "\"");
  return (hasOwn(specific, key, weight) ? specific.at(weight) : common).at(key);
}

void Optimizer::limitNorm(NormLimit limit) {
  if (!std::isfinite(limit.maxNorm) || limit.maxNorm <= 0)
    refuse("the largest norm is ", limit.maxNorm, "; give a finite number above 0");
  limits.push_back(std::move(limit));
}

std::vector<std::string> Optimizer::namedWeights() const {
  std::vector<std::string> names;
  llvm::append_range(names, llvm::make_first_range(specific));
  for (const NormLimit &limit : limits)
    llvm::append_range(names, limit.weights);
  return names;
}

std::string Optimizer::stateName(const std::string &key, const std::string &weight) const {
  return "Setting___" + key + (hasOwn(specific, key, weight) ? "___" + weight : "");
}

std::map<std::string, Array> Optimizer::changesFor(const Optimizer &next) const {
  if (updateRule != next.updateRule || decayInGradient != next.decayInGradient ||
      limits != next.limits)
    refuse("the new optimizer differs in its class, mode or norm limits; only values may change");

  std::vector<std::string> weights{""};
  llvm::append_range(weights, llvm::make_first_range(specific));
  llvm::append_range(weights, llvm::make_first_range(next.specific));
  std::map<std::string, double> values;
  for (const std::string &weight : weights) {
    for (const std::string &key : llvm::make_first_range(common)) {
      Setting before = get(key, weight);
      double value = next.get(key, weight).value;
      std::string what = weight.empty() ? key : text(key, " of \"", weight, "\"");
      if (before.isConstant && before.value != value)
        refuse("the optimizer's ", what, " is constant, so it cannot change from ", before.value,
               " to ", value, "; make it (value, False) from the start");
      if (!before.isConstant &&
          values.try_emplace(stateName(key, weight), value).first->second != value)
        refuse("the optimizer's ", what,
               " is shared with other weights; give that weight a "
               "setting of its own from the start");
    }
  }
  std::map<std::string, Array> changes;
  for (const auto &[name, value] : values)
    changes[name] = Array::copyOf(DType::Float64, {}, &value);
  return changes;
}

} // namespace benday
