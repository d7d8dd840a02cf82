// The length of an axis: a number, or a formula of numbers that only a call will tell.
#pragma once

#include "llvm/ADT/STLFunctionalExtras.h"

#include <concepts>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <ostream>
#include <ranges>
#include <string>
#include <vector>

namespace benday {

/// A number from 0 to `bound` that is left to run time. One name is one number.
struct Symbol {
  /// Who gives it its value. Names from different sources do not clash.
  enum class Source : std::uint8_t {
    Caller, ///< The shapes of a call's inputs.
    Loop,   ///< The loop around its uses, anew for each trip.
    Data,   ///< A `benday.size`, from a count that the program computes.
  };
  /// The bound of one that was given none. Only memory limits it then.
  static constexpr std::int64_t kNoBound = INT32_MAX;

  std::string name;
  std::int64_t bound = 0;
  Source source = Source::Caller;
  /// The value to tune the code for, or 0 for the bound.
  std::int64_t usual = 0;

  bool isBounded() const { return bound != kNoBound; }
  bool isFromData() const { return source == Source::Data; }
  auto operator<=>(const Symbol &) const = default;
};

/// A polynomial with integer coefficients, over symbols, `floordiv(p, d)` and `max(p, 0)`.
///
/// It is always in one normal form, so sizes that compare equal are equal in every call. Sizes that
/// compare unequal may still agree in some calls. Arithmetic refuses to overflow.
class Size {
public:
  struct Factor;
  struct Term;

  Size() = default;
  template <std::integral Integer>
  Size(Integer value) : offset(static_cast<std::int64_t>(value)) {}
  explicit Size(Symbol symbol);
  /// `terms` may be in any order, and may repeat.
  Size(std::int64_t constant, std::vector<Term> terms);
  /// What a file says nothing about. Arithmetic on it stays open. No compiled tensor has it.
  static Size open();

  bool isFixed() const { return !sum && !unknown; }
  bool isOpen() const { return unknown; }
  /// The number. Without one it refuses `what`, and says that a fixed size would help.
  std::int64_t fixed(std::string_view what = "it") const;
  /// Null unless it is just that symbol.
  const Symbol *asSymbol() const;

  /// No call gives less, or more. Like the next two, these need a size that is not open.
  std::int64_t least() const { return range().first; }
  std::int64_t most() const { return range().second; }
  /// What estimates of time and memory go by: its value where each symbol has its usual one.
  std::int64_t usual() const;
  /// Refuses to overflow.
  std::int64_t valueFor(llvm::function_ref<std::int64_t(const Symbol &)> valueOf) const;
  /// With a formula in place of each symbol.
  Size replace(llvm::function_ref<Size(const Symbol &)> formulaFor) const;
  bool hasSymbolFrom(Symbol::Source source) const;
  /// Appends those of its symbols that are not there yet.
  void addSymbolsTo(std::vector<Symbol> &symbols) const;

  /// It is `constant()` plus the terms, of which those with more factors come first.
  std::int64_t constant() const { return offset; }
  const std::vector<Term> &terms() const;

  friend bool operator==(const Size &a, const Size &b) {
    return a.offset == b.offset && a.unknown == b.unknown && (a.sum == b.sum || a.hasTermsOf(b));
  }
  friend Size operator+(const Size &a, const Size &b);
  friend Size operator*(const Size &a, const Size &b);
  friend Size operator-(const Size &a) { return a * -1; }
  friend Size operator-(const Size &a, const Size &b) { return a + -b; }
  Size &operator+=(const Size &other) { return *this = *this + other; }
  Size &operator*=(const Size &other) { return *this = *this * other; }

private:
  bool hasTermsOf(const Size &other) const;
  std::pair<std::int64_t, std::int64_t> range() const;

  std::int64_t offset = 0;
  /// Null without terms.
  std::shared_ptr<const std::vector<Term>> sum;
  bool unknown = false;
};

struct Size::Factor {
  enum class Kind : std::uint8_t { Symbol, Quotient, Excess };

  Kind kind = Kind::Symbol;
  Symbol symbol;
  /// A quotient is `floordiv(operand, divisor)`, and an excess is `max(operand, 0)`.
  Size operand;
  std::int64_t divisor = 1;

  bool operator==(const Factor &) const = default;
};

struct Size::Term {
  std::int64_t coefficient = 1;
  std::vector<Factor> factors;

  bool operator==(const Term &) const = default;
};

inline const Size kOpen = Size::open();

/// What `Size::fixed` does without a number.
[[noreturn]] void refuseRunTimeSize(std::string_view what);

/// These round down and up. `divisor` must be positive.
Size floorDiv(const Size &size, std::int64_t divisor);
Size ceilDiv(const Size &size, std::int64_t divisor);
/// The polynomial that gives `size` when multiplied by `divisor`, if there is one.
std::optional<Size> exactQuotient(const Size &size, const Size &divisor);
Size smaller(const Size &a, const Size &b);
Size larger(const Size &a, const Size &b);
/// 1 where `a < b`, and otherwise 0.
Size isLess(const Size &a, const Size &b);
/// A polynomial that divides both: for 6 * n * m and 4 * n, it is 2 * n.
Size commonFactor(const Size &a, const Size &b);
/// At least `size`, also where the symbols that no caller gives are smaller than they are taken to
/// be. For 8 + n - m, with both from data, it is 8 + n.
Size peakOf(const Size &size);

/// As "2 * steps + 1", or "?" if it is open. By default a symbol is spelt as its name.
std::string formulaOf(const Size &size,
                      const std::function<std::string(const Symbol &)> &spell = &Symbol::name);
std::ostream &operator<<(std::ostream &stream, const Size &size);

/// The shape of an array that exists.
using Shape = std::vector<std::int64_t>;

/// The shape of a tensor. It converts from any list of numbers, and from a single size.
class Sizes : public std::vector<Size> {
public:
  Sizes() = default;
  Sizes(std::initializer_list<Size> sizes) : vector(sizes) {}
  Sizes(std::size_t count, const Size &size) : vector(count, size) {}
  Sizes(const std::convertible_to<Size> auto &size) : vector(1, size) {}
  template <std::ranges::range List>
    requires std::convertible_to<std::ranges::range_value_t<List>, Size>
  Sizes(const List &sizes) : vector(std::ranges::begin(sizes), std::ranges::end(sizes)) {}

  // NOLINTBEGIN(readability-identifier-naming): as llvm::ArrayRef calls them.
  Sizes slice(std::size_t first, std::size_t count) const;
  Sizes take_front(std::size_t count = 1) const { return slice(0, std::min(count, size())); }
  Sizes take_back(std::size_t count = 1) const { return slice(size() - count, count); }
  Sizes drop_front(std::size_t count = 1) const { return slice(count, size() - count); }
  Sizes drop_back(std::size_t count = 1) const { return slice(0, size() - count); }
  // NOLINTEND(readability-identifier-naming)

  bool isFixed() const;
  /// As the functions of `Size`, for each.
  Shape fixed(std::string_view what = "it") const;
  Shape most() const;
  Shape usual() const;
  std::vector<Symbol> symbols() const;

  friend bool operator==(const Sizes &a, const Sizes &b) {
    return static_cast<const vector &>(a) == static_cast<const vector &>(b);
  }
};

/// As "[1, 3, steps]".
std::string toString(const Sizes &shape);

} // namespace benday
