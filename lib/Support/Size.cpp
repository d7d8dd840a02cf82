#include "benday/Support/Size.h"

#include "benday/Support/Error.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/CheckedArithmetic.h"

#include <numeric>

namespace benday {

using Factor = Size::Factor;
using Term = Size::Term;
using Kind = Factor::Kind;

static int64_t orRefuse(std::optional<int64_t> number) {
  if (!number)
    refuse("a size does not fit 64 bits; use smaller shapes or bounds");
  return *number;
}

static std::strong_ordering compareTerms(const Term &a, const Term &b);

static std::strong_ordering compareFactors(const Factor &a, const Factor &b) {
  int64_t first = a.operand.constant(), second = b.operand.constant();
  if (auto order = std::tie(a.kind, a.symbol, a.divisor, first) <=>
                   std::tie(b.kind, b.symbol, b.divisor, second);
      order != 0)
    return order;
  const auto &x = a.operand.terms(), &y = b.operand.terms();
  return std::lexicographical_compare_three_way(x.begin(), x.end(), y.begin(), y.end(),
                                                compareTerms);
}

/// Multiplying two terms by a third keeps their order, which long division relies on.
static std::strong_ordering compareTerms(const Term &a, const Term &b) {
  if (a.factors.size() != b.factors.size())
    return b.factors.size() <=> a.factors.size();
  auto order = std::lexicographical_compare_three_way(
      a.factors.begin(), a.factors.end(), b.factors.begin(), b.factors.end(), compareFactors);
  return order != 0 ? order : a.coefficient <=> b.coefficient;
}

static bool comesBefore(const Factor &a, const Factor &b) { return compareFactors(a, b) < 0; }
static Size sizeOf(Term term) { return {0, {std::move(term)}}; }

/// The terms, and last the constant as one without factors, unless it is 0.
static std::vector<Term> allTermsOf(const Size &size) {
  std::vector<Term> terms = size.terms();
  if (size.constant() != 0)
    terms.push_back({.coefficient = size.constant()});
  return terms;
}

/// Null unless `term` is a multiple of a single factor of that kind.
static const Factor *loneFactor(const Term &term, Kind kind) {
  return term.factors.size() == 1 && term.factors[0].kind == kind ? term.factors.data() : nullptr;
}

Size::Size(Symbol symbol) : Size(sizeOf({.factors = {{.symbol = std::move(symbol)}}})) {}

Size::Size(int64_t constant, std::vector<Term> terms) : offset(constant) {
  for (Term &term : terms)
    std::ranges::sort(term.factors, comesBefore);
  std::ranges::sort(terms, [](const Term &a, const Term &b) { return compareTerms(a, b) < 0; });
  std::vector<Term> merged;
  for (Term &term : terms) {
    if (!term.factors.empty() && (merged.empty() || merged.back().factors != term.factors))
      merged.push_back({0, term.factors});
    int64_t &total = term.factors.empty() ? offset : merged.back().coefficient;
    total = orRefuse(llvm::checkedAdd(total, term.coefficient));
  }
  std::erase_if(merged, [](const Term &term) { return term.coefficient == 0; });
  if (!merged.empty())
    sum = std::make_shared<const std::vector<Term>>(std::move(merged));
}

Size Size::open() {
  Size size;
  size.unknown = true;
  return size;
}

const std::vector<Term> &Size::terms() const {
  static const std::vector<Term> none;
  return sum ? *sum : none;
}

bool Size::hasTermsOf(const Size &other) const { return terms() == other.terms(); }

Size operator+(const Size &a, const Size &b) {
  if (a.unknown || b.unknown)
    return kOpen;
  if (a.isFixed() || b.isFixed()) {
    Size total = a.isFixed() ? b : a;
    total.offset = orRefuse(llvm::checkedAdd(a.offset, b.offset));
    return total;
  }
  std::vector<Term> terms = a.terms();
  llvm::append_range(terms, b.terms());
  return {orRefuse(llvm::checkedAdd(a.offset, b.offset)), std::move(terms)};
}

Size operator*(const Size &a, const Size &b) {
  if (a.unknown || b.unknown)
    return kOpen;
  if (a.isFixed() && b.isFixed())
    return orRefuse(llvm::checkedMul(a.offset, b.offset));
  std::vector<Term> terms;
  for (const Term &x : allTermsOf(a))
    for (const Term &y : allTermsOf(b)) {
      terms.push_back({orRefuse(llvm::checkedMul(x.coefficient, y.coefficient)), x.factors});
      llvm::append_range(terms.back().factors, y.factors);
    }
  return {0, std::move(terms)};
}

/// What divides every coefficient and `start`.
static int64_t commonDivisor(const Size &size, int64_t start) {
  for (const Term &term : size.terms())
    start = std::gcd(start, term.coefficient);
  return start;
}

// A quotient keeps only what cannot be taken out of it, so floordiv(6 * n + 7, 4) is
// n + 1 + floordiv(n + 1, 2). One within another merges with it.
Size floorDiv(const Size &size, int64_t divisor) {
  if (size.isFixed() || size.isOpen())
    return size.isOpen() ? kOpen : llvm::divideFloorSigned(size.constant(), divisor);
  Size whole, rest;
  for (const auto &[coefficient, factors] : allTermsOf(size)) {
    whole += sizeOf({llvm::divideFloorSigned(coefficient, divisor), factors});
    rest += sizeOf({llvm::mod(coefficient, divisor), factors});
  }
  if (int64_t least = llvm::divideFloorSigned(rest.least(), divisor);
      least == llvm::divideFloorSigned(rest.most(), divisor))
    return whole + least;
  if (int64_t common = commonDivisor(rest, divisor); common > 1)
    return whole + floorDiv(floorDiv(rest, common), divisor / common);
  for (const Term &term : rest.terms())
    if (const Factor *inner = loneFactor(term, Kind::Quotient); inner && term.coefficient == 1)
      return whole + floorDiv(inner->operand + (rest - sizeOf(term)) * inner->divisor,
                              (Size(divisor) * inner->divisor).fixed());
  return whole + sizeOf({1, {{Kind::Quotient, {}, rest, divisor}}});
}

Size ceilDiv(const Size &size, int64_t divisor) { return floorDiv(size - 1, divisor) + 1; }

std::optional<Size> exactQuotient(const Size &size, const Size &divisor) {
  if (size.isOpen() || divisor.isOpen())
    return kOpen;
  if (divisor == 0)
    return std::nullopt;
  if (size.isFixed() && divisor.isFixed() && divisor.constant() > 0)
    return size.constant() % divisor.constant() == 0
               ? std::optional<Size>(size.constant() / divisor.constant())
               : std::nullopt;
  Term lead = allTermsOf(divisor).front();
  Size quotient;
  for (Size rest = size; rest != 0; rest = size - quotient * divisor) {
    Term top = allTermsOf(rest).front(), step;
    std::ranges::set_difference(top.factors, lead.factors, std::back_inserter(step.factors),
                                comesBefore);
    if (step.factors.size() + lead.factors.size() != top.factors.size() ||
        top.coefficient % lead.coefficient != 0)
      return std::nullopt;
    step.coefficient = top.coefficient / lead.coefficient;
    quotient += sizeOf(step);
  }
  return quotient;
}

/// max(size, 0). Its operand starts with a positive term, and has no common divisor.
static Size excessOf(const Size &size) {
  if (size.isOpen() || size.least() >= 0)
    return size;
  if (size.most() <= 0)
    return 0;
  if (size.terms().front().coefficient < 0)
    return size + excessOf(-size);
  if (int64_t common = commonDivisor(size, size.constant()); common > 1)
    return excessOf(floorDiv(size, common)) * common;
  return sizeOf({1, {{Kind::Excess, {}, size}}});
}

Size larger(const Size &a, const Size &b) { return b + excessOf(a - b); }
Size smaller(const Size &a, const Size &b) { return a - excessOf(a - b); }
Size isLess(const Size &a, const Size &b) { return excessOf(b - a) - excessOf(b - a - 1); }

Size commonFactor(const Size &a, const Size &b) {
  if (exactQuotient(a, b) || exactQuotient(b, a))
    return exactQuotient(a, b) ? b : a;
  Term common = allTermsOf(a).front();
  for (const Size &size : {a, b})
    for (const Term &term : allTermsOf(size)) {
      Term both{.coefficient = std::gcd(common.coefficient, term.coefficient)};
      std::ranges::set_intersection(common.factors, term.factors, std::back_inserter(both.factors),
                                    comesBefore);
      common = both;
    }
  return sizeOf(common);
}

/// `factor` with `operand` in place of its own.
static Size applyFactor(const Factor &factor, const Size &operand) {
  return factor.kind == Kind::Quotient ? floorDiv(operand, factor.divisor) : excessOf(operand);
}

/// No factor is ever negative, so a term is at its extremes where all of them are.
static Size extremeOf(const Size &size, bool isPeak) {
  Size total = size.constant();
  for (const Term &term : size.terms()) {
    bool rises = isPeak == (term.coefficient > 0);
    Size value = term.coefficient;
    for (const Factor &factor : term.factors)
      value *= factor.kind != Kind::Symbol ? applyFactor(factor, extremeOf(factor.operand, rises))
               : rises || factor.symbol.source == Symbol::Source::Caller ? Size(factor.symbol)
                                                                         : 0;
    total += value;
  }
  return total;
}

Size peakOf(const Size &size) {
  Size peak = extremeOf(size, /*isPeak=*/true);
  // A limit that no memory could hold would only make the formula overflow.
  constexpr int64_t kMostUseful = int64_t{1} << 40;
  return size.most() < std::min(peak.most(), kMostUseful) ? smaller(peak, size.most()) : peak;
}

static int64_t saturated(__int128 number) {
  return static_cast<int64_t>(std::clamp<__int128>(number, INT64_MIN, INT64_MAX));
}

static std::pair<int64_t, int64_t> rangeOf(const Term &term) {
  std::pair range{term.coefficient, term.coefficient};
  for (const auto &[kind, symbol, operand, divisor] : term.factors) {
    auto apply = [&](int64_t end) -> __int128 {
      return kind == Kind::Quotient ? llvm::divideFloorSigned(end, divisor)
                                    : std::max<int64_t>(end, 0);
    };
    __int128 low = apply(operand.least());
    __int128 high = kind == Kind::Symbol ? symbol.bound : apply(operand.most());
    range = std::minmax({saturated(range.first * low), saturated(range.first * high),
                         saturated(range.second * low), saturated(range.second * high)});
  }
  return range;
}

// The ranges of the terms alone would put n - max(n - 4, 0) at up to the bound of n. Putting the
// operand in place of its factor shows that it is at most 4.
std::pair<int64_t, int64_t> Size::range() const {
  assert(!unknown && "an open size has no range");
  int64_t least = offset, most = offset;
  for (const Term &term : terms()) {
    auto [low, high] = rangeOf(term);
    least = saturated(__int128{least} + low);
    most = saturated(__int128{most} + high);
  }
  // Each excess doubles the work.
  constexpr size_t kMostRefinedTerms = 8;
  // Each quotient multiplies the other terms by its divisor, which must not overflow.
  constexpr int64_t kMostRefinedCoefficient = INT32_MAX;
  if (terms().size() > kMostRefinedTerms || llvm::any_of(allTermsOf(*this), [](const Term &term) {
        return std::abs(term.coefficient) > kMostRefinedCoefficient;
      }))
    return {least, most};
  for (const Term &term : llvm::reverse(terms())) {
    if (term.factors.size() != 1 || term.factors[0].kind == Kind::Symbol || terms().size() == 1)
      continue;
    const auto &[kind, symbol, operand, divisor] = term.factors[0];
    Size rest = *this - sizeOf(term);
    auto [low, high] = (rest * divisor + operand * term.coefficient).range();
    if (kind == Kind::Quotient) {
      int64_t dropped = (Size(divisor - 1) * term.coefficient).fixed();
      low =
          llvm::divideCeilSigned(saturated(__int128{low} - std::max<int64_t>(dropped, 0)), divisor);
      high = llvm::divideFloorSigned(saturated(__int128{high} - std::min<int64_t>(dropped, 0)),
                                     divisor);
    } else {
      auto [restLow, restHigh] = rest.range();
      low = term.coefficient > 0 ? std::max(low, restLow) : std::min(low, restLow);
      high = term.coefficient > 0 ? std::max(high, restHigh) : std::min(high, restHigh);
    }
    return {std::max(least, low), std::min(most, high)};
  }
  return {least, most};
}

void refuseRunTimeSize(std::string_view what) {
  refuseFor(Need::FixedSizes, what,
            " needs a size that is left to run time; give that axis a fixed size");
}

int64_t Size::fixed(std::string_view what) const {
  if (!isFixed())
    refuseRunTimeSize(what);
  return offset;
}

const Symbol *Size::asSymbol() const {
  bool isLone = offset == 0 && terms().size() == 1 && terms()[0].coefficient == 1;
  const Factor *factor = isLone ? loneFactor(terms()[0], Kind::Symbol) : nullptr;
  return factor ? &factor->symbol : nullptr;
}

/// `narrow` takes each step's result back to 64 bits.
static int64_t evaluate(const Size &size, llvm::function_ref<int64_t(const Symbol &)> valueOf,
                        int64_t (*narrow)(__int128)) {
  int64_t total = size.constant();
  for (const Term &term : size.terms()) {
    int64_t value = term.coefficient;
    for (const auto &[kind, symbol, operand, divisor] : term.factors) {
      int64_t inner = kind == Kind::Symbol ? valueOf(symbol) : evaluate(operand, valueOf, narrow);
      value =
          narrow(__int128{value} * (kind == Kind::Quotient ? llvm::divideFloorSigned(inner, divisor)
                                                           : std::max<int64_t>(inner, 0)));
    }
    total = narrow(__int128{total} + value);
  }
  return total;
}

int64_t Size::usual() const {
  auto valueOf = [](const Symbol &symbol) {
    return symbol.usual != 0 ? symbol.usual : symbol.bound;
  };
  return sum ? evaluate(*this, valueOf, saturated) : offset;
}

int64_t Size::valueFor(llvm::function_ref<int64_t(const Symbol &)> valueOf) const {
  return evaluate(*this, valueOf, [](__int128 number) {
    return orRefuse(saturated(number) == number ? std::optional(saturated(number)) : std::nullopt);
  });
}

Size Size::replace(llvm::function_ref<Size(const Symbol &)> formulaFor) const {
  Size total = sum ? offset : *this;
  for (const Term &term : terms()) {
    Size value = term.coefficient;
    for (const Factor &factor : term.factors)
      value *= factor.kind == Kind::Symbol
                   ? formulaFor(factor.symbol)
                   : applyFactor(factor, factor.operand.replace(formulaFor));
    total += value;
  }
  return total;
}

bool Size::hasSymbolFrom(Symbol::Source source) const {
  return llvm::any_of(terms(), [&](const Term &term) {
    return llvm::any_of(term.factors, [&](const Factor &factor) {
      return factor.kind == Kind::Symbol ? factor.symbol.source == source
                                         : factor.operand.hasSymbolFrom(source);
    });
  });
}

void Size::addSymbolsTo(std::vector<Symbol> &symbols) const {
  for (const Term &term : terms())
    for (const Factor &factor : term.factors) {
      factor.operand.addSymbolsTo(symbols);
      if (factor.kind == Kind::Symbol && !llvm::is_contained(symbols, factor.symbol))
        symbols.push_back(factor.symbol);
    }
}

std::string formulaOf(const Size &size, const std::function<std::string(const Symbol &)> &spell) {
  if (size.isFixed() || size.isOpen())
    return size.isOpen() ? "?" : std::to_string(size.constant());
  // n - max(n - 4, 0) reads better as min(4, n).
  auto isExcess = [](const Term &term) { return loneFactor(term, Kind::Excess) != nullptr; };
  if (llvm::count_if(size.terms(), isExcess) == 1) {
    const Term &term = *llvm::find_if(size.terms(), isExcess);
    Size rest = size - sizeOf(term);
    return text(term.coefficient > 0 ? "max(" : "min(",
                formulaOf(rest + term.factors[0].operand * term.coefficient, spell), ", ",
                formulaOf(rest, spell), ")");
  }
  std::string result;
  for (const Term &term : allTermsOf(size)) {
    std::vector<std::string> parts;
    if (uint64_t magnitude = llvm::AbsoluteValue(term.coefficient);
        magnitude != 1 || term.factors.empty())
      parts.push_back(std::to_string(magnitude));
    for (const auto &[kind, symbol, operand, divisor] : term.factors)
      parts.push_back(kind == Kind::Symbol ? spell(symbol)
                      : kind == Kind::Quotient
                          ? text("floordiv(", formulaOf(operand, spell), ", ", divisor, ")")
                          : text("max(", formulaOf(operand, spell), ", 0)"));
    if (term.coefficient < 0 || !result.empty())
      result += result.empty() ? "-" : term.coefficient < 0 ? " - " : " + ";
    result += llvm::join(parts, " * ");
  }
  return result;
}

std::ostream &operator<<(std::ostream &stream, const Size &size) {
  return stream << formulaOf(size);
}

Sizes Sizes::slice(std::size_t first, std::size_t count) const {
  return llvm::ArrayRef<Size>(*this).slice(first, count);
}

bool Sizes::isFixed() const { return std::ranges::all_of(*this, &Size::isFixed); }

Shape Sizes::fixed(std::string_view what) const {
  Shape shape;
  for (const Size &size : *this)
    shape.push_back(size.fixed(what));
  return shape;
}

Shape Sizes::most() const {
  Shape shape;
  std::ranges::transform(*this, std::back_inserter(shape), &Size::most);
  return shape;
}

Shape Sizes::usual() const {
  Shape shape;
  // An axis that the usual values leave next to nothing of is longer in other calls.
  for (const Size &size : *this)
    shape.push_back(size.isFixed()
                        ? size.constant()
                        : std::max(size.usual(), std::clamp<int64_t>(size.most(), 0, 2)));
  return shape;
}

std::vector<Symbol> Sizes::symbols() const {
  std::vector<Symbol> symbols;
  for (const Size &size : *this)
    size.addSymbolsTo(symbols);
  return symbols;
}

std::string toString(const Sizes &shape) {
  std::string result;
  for (const Size &size : shape)
    result += (result.empty() ? "" : ", ") + formulaOf(size);
  return "[" + result + "]";
}

} // namespace benday
