// The coefficients come close to the least error that their number allows: by Lawson's reweighted
// least squares for exp, expm1, tanh and erf in float32, and else by Chebyshev's interpolation.

#include "Formulas.h"

#include <numbers>

namespace benday::codegen {

using llvm::ArrayRef;
using std::numbers::pi;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
// NOLINTNEXTLINE(modernize-use-std-numbers): their sum is ln 2, to more digits than one has.
constexpr double kLn2High = 0x1.62e42feep-1, kLn2Low = 0x1.a39ef35793c76p-33;

static bool isSingle(Number x) { return x.width() == 32; }
static int64_t fractionBits(Number x) { return isSingle(x) ? 23 : 52; }
static int64_t exponentBias(Number x) { return isSingle(x) ? 127 : 1023; }

/// A sum with this is rounded to an integer, which its lowest bits then hold.
static double shifterOf(Number x) { return std::ldexp(1.5, static_cast<int>(fractionBits(x))); }

static Number widened(Number x) { return x.convert<arith::ExtFOp>(x.builder->getF64Type()); }
static Number narrowed(Number x) { return x.convert<arith::TruncFOp>(x.builder->getF32Type()); }

/// x - n * c, where c is the sum of `parts`. All but the last are so short that n times it is
/// exact.
static Number lessMultiple(Number x, Number n, ArrayRef<double> parts) {
  for (double part : parts)
    x = n * -part + x;
  return x;
}

/// r and 2^(n - 1), where x = n ln 2 + r. Halving the power keeps it finite for the largest n, and
/// makes it 0 for the least.
static std::pair<Number, Number> splitExponent(Number x) {
  constexpr double kShortLn2 = 355.0 / 512;
  double shifter = shifterOf(x) + static_cast<double>(exponentBias(x) - 1);
  Number bounded = isSingle(x) ? atMost(atLeast(x, -87.5), 89) : atMost(atLeast(x, -708.3), 710);
  Number shifted = bounded * std::numbers::log2e + shifter, n = shifted - shifter;
  Number r = isSingle(x) ? lessMultiple(bounded, n, {kShortLn2, std::numbers::ln2 - kShortLn2})
                         : lessMultiple(bounded, n, {kLn2High, kLn2Low});
  return {r, (shifted.bits() << fractionBits(x)).asFloat()};
}

/// For a remainder of `splitExponent`.
static Number expm1NearZero(Number r) {
  if (isSingle(r))
    return r *
           polynomial(r, {1, 0.499999981, 0.166665432, 0.0416672018, 0.00836658059, 0.00138825104});
  return r * r *
             polynomial(r, {0.5000000000000001, 0.16666666666666669, 0.041666666666623824,
                            0.008333333333330039, 0.0013888888917367081, 0.00019841269863171557,
                            2.4801521057868204e-05, 2.7557268276905696e-06, 2.7620201591031547e-07,
                            2.5100472505694996e-08}) +
         r;
}

/// Zero in place of the denormal numbers, and of the least normal ones.
static Number flushedExp(Number x) {
  auto [r, halfPower] = splitExponent(x);
  if (!isSingle(x))
    return (expm1NearZero(r) * 2 + 2) * halfPower;
  return polynomial(r, {2, 1.99999941, 0.999982922, 0.333352802, 0.0837967838, 0.0165804593}) *
         halfPower;
}

Result exp(Number x) {
  Number y = flushedExp(x);
  return isSingle(x) ? y : Result(y, abs(x + 727) < 19);
}

Result expm1(Number x) {
  auto [r, halfPower] = splitExponent(x);
  Number product = expm1NearZero(r) * halfPower;
  return (product + (halfPower - 0.5)) * 2;
}

/// x p(x²) / q(x²), for an odd function that rounds to 1 from `reach` on. Beyond that the quotient
/// stays as it is, so the product passes 1 and is cut to exactly that.
static Number saturating(Number x, float reach, ArrayRef<double> p, ArrayRef<double> q) {
  Number square = atMost(x * x, reach * reach);
  Number above = x * polynomial(square, p);
  return atMost(atLeast(above / polynomial(square, q), -1), 1);
}

Result tanh(Number x) {
  if (isSingle(x))
    return saturating(x, 8.7F, {1, 0.134032145, 3.52193791e-3, 2.10437482e-5, 1.39620632e-8},
                      {1, 0.46736539, 0.0259772224, 3.32875562e-4, 8.02388699e-7});
  Number growth = expm1(atMost(abs(x), 20) * 2).value;
  return withSignOf(growth / (growth + 2), x);
}

Result erf(Number x) {
  return saturating(
      x, 3.9F, {1.12837917, 0.189160509, 0.0526018245, 3.71658066e-3, 2.84564207e-4, 2.07040813e-6},
      {1, 0.500972106, 0.113610154, 0.0148710577, 1.15206125e-3, 3.82843984e-5});
}

/// The sine of x plus so many quarters of a turn. Up to its limit, pi has enough bits for the
/// floats that lie closest to its multiples.
static Result turnedSine(Number x, int64_t quarters) {
  Number shifted = x * (2 / pi) + shifterOf(x), n = shifted - shifterOf(x);
  Number r, sine, cosine;
  if (isSingle(x)) {
    r = lessMultiple(x, n, {0x1.92p0, 0x1.fb4p-12, 0x1.444p-24, 0x1.68cp-39, 0x1.1a6264p-54});
    Number square = r * r;
    sine = polynomial(square, {1, -1.6666664e-1, 8.332739e-3, -1.9585872e-4});
    cosine = polynomial(square, {1, -0.5, 4.166665e-2, -1.3887568e-3, 2.4461098e-5});
  } else {
    r = lessMultiple(x, n,
                     {0x1.921fb544p0, 0x1.0b4611a6p-34, 0x1.3198a2ep-69, 0x1.b839a252049c1p-104});
    Number square = r * r;
    sine = polynomial(square,
                      {1, -0.16666666666666666, 0.00833333333333085, -0.00019841269836612423,
                       2.7557316027045593e-06, -2.505111617109806e-08, 1.5917004559631388e-10});
    cosine = polynomial(square, {1, -0.5, 0.04166666666666664, -0.0013888888888880446,
                                 2.480158729343773e-05, -2.7557315477866577e-07,
                                 2.0875872770533636e-09, -1.1367178586725113e-11});
  }
  Number quadrant = shifted.bits() + quarters;
  Number magnitude = select((quadrant << (x.width() - 1)).hasSignBit(), cosine, sine * r);
  Number y = (magnitude.bits() ^ ((quadrant & 2) << (x.width() - 2))).asFloat();
  return {y, abs(x) > (isSingle(x) ? 0x1p13 : 0x1p20) * 1.5};
}

Result sin(Number x) { return turnedSine(x, 0); }
Result cos(Number x) { return turnedSine(x, 1); }

/// (atan t - t) / t³ of the square of t, which is at most 1.
static Number restOfArctangent(Number square) {
  if (isSingle(square))
    return polynomial(square, {-3.333333e-1, 1.999974e-1, -1.4278568e-1, 1.10337645e-1, -8.65688e-2,
                               6.250169e-2, -3.587154e-2, 1.3507771e-2, -2.3869972e-3});
  return polynomial(square, {-0.3333333333333333,     0.1999999999999753,     -0.14285714285384132,
                             0.11111111093490827,     -0.09090908590891934,   0.07692298971033217,
                             -0.066665646992891,      0.05881506877793633,    -0.05257973334284003,
                             0.04737749579527394,     -0.04260356632600597,   0.03749486812533011,
                             -0.03127718906695966,    0.023696731580002028,   -0.015535152475368989,
                             0.008368931178417298,    -0.0034958859738989695, 0.0010496035084905863,
                             -0.00019996189377762772, 1.8061954618470585e-05});
}

Result atan2(Number y, Number x) {
  Number up = abs(y), across = abs(x), isSteep = up > across;
  Number lesser = select(isSteep, across, up);
  Number quotient = lesser / select(isSteep, up, across);
  // Two zeros or two infinities have no quotient.
  Number t = select(up.equals(across), select(up > 0, x.like(1), up), quotient);
  Number square = t * t, cube = t * square;
  Number angle = cube * restOfArctangent(square) + t;
  angle = select(isSteep, x.like(pi / 2) - angle, angle);
  return withSignOf(select(x.hasSignBit(), x.like(pi) - angle, angle), y);
}

/// x = 2^n (1 + f) with 1 + f between the roots of a half and of 2, and log(1 + f) = 2 atanh s.
Result log(Number x) {
  constexpr auto kRootOfHalf = std::bit_cast<int64_t>(std::numbers::sqrt2 / 2);
  constexpr auto kOne = std::bit_cast<int64_t>(1.0), kWhole = std::bit_cast<int64_t>(0x1p52);
  Number raised = x.bits() + (kOne - kRootOfHalf);
  Number n = ((raised >> 52) | kWhole).asFloat() - (0x1p52 + 1023);
  Number f = ((raised & ((int64_t{1} << 52) - 1)) + kRootOfHalf).asFloat() - 1;
  Number s = f / (f + 2), square = s * s;
  Number rest =
      square * polynomial(square, {0.666666666666667, 0.3999999999989889, 0.28571428626253836,
                                   0.22222211089379493, 0.18182892432537032, 0.15331611722050653,
                                   0.14617807153462828});
  Number y = lessMultiple(s * (rest - f) + f, n, {-kLn2Low, -kLn2High});
  // What is not positive, normal and finite has an exponent out of this range, or a sign bit.
  return {y, ((x.bits() >> 52) - 1).is(arith::CmpIPredicate::uge, 2046)};
}

Result log1p(Number x) {
  Number sum = x + 1;
  Result near = log(sum);
  Number lost = x - (sum - 1);
  return {withSignOf(near.value + lost / sum, x), near.isBeyond};
}

Result pow(Number x, Number y) {
  Number base = widened(x), logarithm = log(base).value;
  logarithm = select(base.equals(0), base.like(-kInfinity), logarithm);
  Number power = narrowed(flushedExp(logarithm * widened(y)));
  Number isNegativeOrInfinite =
      x.bits().is(arith::CmpIPredicate::uge, std::bit_cast<int32_t>(INFINITY));
  return {power, isNegativeOrInfinite | power.is(arith::CmpFPredicate::UNO, power)};
}

/// Below 2^28 a quotient in float64 has the right whole part, and its product is exact.
Result fmod(Number x, Number y) {
  Number dividend = widened(x), divisor = widened(y), quotient = dividend / divisor;
  Number isBeyond = abs(quotient).is(arith::CmpFPredicate::UGE, 0x1p28);
  Number whole = select(isBeyond, quotient.like(0), quotient)
                     .convert<arith::FPToSIOp>(x.builder->getI32Type())
                     .convert<arith::SIToFPOp>(quotient.element());
  Number rest = withSignOf(narrowed(dividend - whole * divisor), x);
  return {rest, isBeyond | abs(y).equals(kInfinity)};
}

} // namespace benday::codegen
