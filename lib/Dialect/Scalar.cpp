#include "benday/Dialect/Scalar.h"

#include "FloatCodes.h"

#include "benday/Dialect/Machine.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "llvm/ADT/TypeSwitch.h"

namespace benday {

using namespace dialect;

using mlir::ImplicitLocOpBuilder;
using mlir::Type;

static bool isNarrowFloat(Type element) { return element.isF16() || isCodedFloat(element); }

Type computeTypeOf(Type element) {
  if (isNarrowFloat(element))
    return mlir::Float32Type::get(element.getContext());
  if (element.isInteger())
    return mlir::IntegerType::get(element.getContext(), element.getIntOrFloatBitWidth());
  return element;
}

Type storageTypeOf(Type element) {
  if (!element.isInteger() && !isCodedFloat(element))
    return element;
  return mlir::IntegerType::get(element.getContext(),
                                std::max(element.getIntOrFloatBitWidth(), 8U));
}

namespace {

/// Arithmetic on one element type. It holds the signedness that arith's types lack.
class Arithmetic {
public:
  Arithmetic(ImplicitLocOpBuilder &builder, Type element)
      : builder(builder), element(element), type(computeTypeOf(element)),
        isFloat(mlir::isa<mlir::FloatType>(element)),
        isUnsigned(element.isUnsignedInteger() || element.isInteger(1)) {}

  template <typename Op, typename... Arguments>
  Value make(Arguments... arguments) {
    return builder.createOrFold<Op>(arguments...);
  }

  template <typename FloatOp, typename IntegerOp>
  Value either(Value a, Value b) {
    return isFloat ? make<FloatOp>(a, b) : make<IntegerOp>(a, b);
  }

  Value number(int64_t value) {
    if (isFloat)
      return make<arith::ConstantOp>(builder.getFloatAttr(type, static_cast<double>(value)));
    return make<arith::ConstantOp>(builder.getIntegerAttr(type, value));
  }

  Value select(Value condition, Value a, Value b) { return make<arith::SelectOp>(condition, a, b); }

  Value equal(Value a, Value b) {
    return compare(arith::CmpFPredicate::OEQ, arith::CmpIPredicate::eq, arith::CmpIPredicate::eq, a,
                   b);
  }
  Value less(Value a, Value b) {
    return compare(arith::CmpFPredicate::OLT, arith::CmpIPredicate::slt, arith::CmpIPredicate::ult,
                   a, b);
  }
  Value lessEqual(Value a, Value b) {
    return compare(arith::CmpFPredicate::OLE, arith::CmpIPredicate::sle, arith::CmpIPredicate::ule,
                   a, b);
  }

  Value negate(Value x) {
    return isFloat ? make<arith::NegFOp>(x) : make<arith::SubIOp>(number(0), x);
  }

  /// `a` if it wins or is NaN. This is half the cost of arith.maximumf, which also orders zeros.
  Value choose(Value aWins, Value a, Value b) {
    Value winner = select(aWins, a, b);
    return isFloat ? select(equal(a, a), winner, a) : winner;
  }

  /// A trap is no answer, so the two integer divisors that cause one never reach the instruction.
  template <typename FloatOp, typename SignedOp, typename UnsignedOp>
  Value divide(Value a, Value b, Value byMinusOne) {
    if (isFloat)
      return make<FloatOp>(a, b);
    Value isZero = equal(b, number(0));
    if (isUnsigned)
      return select(isZero, number(0), make<UnsignedOp>(a, select(isZero, number(1), b)));
    Value isMinusOne = equal(b, number(-1));
    Value safe = select(make<arith::OrIOp>(isZero, isMinusOne), number(1), b);
    return select(isZero, number(0), select(isMinusOne, byMinusOne, make<SignedOp>(a, safe)));
  }

  template <typename Op>
  Value shift(Value x, Value bits) {
    Value fits =
        make<arith::CmpIOp>(arith::CmpIPredicate::ult, bits, number(type.getIntOrFloatBitWidth()));
    return select(fits, make<Op>(x, bits), number(0));
  }

  Value cast(Value x, Type target) {
    Type to = computeTypeOf(target);
    if (target.isInteger(1))
      return make<arith::XOrIOp>(equal(x, number(0)), Arithmetic(builder, target).number(-1));
    if (isNarrowFloat(target) && element.isF64())
      return toComputeType(builder, toStorageType(builder, narrowToOdd(x), target), target);
    if (isNarrowFloat(target))
      return toComputeType(builder, toStorageType(builder, cast(x, to), target), target);
    if (isFloat && target.isInteger())
      return truncate(x, target);
    if (isFloat)
      return resize<arith::ExtFOp, arith::TruncFOp>(x, to);
    if (!target.isInteger())
      return isUnsigned ? make<arith::UIToFPOp>(to, x) : make<arith::SIToFPOp>(to, x);
    return isUnsigned ? resize<arith::ExtUIOp, arith::TruncIOp>(x, to)
                      : resize<arith::ExtSIOp, arith::TruncIOp>(x, to);
  }

  /// `y` is in units of the scale, and `zero` is of this type. Vectors have a minimum and a maximum
  /// of floats, while a single lane limits an integer sooner.
  Value quantize(Value y, Value zero, bool limitsFloats) {
    Arithmetic real(builder, y.getType()), word(builder, builder.getI32Type());
    Value offset = cast(zero, word.type);
    auto extreme = [&](Combiner start) {
      return cast(buildScalarConstant(builder, identityOf(start, element)), word.type);
    };
    // A sum with this is rounded to an integer, which its lowest bits then hold.
    int64_t shifter = 3 << 22;
    auto shiftedBits = [&](Value x) {
      return make<arith::BitcastOp>(word.type, make<arith::AddFOp>(x, real.number(shifter)));
    };
    if (!limitsFloats) {
      // The bits of a positive float grow with it, so they also tell what is far out of range.
      Value bits = make<arith::MaxSIOp>(shiftedBits(y), word.number(0));
      Value origin = word.number(std::bit_cast<int32_t>(static_cast<float>(shifter)));
      Value steps = make<arith::AddIOp>(bits, make<arith::SubIOp>(offset, origin));
      steps = make<arith::MaxSIOp>(steps, extreme(Combiner::Max));
      return make<arith::TruncIOp>(type, make<arith::MinSIOp>(steps, extreme(Combiner::Min)));
    }
    auto bound = [&](Combiner start) {
      return word.cast(make<arith::SubIOp>(extreme(start), offset), real.type);
    };
    Value low = bound(Combiner::Max), high = bound(Combiner::Min);
    y = select(real.less(low, y), y, low);
    y = select(real.less(y, high), y, high);
    // An even zero point can join the sum without changing which way ties go.
    if (std::optional<int64_t> known = mlir::getConstantIntValue(offset);
        known && *known % 2 == 0) {
      shifter += *known;
      offset = word.number(0);
    }
    return make<arith::TruncIOp>(type, make<arith::AddIOp>(shiftedBits(y), offset));
  }

  Value dequantize(Value x, Value scale, Value zero) {
    Arithmetic word(builder, builder.getI32Type());
    Value steps = make<arith::SubIOp>(cast(x, word.type), cast(zero, word.type));
    return make<arith::MulFOp>(word.cast(steps, scale.getType()), scale);
  }

private:
  Value compare(arith::CmpFPredicate floats, arith::CmpIPredicate signeds,
                arith::CmpIPredicate unsigneds, Value a, Value b) {
    if (isFloat)
      return make<arith::CmpFOp>(floats, a, b);
    return make<arith::CmpIOp>(isUnsigned ? unsigneds : signeds, a, b);
  }

  template <typename Widen, typename Narrow>
  Value resize(Value x, Type to) {
    if (x.getType() == to)
      return x;
    bool widens = x.getType().getIntOrFloatBitWidth() < to.getIntOrFloatBitWidth();
    return widens ? make<Widen>(to, x) : make<Narrow>(to, x);
  }

  /// Float64 to float32, choosing the odd neighbour, so that rounding on to fewer bits is as exact
  /// as rounding once. Few CPUs do that in one step, and the C library has no function for it.
  Value narrowToOdd(Value x) {
    Value nearest = make<arith::TruncFOp>(builder.getF32Type(), x);
    Value rounded = make<math::AbsFOp>(make<arith::ExtFOp>(type, nearest));
    Value exact = make<math::AbsFOp>(x);
    Value grew = make<arith::ExtUIOp>(builder.getI32Type(), less(exact, rounded));
    Value shrank = make<arith::ExtUIOp>(builder.getI32Type(), less(rounded, exact));
    Value bits = make<arith::SubIOp>(make<arith::BitcastOp>(builder.getI32Type(), nearest), grew);
    return make<arith::BitcastOp>(builder.getF32Type(),
                                  make<arith::OrIOp>(bits, make<arith::OrIOp>(grew, shrank)));
  }

  /// Goes through a wider signed integer, so that narrow and unsigned types wrap as in NumPy.
  Value truncate(Value x, Type target) {
    if (target.isUnsignedInteger(64))
      return make<arith::FPToUIOp>(builder.getI64Type(), x);
    bool isWide = target.isInteger(64) || target.isUnsignedInteger(32);
    Value wide = make<arith::FPToSIOp>(builder.getIntegerType(isWide ? 64 : 32), x);
    return resize<arith::ExtSIOp, arith::TruncIOp>(wide, computeTypeOf(target));
  }

  ImplicitLocOpBuilder &builder;
  Type element;
  Type type;
  bool isFloat;
  bool isUnsigned;
};

} // namespace

Value toComputeType(ImplicitLocOpBuilder &builder, Value stored, Type element) {
  if (element.isF16())
    return builder.createOrFold<arith::ExtFOp>(builder.getF32Type(), stored);
  if (element.isInteger(1))
    return Arithmetic(builder, stored.getType()).cast(stored, element);
  if (isCodedFloat(element))
    return decodeFloat(builder, stored, element);
  if (element.getIntOrFloatBitWidth() < 8)
    return builder.createOrFold<arith::TruncIOp>(computeTypeOf(element), stored);
  return stored;
}

Value toStorageType(ImplicitLocOpBuilder &builder, Value computed, Type element) {
  if (element.isF16())
    return builder.createOrFold<arith::TruncFOp>(element, computed);
  if (isCodedFloat(element))
    return encodeFloat(builder, computed, element);
  if (element.getIntOrFloatBitWidth() < 8)
    return builder.createOrFold<arith::ExtUIOp>(builder.getI8Type(), computed);
  return computed;
}

Value buildScalarConstant(ImplicitLocOpBuilder &builder, mlir::TypedAttr element) {
  Type type = computeTypeOf(element.getType());
  if (type == element.getType())
    return builder.create<arith::ConstantOp>(element);
  if (auto real = mlir::dyn_cast<mlir::FloatAttr>(element))
    return builder.create<arith::ConstantOp>(builder.getFloatAttr(type, real.getValueAsDouble()));
  return builder.create<arith::ConstantOp>(
      builder.getIntegerAttr(type, mlir::cast<mlir::IntegerAttr>(element).getValue()));
}

Value buildCombiner(ImplicitLocOpBuilder &builder, Combiner combiner, Type element, Value sofar,
                    Value next) {
  Arithmetic m(builder, element);
  switch (combiner) {
  case Combiner::Sum:
    return m.either<arith::AddFOp, arith::AddIOp>(sofar, next);
  case Combiner::Product:
    return m.either<arith::MulFOp, arith::MulIOp>(sofar, next);
  case Combiner::Max:
    return m.choose(m.less(next, sofar), sofar, next);
  case Combiner::Min:
    return m.choose(m.less(sofar, next), sofar, next);
  case Combiner::Last:
    return next;
  }
  llvm_unreachable("covered switch");
}

mlir::TypedAttr identityOf(Combiner combiner, Type element) {
  bool isExtreme = combiner == Combiner::Max || combiner == Combiner::Min;
  bool lowest = combiner == Combiner::Max;
  int one = combiner == Combiner::Product ? 1 : 0;
  if (auto real = mlir::dyn_cast<mlir::FloatType>(element)) {
    using llvm::APFloat;
    const llvm::fltSemantics &semantics = real.getFloatSemantics();
    if (!isExtreme || (lowest && !APFloat::semanticsHasSignedRepr(semantics)))
      return mlir::FloatAttr::get(element, one);
    return mlir::FloatAttr::get(element, APFloat::semanticsHasInf(semantics)
                                             ? APFloat::getInf(semantics, lowest)
                                             : APFloat::getLargest(semantics, lowest));
  }
  unsigned bits = element.getIntOrFloatBitWidth();
  bool isUnsigned = element.isUnsignedInteger() || bits == 1;
  if (!isExtreme)
    return mlir::IntegerAttr::get(element, llvm::APInt(bits, one));
  return mlir::IntegerAttr::get(element, lowest ? llvm::APSInt::getMinValue(bits, isUnsigned)
                                                : llvm::APSInt::getMaxValue(bits, isUnsigned));
}

Value buildDot(ImplicitLocOpBuilder &builder, Value a, Value b, int64_t terms, bool isUnsigned) {
  auto partOf = [&](Value word, int64_t index, bool hasSign) -> Value {
    auto typeWith = [&](int64_t bits) -> Type {
      auto vector = mlir::dyn_cast<mlir::VectorType>(word.getType());
      return vector ? vector.clone(builder.getIntegerType(bits))
                    : Type(builder.getIntegerType(bits));
    };
    int64_t bits = mlir::getElementTypeOrSelf(word).getIntOrFloatBitWidth() / terms;
    Value shift =
        mlir::createScalarOrSplatConstant(builder, builder.getLoc(), word.getType(), index * bits);
    Value part = builder.createOrFold<arith::TruncIOp>(
        typeWith(bits), builder.createOrFold<arith::ShRUIOp>(word, shift));
    return hasSign ? builder.createOrFold<arith::ExtSIOp>(typeWith(32), part)
                   : builder.createOrFold<arith::ExtUIOp>(typeWith(32), part);
  };
  Value total;
  for (int64_t index : llvm::seq(terms)) {
    Value left = partOf(a, index, !isUnsigned);
    Value term = builder.createOrFold<arith::MulIOp>(left, partOf(b, index, true));
    total = total ? builder.createOrFold<arith::AddIOp>(total, term) : term;
  }
  return total;
}

Value buildDotOfBfloats(ImplicitLocOpBuilder &builder, Value a, Value b) {
  auto vector = mlir::dyn_cast<mlir::VectorType>(a.getType());
  Type real = vector ? vector.clone(builder.getF32Type()) : Type(builder.getF32Type());
  auto number = [&](int64_t value) {
    return mlir::createScalarOrSplatConstant(builder, builder.getLoc(), a.getType(), value);
  };
  auto partOf = [&](Value word, bool isHigh) {
    return builder.createOrFold<arith::BitcastOp>(
        real, isHigh ? builder.createOrFold<arith::AndIOp>(word, number(-0x10000))
                     : builder.createOrFold<arith::ShLIOp>(word, number(16)));
  };
  auto term = [&](bool isHigh) {
    Value left = partOf(a, isHigh);
    return builder.createOrFold<arith::MulFOp>(left, partOf(b, isHigh));
  };
  Value low = term(false);
  return builder.createOrFold<arith::AddFOp>(low, term(true));
}

Value buildScalar(ImplicitLocOpBuilder &builder, Operation *op, mlir::ValueRange operands) {
  Type element = elementTypeOf(op->getOperands().back());
  Arithmetic m(builder, element);
  Value a = operands.front();
  Value b = operands.back();
  auto combine = [&](Combiner combiner) { return buildCombiner(builder, combiner, element, a, b); };
  return llvm::TypeSwitch<Operation *, Value>(op)
      .Case([&](NegOp) { return m.negate(a); })
      .Case([&](AbsOp) {
        return element.isInteger() ? m.select(m.less(a, m.number(0)), m.negate(a), a)
                                   : m.make<math::AbsFOp>(a);
      })
      .Case([&](ReluOp) { return m.select(m.less(a, m.number(0)), m.number(0), a); })
      .Case([&](ExpOp) { return m.make<math::ExpOp>(a); })
      .Case([&](Expm1Op) { return m.make<math::ExpM1Op>(a); })
      .Case([&](LogOp) { return m.make<math::LogOp>(a); })
      .Case([&](Log1pOp) { return m.make<math::Log1pOp>(a); })
      .Case([&](SqrtOp) { return m.make<math::SqrtOp>(a); })
      .Case([&](TanhOp) { return m.make<math::TanhOp>(a); })
      .Case([&](SigmoidOp) {
        Value one = m.number(1);
        return m.make<arith::DivFOp>(one,
                                     m.make<arith::AddFOp>(one, m.make<math::ExpOp>(m.negate(a))));
      })
      .Case([&](ErfOp) { return m.make<math::ErfOp>(a); })
      .Case([&](SinOp) { return m.make<math::SinOp>(a); })
      .Case([&](CosOp) { return m.make<math::CosOp>(a); })
      .Case([&](FloorOp) { return m.make<math::FloorOp>(a); })
      .Case([&](RoundOp) { return m.make<math::RoundEvenOp>(a); })
      .Case([&](AddOp) { return combine(Combiner::Sum); })
      .Case([&](SubOp) { return m.either<arith::SubFOp, arith::SubIOp>(a, b); })
      .Case([&](MulOp) { return combine(Combiner::Product); })
      .Case([&](DivOp) {
        return m.divide<arith::DivFOp, arith::DivSIOp, arith::DivUIOp>(a, b, m.negate(a));
      })
      .Case([&](RemOp) {
        return m.divide<arith::RemFOp, arith::RemSIOp, arith::RemUIOp>(a, b, m.number(0));
      })
      .Case([&](MaxOp) { return combine(Combiner::Max); })
      .Case([&](MinOp) { return combine(Combiner::Min); })
      .Case([&](PowOp) { return m.make<math::PowFOp>(a, b); })
      .Case([&](Atan2Op) { return m.make<math::Atan2Op>(a, b); })
      .Case([&](AndOp) { return m.make<arith::AndIOp>(a, b); })
      .Case([&](OrOp) { return m.make<arith::OrIOp>(a, b); })
      .Case([&](XorOp) { return m.make<arith::XOrIOp>(a, b); })
      .Case([&](ShiftLeftOp) { return m.shift<arith::ShLIOp>(a, b); })
      .Case([&](ShiftRightOp) { return m.shift<arith::ShRUIOp>(a, b); })
      .Case([&](EqualOp) { return m.equal(a, b); })
      .Case([&](LessOp) { return m.less(a, b); })
      .Case([&](LessEqualOp) { return m.lessEqual(a, b); })
      .Case([&](SelectOp) { return m.select(a, operands[1], b); })
      .Case([&](QuantizeOp) {
        return m.quantize(m.make<arith::DivFOp>(a, operands[1]), b, machineOf(op).hasVectors());
      })
      .Case([&](DequantizeOp) { return m.dequantize(a, operands[1], b); })
      .Case([&](DotOp dot) {
        if (elementTypeOf(dot).isF32())
          return buildDotOfBfloats(builder, a, b);
        return buildDot(builder, a, b, static_cast<int64_t>(dot.getTerms()), dot.getIsUnsigned());
      })
      .Case([&](BitcastOp cast) {
        Type target = elementTypeOf(cast);
        Value bits = toStorageType(builder, a, element);
        return toComputeType(builder, m.make<arith::BitcastOp>(storageTypeOf(target), bits),
                             target);
      })
      .Case([&](CastOp cast) {
        Type target = elementTypeOf(cast);
        return cast.getLazy() && element == computeTypeOf(target) ? a : m.cast(a, target);
      });
}

} // namespace benday
