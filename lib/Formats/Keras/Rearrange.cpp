#include "Rearrange.h"

#include "Composites.h"
#include "Operations.h"

#include "benday/Support/Error.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"

#include <nlohmann/json.hpp>

namespace benday::formats::keras {

using AxisNames = std::vector<std::string>;

/// For each axis, the names of its factors: "b (h w)" gives {b} and {h, w}.
static std::vector<AxisNames> parseAxes(llvm::StringRef side) {
  auto isInName = [](char letter) { return llvm::isAlnum(letter) || letter == '_'; };
  std::vector<AxisNames> axes;
  bool isInGroup = false;
  for (llvm::StringRef rest = side.trim(); !rest.empty() || isInGroup; rest = rest.ltrim()) {
    if (!isInGroup)
      axes.emplace_back();
    if (rest.consume_front(isInGroup ? ")" : "(")) {
      isInGroup = !isInGroup;
      continue;
    }
    llvm::StringRef name = rest.take_while(isInName);
    if (name.empty())
      refuse("its pattern has \"", side.trim().str(), "\"; use only names and pairs of brackets");
    axes.back().push_back(name.str());
    rest = rest.substr(name.size());
  }
  return axes;
}

static AxisNames allNames(const std::vector<AxisNames> &axes) {
  AxisNames names;
  for (const AxisNames &factors : axes)
    llvm::append_range(names, factors);
  return names;
}

Tensor rearrange(Call &call) {
  Tensor x = operand(call);
  const Argument *given = call.argument(1, {"pattern"});
  if (!given || !given->literal || !given->literal->is_string())
    refuse("it has no pattern; save the model again");
  std::string pattern = *given->literal;
  auto [left, right] = llvm::StringRef(pattern).split("->");
  std::vector<AxisNames> before = parseAxes(left), after = parseAxes(right);
  AxisNames from = allNames(before), to = allNames(after);
  if (std::ssize(before) != x.rank() || std::ssize(from) > kMostAxes ||
      std::set(from.begin(), from.end()).size() != from.size() ||
      !std::ranges::is_permutation(from, to))
    refuse("its pattern \"", pattern, "\" does not fit the shape ", toString(x.shape),
           "; name each axis once on each side");

  // Leading axes that stay as they are may be open.
  std::int64_t kept = 0;
  while (kept < x.rank() && kept < std::ssize(after) && before[kept].size() == 1 &&
         before[kept] == after[kept])
    ++kept;
  // A factor without a length takes what the others leave of its axis.
  Sizes factors;
  for (std::int64_t axis = kept; axis < x.rank(); ++axis) {
    std::int64_t rest = fixedSize(x, axis);
    Ints own;
    for (const std::string &name : before[axis]) {
      own.push_back(call.has(name) ? call.count(name) : -1);
      if (rest % std::abs(own.back()) != 0)
        call.refuseValue(name, "give a length that divides its axis");
      rest /= std::abs(own.back());
    }
    if (auto unknown = std::ranges::count(own, -1); unknown > 1 || (unknown == 0 && rest != 1))
      refuse("its lengths do not make up axis ", axis, " of the shape ", toString(x.shape),
             "; give the length of all factors but one");
    std::ranges::replace(own, -1, rest);
    llvm::append_range(factors, own);
  }

  Ints permutation;
  for (const std::string &name : to)
    permutation.push_back(std::ranges::find(from, name) - from.begin());
  x = transpose(reshape(x, kept, factors), permutation);
  Sizes joined;
  for (std::int64_t first = kept; const AxisNames &names : llvm::drop_begin(after, kept)) {
    joined.push_back(countOf(x.shape.slice(first, names.size())));
    first += std::ssize(names);
  }
  return reshape(x, kept, joined);
}

} // namespace benday::formats::keras
