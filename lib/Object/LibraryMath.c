// What compiled code takes from libm, for a system that has none. Each float64 function is within a
// few units in the last place, and each float32 one rounds a float64 result.

#include <stddef.h>
#include <stdint.h>

#define COUNT(array) (sizeof(array) / sizeof(array)[0])

static constexpr double kInfinity = __builtin_inf(), kNan = __builtin_nan("");

static double magnitude(double x) { return __builtin_fabs(x); }
static double withSignOf(double x, double sign) { return __builtin_copysign(x, sign); }
static bool isNan(double x) { return __builtin_isnan(x); }

/// The nearest whole number, for a magnitude below 2^51.
static double nearest(double x) { return x + 0x1.8p52 - 0x1.8p52; }

static uint64_t bitsOf(double x) {
  uint64_t bits;
  __builtin_memcpy(&bits, &x, sizeof x);
  return bits;
}

/// For the exponent of a normal number.
static double twoToThe(int exponent) {
  uint64_t bits = (uint64_t)(exponent + 1023) << 52;
  double x;
  __builtin_memcpy(&x, &bits, sizeof x);
  return x;
}

/// x * 2^exponent. Only the second product can round.
static double scaled(double x, int exponent) {
  return x * twoToThe(exponent / 2) * twoToThe(exponent - exponent / 2);
}

/// The magnitude of a finite number is `digits` * 2^`exponent`.
typedef struct {
  uint64_t digits;
  int exponent;
} Parts;

static Parts partsOf(double x) {
  uint64_t bits = bitsOf(magnitude(x)), leading = 1ULL << 52;
  int biased = (int)(bits >> 52);
  return biased == 0 ? (Parts){bits, -1074} : (Parts){bits % leading + leading, biased - 1075};
}

[[gnu::always_inline]] static double polynomial(double x, const double *factors, size_t count) {
  double total = factors[count - 1];
#pragma unroll
  for (size_t i = count - 1; i > 0; --i)
    total = total * x + factors[i - 1];
  return total;
}

// Numbers of about 106 bits.

/// It stands for the sum of the two, which rounds to `high`.
typedef struct {
  double high, low;
} Wide;

static Wide exactSum(double a, double b) {
  double high = a + b, shareOfB = high - a;
  return (Wide){high, (a - (high - shareOfB)) + (b - shareOfB)};
}

/// Products of these, and of what they leave over, are exact.
static double leading26Bits(double x) {
  double spread = x * (0x1p27 + 1);
  return spread - (spread - x);
}

static Wide exactProduct(double a, double b) {
  double high = a * b, a1 = leading26Bits(a), a2 = a - a1, b1 = leading26Bits(b), b2 = b - b1;
  return (Wide){high, a1 * b1 - high + a1 * b2 + a2 * b1 + a2 * b2};
}

static Wide plus(Wide a, double b) {
  Wide sum = exactSum(a.high, b);
  return exactSum(sum.high, sum.low + a.low);
}

static Wide times(Wide a, Wide b) {
  Wide product = exactProduct(a.high, b.high);
  return exactSum(product.high, product.low + (a.high * b.low + a.low * b.high));
}

// Exponentials and logarithms.

/// The first has 40 bits, so its product with an exponent is exact.
static constexpr double kLn2Head = 0x1.62e42fefa2p-1, kLn2Tail = 0x1.9ef35793c7673p-41;

/// e^x is 2^`exponent` * (1 + `excess`).
typedef struct {
  double excess;
  int exponent;
} Exponential;

static Exponential exponentialOf(Wide x) {
  static const double series[] = {1. / 2,       1. / 6,        1. / 24,        1. / 120,
                                  1. / 720,     1. / 5040,     1. / 40320,     1. / 362880,
                                  1. / 3628800, 1. / 39916800, 1. / 479001600, 1. / 6227020800};
  double k = nearest(x.high * (1 / kLn2Head));
  double r = (x.high - k * kLn2Head) + (x.low - k * kLn2Tail);
  return (Exponential){r + r * r * polynomial(r, series, COUNT(series)), (int)k};
}

static double expOfWide(Wide x) {
  if (!(magnitude(x.high) < 750))
    return x.high < 0 ? 0 : x.high * kInfinity;
  Exponential e = exponentialOf(x);
  return scaled(1 + e.excess, e.exponent);
}

double exp(double x) { return expOfWide((Wide){x, 0}); }

double expm1(double x) {
  if (!(magnitude(x) < 40))
    return exp(x) - 1;
  Exponential e = exponentialOf((Wide){x, 0});
  double power = twoToThe(e.exponent);
  return withSignOf(power * e.excess + (power - 1), x);
}

double tanh(double x) {
  if (magnitude(x) > 20)
    return withSignOf(1, x);
  double e = expm1(2 * magnitude(x));
  return withSignOf(e / (e + 2), x);
}

/// Of a positive, finite x = 2^k * (1 + f), with 1 + f between the roots of 1/2 and 2. Then
/// log(1 + f) = 2s + 2/3 s^3 + 2/5 s^5 + ..., and `rest` has the terms from 2/5 on, over s^3.
typedef struct {
  double k, f, s, rest;
} Logarithm;

static Logarithm logarithmOf(double x) {
  static const double series[] = {2. / 5,  2. / 7,  2. / 9,  2. / 11, 2. / 13, 2. / 15,
                                  2. / 17, 2. / 19, 2. / 21, 2. / 23, 2. / 25};
  int shift = x < 0x1p-1022 ? 64 : 0;
  Parts parts = partsOf(x * twoToThe(shift));
  int point = parts.digits > (uint64_t)0x1.6a09e667f3bcdp52 ? 53 : 52;
  double f = (double)(int64_t)parts.digits * twoToThe(-point) - 1, s = f / (2 + f);
  return (Logarithm){parts.exponent + point - shift, f, s,
                     s * s * polynomial(s * s, series, COUNT(series))};
}

double log(double x) {
  if (!(x > 0 && x < kInfinity))
    return x == 0 ? -kInfinity : x < 0 ? kNan : x;
  Logarithm l = logarithmOf(x);
  // As 2s is f - s * f, the rounding of s touches only a small term.
  return l.k * kLn2Head + (l.f - (l.s * (l.f - l.s * l.s * (2. / 3 + l.rest)) - l.k * kLn2Tail));
}

double log1p(double x) {
  double sum = 1 + x;
  if (sum == 1)
    return x;
  return sum > 0 && sum < kInfinity ? log(sum) + (x - (sum - 1)) / sum : log(sum);
}

/// To 63 bits, since a power magnifies its error up to 750 times.
static Wide wideLog(double x) {
  Logarithm l = logarithmOf(x);
  Wide back = times((Wide){l.s, 0}, exactSum(2, l.f));
  Wide s = {l.s, (l.f - back.high - back.low) / (2 + l.f)};
  Wide factor = plus((Wide){0x1.5555555555555p-1, 0x1.5555555555555p-55}, l.rest);
  Wide series = times(s, plus(times(times(s, s), factor), 2));
  return plus(plus(series, l.k * kLn2Head), l.k * kLn2Tail);
}

static double power(double x, double y, bool isForFloat32) {
  if (x == 1 || y == 0)
    return 1;
  if (isNan(x) || isNan(y))
    return x + y;
  bool mayBeOdd = magnitude(y) < 0x1p53;
  bool isWhole = !mayBeOdd || y == (double)(int64_t)y;
  double sign = mayBeOdd && isWhole && (int64_t)y % 2 != 0 ? x : 1, base = magnitude(x);
  if (base == 0 || base == kInfinity || (base != 1 && magnitude(y) > 0x1p70))
    return withSignOf((base > 1) == (y > 0) ? kInfinity : 0, sign);
  if (x < 0 && !isWhole)
    return kNan;
  if (base == 1)
    return sign;
  return withSignOf(
      isForFloat32 ? exp(y * log(base)) : expOfWide(times(wideLog(base), (Wide){y, 0})), sign);
}

double pow(double x, double y) { return power(x, y, false); }

double erf(double x) {
  constexpr double kTwoOverRootOfPi = 0x1.20dd750429b6dp0;
  double a = magnitude(x);
  if (a > 6)
    return withSignOf(1, x);
  double slope = kTwoOverRootOfPi * exp(-a * a);
  if (a < 1.5) {
    // The terms of this series are all positive, so none cancel.
    double sum = 1;
    for (int odd = 55; odd > 1; odd -= 2)
      sum = 1 + sum * (2 * a * a / odd);
    return x * (slope * sum);
  }
  // The continued fraction for 1 - erf, which converges the faster the larger a is.
  double denominator = a;
  for (int n = a < 3 ? 100 : 20; n > 0; --n)
    denominator = a + n / (2 * denominator);
  return withSignOf(1 - slope / (2 * denominator), x);
}

// Angles.

static constexpr Wide kQuarterTurn = {0x1.921fb54442d18p0, 0x1.1a62633145c07p-54};

/// So many quarter turns, and up to an eighth of a turn more or less.
typedef struct {
  unsigned quarters;
  Wide rest;
} Angle;

/// For any finite x from 1/2 on. It multiplies the digits by those 192 bits of 2 / pi that neither
/// give whole turns nor are too small to matter.
static Angle reduceExactly(double x) {
  // From 64 bits before the point on.
  static const uint64_t twoOverPi[] = {0,
                                       0xa2f9836e4e441529,
                                       0xfc2757d1f534ddc0,
                                       0xdb6295993c439041,
                                       0xfe5163abdebbc561,
                                       0xb7246e3a424dd2e0,
                                       0x06492eea09d1921c,
                                       0xfe1deb1cb129a73e,
                                       0xe88235f52ebb4484,
                                       0xe99c7026b45f7e41,
                                       0x3991d639835339f4,
                                       0x9c845f8bbdf9283b,
                                       0x1ff897ffde05980f,
                                       0xef2f118b5a0a6d1f,
                                       0x6d367ecf27cb09b7,
                                       0x4f463f669e5fea2d,
                                       0x7527bac7ebe5f17b,
                                       0x3d0739f78a5292ea,
                                       0x6bfb5fb11f8d5d08,
                                       0x56033046fc7b6bab,
                                       0xf0cfbc209af4361d};
  Parts parts = partsOf(x);
  // In words of 32 bits, the least first. The point comes after the top two bits.
  uint32_t product[8] = {};
  for (int i = 0; i < 6; ++i) {
    int first = parts.exponent + 62 + 32 * (5 - i), word = first / 64, bit = first % 64;
    uint64_t factor = (twoOverPi[word] << bit | twoOverPi[word + 1] >> 1 >> (63 - bit)) >> 32;
    uint64_t low = product[i] + factor * (uint32_t)parts.digits;
    uint64_t high = product[i + 1] + factor * (parts.digits >> 32) + (low >> 32);
    product[i] = (uint32_t)low;
    product[i + 1] = (uint32_t)high;
    product[i + 2] = (uint32_t)(high >> 32);
  }
  Wide fraction = {(int32_t)(product[5] << 2) * 0x1p-32, 0};
  for (int i = 4; i > 0; --i)
    fraction = plus(fraction, product[i] * twoToThe(32 * i - 190));
  return (Angle){(product[5] + (1U << 29)) >> 30, times(fraction, kQuarterTurn)};
}

/// For a finite x that is not negative.
static Angle reduce(double x) {
  if (x > 0x1p20)
    return reduceExactly(x);
  // The first two parts of a quarter turn have 33 bits each, so their products are exact.
  double k = nearest(x * (1 / kQuarterTurn.high));
  Wide rest = exactSum(x - k * 0x1.921fb544p0, -k * 0x1.0b4611a6p-34);
  if (k > 0 && magnitude(rest.high) < 0x1p-20)
    return reduceExactly(x);
  return (Angle){(unsigned)k, exactSum(rest.high, rest.low - k * 0x1.3198a2e037073p-69)};
}

/// The sine of the magnitude of x and so many quarter turns.
static double sineAfter(double x, unsigned quarters) {
  static const double sine[] = {
      -1. / 6,        1. / 120,        -1. / 5040,          1. / 362880,
      -1. / 39916800, 1. / 6227020800, -1. / 1307674368000, 1. / 355687428096000};
  static const double cosine[] = {
      1. / 24,        -1. / 720,         1. / 40320,         -1. / 3628800,
      1. / 479001600, -1. / 87178291200, 1. / 20922789888000};
  if (!(magnitude(x) < kInfinity))
    return kNan;
  Angle angle = reduce(magnitude(x));
  quarters += angle.quarters;
  double r = angle.rest.high, low = angle.rest.low, z = r * r;
  double y = quarters % 2 ? 1 - (z / 2 - (z * z * polynomial(z, cosine, COUNT(cosine)) - r * low))
                          : r + (r * z * polynomial(z, sine, COUNT(sine)) + low * (1 - z / 2));
  return quarters & 2 ? -y : y;
}

double sin(double x) { return sineAfter(x, 0) * withSignOf(1, x); }
double cos(double x) { return sineAfter(x, 1); }

double atan2(double y, double x) {
  static const double ofQuarters[] = {0, 0x1.f5b75f92c80ddp-3, 0x1.dac670561bb4fp-2,
                                      0x1.4978fa3269ee1p-1, 0x1.921fb54442d18p-1};
  static const double series[] = {-1. / 3, 1. / 5,   -1. / 7, 1. / 9,  -1. / 11,
                                  1. / 13, -1. / 15, 1. / 17, -1. / 19};
  if (isNan(x) || isNan(y))
    return x + y;
  double across = magnitude(x), up = magnitude(y);
  double slope = up == 0 ? 0 : up == across ? 1 : up < across ? up / across : across / up;
  // The angle of the nearest quarter, and the small one from there to the slope.
  double quarter = nearest(4 * slope) / 4, t = (slope - quarter) / (1 + slope * quarter);
  double angle =
      ofQuarters[(int)(4 * quarter)] + (t + t * t * t * polynomial(t * t, series, COUNT(series)));
  if (up > across)
    angle = kQuarterTurn.high - (angle - kQuarterTurn.low);
  if (__builtin_signbit(x))
    angle = 2 * kQuarterTurn.high - (angle - 2 * kQuarterTurn.low);
  return withSignOf(angle, y);
}

// The rest.

double fmod(double x, double y) {
  if (!(magnitude(x) < kInfinity && magnitude(y) > 0))
    return kNan;
  if (magnitude(x) < magnitude(y))
    return x;
  Parts dividend = partsOf(x), divisor = partsOf(y);
  uint64_t rest = dividend.digits % divisor.digits;
  // 53 digits leave room for 11 more.
  for (int left = dividend.exponent - divisor.exponent; left > 0; left -= 11)
    rest = (rest << (left < 11 ? left : 11)) % divisor.digits;
  return withSignOf(scaled((double)rest, divisor.exponent), x);
}

double fmin(double a, double b) { return isNan(a) || b < a ? b : a; }
double fmax(double a, double b) { return isNan(a) || b > a ? b : a; }

float sinf(float x) { return (float)sin(x); }
float cosf(float x) { return (float)cos(x); }
float powf(float x, float y) { return (float)power(x, y, true); }
float atan2f(float y, float x) { return (float)atan2(y, x); }
float fmodf(float x, float y) { return (float)fmod(x, y); }
float fminf(float a, float b) { return (float)fmin(a, b); }
float fmaxf(float a, float b) { return (float)fmax(a, b); }
