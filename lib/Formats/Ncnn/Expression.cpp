#include "Expression.h"

#include "benday/Support/Error.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"

#include <cmath>

namespace benday::formats::ncnn {

struct Expression::Function {
  Function(double (*unary)(double)) : unary(unary) {}
  Function(double (*binary)(double, double), Size (*ofSizes)(const Size &, const Size &) = nullptr)
      : binary(binary), ofSizes(ofSizes) {}

  double (*unary)(double) = nullptr;
  double (*binary)(double, double) = nullptr;
  /// The same for sizes that are left to run time, if it has such a form.
  Size (*ofSizes)(const Size &, const Size &) = nullptr;
};

static std::int64_t truncated(double value) {
  if (!(std::abs(value) <= INT32_MAX))
    refuse("an expression yields ", value, ", which is no size");
  return static_cast<std::int64_t>(value);
}

/// ncnn divides integers as C does.
static double divideWhole(double a, double b) {
  return a == std::trunc(a) && b == std::trunc(b) ? std::trunc(a / b) : std::floor(a / b);
}

static Size divideSizes(const Size &a, const Size &b) {
  if (a.least() < 0 || b.fixed() < 1)
    refuseRunTimeSize("dividing what may be negative");
  return floorDiv(a, b.fixed());
}

template <typename Operation>
static Expression::Function arithmetic() {
  return {[](double a, double b) { return Operation()(a, b); },
          [](const Size &a, const Size &b) { return Operation()(a, b); }};
}

template <typename Operation>
static double bitwise(double a, double b) {
  return static_cast<double>(Operation()(truncated(a), truncated(b)));
}

static const Expression::Function *functionNamed(const std::string &name) {
  using Unary = double (*)(double);
  using Binary = double (*)(double, double);
  static const std::map<std::string, Expression::Function> functions{
      {"+", arithmetic<std::plus<>>()},
      {"-", arithmetic<std::minus<>>()},
      {"*", arithmetic<std::multiplies<>>()},
      {"/", +[](double a, double b) { return a / b; }},
      {"//", {divideWhole, divideSizes}},
      {"max", Binary(std::fmax)},
      {"min", Binary(std::fmin)},
      {"pow", Binary(std::pow)},
      {"fmod", Binary(std::fmod)},
      {"remainder", +[](double a, double b) { return a - b * std::floor(a / b); }},
      {"and", bitwise<std::bit_and<>>},
      {"or", bitwise<std::bit_or<>>},
      {"xor", bitwise<std::bit_xor<>>},
      {"lshift", +[](double a, double b) { return a * std::exp2(b); }},
      {"rshift", +[](double a, double b) { return std::floor(a / std::exp2(b)); }},
      {"abs", Unary(std::fabs)},
      {"neg", +[](double a) { return -a; }},
      {"sign", +[](double a) { return a == 0 ? 0 : std::copysign(1.0, a); }},
      {"square", +[](double a) { return a * a; }},
      {"sqrt", Unary(std::sqrt)},
      {"reciprocal", +[](double a) { return 1 / a; }},
      {"trunc", Unary(std::trunc)},
      {"ceil", Unary(std::ceil)},
      {"floor", Unary(std::floor)},
      {"round", Unary(std::round)},
  };
  auto found = functions.find(name);
  return found == functions.end() ? nullptr : &found->second;
}

Expression::Expression(const std::string &source, std::size_t inputCount) {
  // Each function has a fixed count of arguments, so the punctuation adds nothing.
  llvm::SmallVector<llvm::StringRef> words;
  llvm::SplitString(source, words, "(), \t");
  std::size_t depth = 0;
  for (llvm::StringRef word : llvm::reverse(words)) {
    std::size_t input = 0;
    double number = 0;
    if (const Function *function = functionNamed(word.str())) {
      std::size_t arguments = function->unary ? 1 : 2;
      if (depth < arguments)
        refuse("\"", word.str(), "\" lacks an argument in the expression \"", source, "\"");
      depth -= arguments;
      terms.emplace_back(function);
    } else if (llvm::StringRef("whdc").contains(word.back()) &&
               !word.drop_back().getAsInteger(10, input) && input < inputCount) {
      terms.emplace_back(SizeOfInput{input, word.back()});
    } else if (!word.getAsDouble(number)) {
      terms.emplace_back(number);
    } else {
      refuse("\"", word.str(), "\" in the expression \"", source,
             "\" is no number, size of an input or supported function");
    }
    ++depth;
  }
}

namespace {
/// A size here is never a fixed one.
using Value = std::variant<double, Size>;
} // namespace

/// ncnn keeps whole numbers exact and rounds all others to float32: *(10,0.7) is 7.
static Value valueOf(double number) {
  return number == std::trunc(number) ? number : static_cast<float>(number);
}

static Value valueOf(const Size &size) {
  return size.isFixed() ? Value(static_cast<double>(size.fixed())) : Value(size);
}

static Size sizeOf(const Value &value) {
  const double *number = std::get_if<double>(&value);
  return number ? truncated(*number) : std::get<Size>(value);
}

static Value apply(const Expression::Function &function, const Value &a, const Value &b) {
  const double *x = std::get_if<double>(&a), *y = std::get_if<double>(&b);
  if (x && y)
    return valueOf(function.unary ? function.unary(*x) : function.binary(*x, *y));
  if (!function.ofSizes || (x && *x != std::trunc(*x)) || (y && *y != std::trunc(*y)))
    refuseRunTimeSize("its expression");
  return valueOf(function.ofSizes(sizeOf(a), sizeOf(b)));
}

Sizes Expression::evaluate(const Blobs &inputs) const {
  std::vector<Value> stack;
  for (const auto &term : terms) {
    if (const auto *number = std::get_if<double>(&term)) {
      stack.push_back(valueOf(*number));
    } else if (const auto *size = std::get_if<SizeOfInput>(&term)) {
      stack.push_back(valueOf(namedSize(inputs[size->input], size->letter)));
    } else {
      const Function &function = *std::get<const Function *>(term);
      Value first = stack.back();
      if (function.binary)
        stack.pop_back();
      stack.back() = ncnn::apply(function, first, stack.back());
    }
  }
  Sizes sizes;
  for (const Value &value : llvm::reverse(stack))
    sizes.push_back(sizeOf(value));
  return sizes;
}

} // namespace benday::formats::ncnn
