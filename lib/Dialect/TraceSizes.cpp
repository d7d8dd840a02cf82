// Models compute their shapes with ordinary operators. This reads such arithmetic as formulas.

#include "Elements.h"
#include "benday/Dialect/Shapes.h"
#include "benday/Support/Error.h"

#include "llvm/ADT/TypeSwitch.h"

#include <map>
#include <numeric>

namespace benday {

using namespace dialect;

namespace {

/// The value of an element. It is unknown if it has neither a constant nor a formula.
struct Traced {
  mlir::TypedAttr constant = {};
  /// Over `denominator`, which only a float has. A bool is 0 or 1.
  std::optional<Size> formula = std::nullopt;
  int64_t denominator = 1;
  /// Whether it is known not to be negative, though its formula may be where a requirement fails.
  bool isCount = false;

  static Traced of(mlir::TypedAttr constant) {
    Traced traced{constant};
    if (auto integer = mlir::dyn_cast_or_null<mlir::IntegerAttr>(constant)) {
      bool isUnsigned = integer.getType().isUnsignedInteger() || integer.getType().isInteger(1);
      int64_t number = isUnsigned ? static_cast<int64_t>(integer.getValue().getZExtValue())
                                  : integer.getValue().getSExtValue();
      // Models write the lowest int64 for "before the beginning"; one more can be negated.
      traced.formula = std::max(number, -INT64_MAX);
    } else if (auto real = mlir::dyn_cast_or_null<mlir::FloatAttr>(constant)) {
      // Only with so few bits is arithmetic on floats as exact as that on formulas.
      constexpr int64_t kFinest = 256;
      double scaled = real.getValueAsDouble() * kFinest;
      if (std::abs(scaled) < INT32_MAX && scaled == std::floor(scaled)) {
        int64_t common = std::gcd(static_cast<int64_t>(scaled), kFinest);
        traced.formula = static_cast<int64_t>(scaled) / common;
        traced.denominator = kFinest / common;
      }
    }
    return traced;
  }

  bool isNotNegative() const { return isCount || formula->least() >= 0; }

  Size truncated(int64_t divisor) const {
    if (isNotNegative())
      return floorDiv(*formula, divisor);
    return floorDiv(larger(*formula, 0), divisor) - floorDiv(larger(-*formula, 0), divisor);
  }
};

class Tracer {
public:
  /// With `namesUnknowns`, an element that cannot be traced gets a symbol of its own.
  explicit Tracer(bool namesUnknowns = false) : namesUnknowns(namesUnknowns) {}

  Traced trace(Element element, int depth = 0) {
    Traced traced = follow(element, depth);
    if (namesUnknowns && !traced.formula) {
      Element origin = originOf(element);
      traced.formula =
          Size(Symbol{text(origin.tensor.getAsOpaquePointer(), origin.position), Symbol::kNoBound});
    }
    return traced;
  }

private:
  Traced follow(Element element, int depth) {
    constexpr int kMostDepth = 256;
    Element origin = originOf(element);
    Operation *op = origin.tensor.getDefiningOp();
    if (auto number = mlir::dyn_cast_or_null<ExtentOp>(op))
      return {.formula = number.getSize(), .isCount = true};
    if (!op || !(isElementwise(op) || mlir::isa<ReduceOp, SumOp>(op)) || depth == kMostDepth)
      return Traced::of(constantAt(origin));
    auto [entry, isNew] = known.try_emplace({op, origin.position});
    // What would overflow is no size.
    if (isNew)
      if (Outcome traced = attempt([&] { return compute(op, origin.position, depth + 1); }))
        entry->second = traced.value();
    return entry->second;
  }

  Traced compute(Operation *op, int64_t position, int depth) {
    if (auto reduce = mlir::dyn_cast<ReduceOp>(op))
      return combineAll(reduce, depth);
    llvm::SmallDenseMap<Value, Traced> operands;
    for (Value operand : op->getOperands())
      operands[operand] = trace({operand, position}, depth);
    Traced a = operands[op->getOperand(0)], b = operands[op->getOperands().back()];
    if (mlir::isa<SelectOp>(op) && a.formula && a.formula->isFixed())
      return a.formula == 0 ? b : operands[op->getOperand(1)];
    if (isElementwise(op))
      if (mlir::TypedAttr constant = computeElement(
              op, position, [&](Element operand) { return operands[operand.tensor].constant; }))
        return Traced::of(constant);
    if (llvm::any_of(operands, [](const auto &entry) { return !entry.second.formula; }))
      return {};
    if (mlir::isa<SelectOp>(op)) {
      Traced onTrue = operands[op->getOperand(1)];
      if (onTrue.denominator != 1 || b.denominator != 1)
        return {};
      return {.formula = *b.formula + *a.formula * (*onTrue.formula - *b.formula)};
    }
    return op->getNumOperands() == 1   ? unary(op, a)
           : op->getNumOperands() == 2 ? binary(op, a, b)
                                       : Traced();
  }

  /// Whether a type holds any size as it is.
  static bool isWide(mlir::Type type) {
    return type.isSignlessInteger(32) || type.isInteger(64) || type.isF32() || type.isF64();
  }

  static Traced unary(Operation *op, const Traced &x) {
    mlir::Type type = elementTypeOf(op->getResult(0));
    if (mlir::isa<CastOp>(op) && type.isInteger(1))
      return {.formula = 1 - isEqual(x, {.formula = 0})};
    if (!isWide(type) || (type.isUnsignedInteger() && !x.isNotNegative()))
      return {};
    return llvm::TypeSwitch<Operation *, Traced>(op)
        .Case<CastOp, SumOp>([&](auto) -> Traced {
          return type.isInteger() ? Traced{{}, x.truncated(x.denominator), 1, x.isCount}
                                  : Traced{{}, x.formula, x.denominator, x.isCount};
        })
        .Case(
            [&](FloorOp) { return Traced{{}, floorDiv(*x.formula, x.denominator), 1, x.isCount}; })
        .Case([&](NegOp) { return Traced{{}, -*x.formula, x.denominator}; })
        .Case([&](ReluOp) { return Traced{{}, larger(*x.formula, 0), x.denominator}; })
        .Case([&](AbsOp) {
          return Traced{
              {}, x.isCount ? x.formula : larger(*x.formula, -*x.formula), x.denominator, true};
        })
        .Default(Traced());
  }

  static Size isBelow(const Traced &a, const Traced &b) {
    // PyTorch looks for -1 in the shape before each Expand.
    if ((a.isNotNegative() && b.formula->most() <= 0) ||
        (b.isNotNegative() && a.formula->most() < 0))
      return a.isNotNegative() ? 0 : 1;
    return isLess(*a.formula * b.denominator, *b.formula * a.denominator);
  }

  static Size isEqual(const Traced &a, const Traced &b) {
    return 1 - isBelow(a, b) - isBelow(b, a);
  }

  static Traced combine(Combiner combiner, const Traced &a, const Traced &b) {
    Size x = *a.formula * b.denominator, y = *b.formula * a.denominator;
    return {{},
            combiner == Combiner::Sum       ? x + y
            : combiner == Combiner::Product ? *a.formula * *b.formula
            : isBelow(a, b) == 0            ? (combiner == Combiner::Max ? x : y)
            : isBelow(b, a) == 0            ? (combiner == Combiner::Max ? y : x)
            : combiner == Combiner::Max     ? larger(x, y)
                                            : smaller(x, y),
            (Size(a.denominator) * b.denominator).fixed(),
            a.isNotNegative() && b.isNotNegative()};
  }

  static Traced divide(const Traced &a, const Traced &b, bool isInteger) {
    bool isCount = a.isNotNegative() && b.isNotNegative();
    if (!b.formula->isFixed() || b.formula->fixed() < 1)
      return {{}, isInteger ? exactQuotient(*a.formula, *b.formula) : std::nullopt, 1, isCount};
    if (isInteger)
      return {{}, a.truncated(b.formula->fixed()), 1, isCount};
    return {{}, *a.formula * b.denominator, (*b.formula * a.denominator).fixed(), isCount};
  }

  static Traced binary(Operation *op, const Traced &a, const Traced &b) {
    mlir::Type type = elementTypeOf(op->getOperand(0));
    const Size &x = *a.formula, &y = *b.formula;
    if (type.isInteger(1) && !mlir::isa<EqualOp>(op))
      return llvm::TypeSwitch<Operation *, Traced>(op)
          .Case([&](AndOp) { return Traced{{}, x * y}; })
          .Case([&](OrOp) { return Traced{{}, x + y - x * y}; })
          .Case([&](XorOp) { return Traced{{}, x + y - 2 * x * y}; })
          .Default(Traced());
    // A quotient of floats is rounded. That changes neither its floor nor its ceiling, nor does a
    // whole number that is added, but a factor would magnify it.
    bool isRounded = !llvm::isPowerOf2_64(a.denominator) || !llvm::isPowerOf2_64(b.denominator);
    bool addsWhole =
        mlir::isa<AddOp, SubOp, SumOp>(op) && std::min(a.denominator, b.denominator) == 1;
    if ((!isWide(type) && !type.isInteger(1)) || (isRounded && !addsWhole))
      return {};
    return llvm::TypeSwitch<Operation *, Traced>(op)
        .Case<AddOp, SumOp>([&](auto) { return combine(Combiner::Sum, a, b); })
        .Case([&](SubOp) {
          return type.isUnsignedInteger() ? Traced()
                                          : combine(Combiner::Sum, a, {{}, -y, b.denominator});
        })
        .Case([&](MulOp) { return combine(Combiner::Product, a, b); })
        .Case([&](MaxOp) { return combine(Combiner::Max, a, b); })
        .Case([&](MinOp) { return combine(Combiner::Min, a, b); })
        .Case([&](DivOp) { return divide(a, b, type.isInteger()); })
        .Case([&](RemOp) {
          std::optional<Size> times = type.isInteger() ? divide(a, b, true).formula : std::nullopt;
          return times ? Traced{{}, x - *times * y, 1, a.isCount} : Traced();
        })
        .Case([&](LessOp) { return Traced{{}, isBelow(a, b)}; })
        .Case([&](LessEqualOp) { return Traced{{}, 1 - isBelow(b, a)}; })
        .Case([&](EqualOp) { return Traced{{}, isEqual(a, b)}; })
        .Default(Traced());
  }

  /// A reduction of a whole vector, such as the product of a shape.
  Traced combineAll(ReduceOp op, int depth) {
    mlir::Type type = elementTypeOf(op);
    bool isLogical = type.isInteger(1) && op.getCombiner() != Combiner::Sum;
    if (!isSmall(op.getInput()) || product(shapeOf(op)) != 1 || !type.isInteger() ||
        !(isWide(type) || isLogical))
      return {};
    Traced total;
    for (int64_t position : llvm::seq(product(shapeOf(op.getInput())).fixed())) {
      Traced next = trace({op.getInput(), position}, depth);
      if (!next.formula)
        return {};
      total = position == 0 ? next : combine(op.getCombiner(), total, next);
    }
    return total;
  }

  bool namesUnknowns;
  std::map<std::pair<Operation *, int64_t>, Traced> known;
};

} // namespace

SmallVector<std::optional<Size>> traceEachSize(Value value) {
  SmallVector<std::optional<Size>> sizes(product(shapeOf(value)).fixed("a list of sizes"));
  Tracer tracer;
  if (isSmall(value) && elementTypeOf(value).isInteger())
    for (auto [position, size] : llvm::enumerate(sizes))
      size = tracer.trace({value, static_cast<int64_t>(position)}).formula;
  return sizes;
}

std::optional<int64_t> traceDistance(Value from, Value to) {
  Tracer tracer(/*namesUnknowns=*/true);
  Size distance = *tracer.trace({to}).formula - *tracer.trace({from}).formula;
  return distance.isFixed() ? std::optional(distance.fixed()) : std::nullopt;
}

std::optional<Sizes> traceSizes(Value value) {
  if (!isSmall(value) || !elementTypeOf(value).isInteger())
    return std::nullopt;
  Sizes sizes;
  for (const std::optional<Size> &size : traceEachSize(value)) {
    if (!size)
      return std::nullopt;
    sizes.push_back(*size);
  }
  return sizes;
}

} // namespace benday
