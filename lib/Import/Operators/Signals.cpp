// Fourier transforms, and the mel scale.

#include "Operators.h"

#include <numbers>

namespace benday::importing {

namespace {

struct Complex {
  Tensor re, im;

  Complex map(llvm::function_ref<Tensor(Tensor)> change) const { return {change(re), change(im)}; }
  Complex conjugate() const { return {re, -im}; }
  Complex operator*(const Complex &z) const {
    return {re * z.re - im * z.im, re * z.im + im * z.re};
  }
};

} // namespace

/// exp(-2 pi i powers / order), for integer powers.
static Complex rootsOfUnity(Tensor powers, int64_t order) {
  Tensor angle =
      cast(powers % order, DType::Float64) * (-2 * std::numbers::pi / static_cast<double>(order));
  return {cos(angle), sin(angle)};
}

/// [rows, columns], with the product of the two indices as the power.
static Complex tableOfRoots(Builder &builder, int64_t rows, int64_t columns, int64_t order) {
  return rootsOfUnity(unsqueeze(iota(builder, rows), 1) * iota(builder, columns), order);
}

/// Cuts the last axis short, or fills it up with zeros.
static Complex resized(const Complex &x, int64_t size) {
  Size growth = size - x.re.size(-1);
  return x.map([&](Tensor part) { return padLastAxes(part, 0, 0, growth); });
}

static Complex fourier(const Complex &x);

static Complex inverseFourier(const Complex &x) {
  return fourier(x.conjugate()).conjugate().map([](Tensor part) {
    return part / countAlong(part, -1);
  });
}

/// Bluestein's way: a transform of any length is a convolution with a chirp.
static Complex fourierByChirp(const Complex &x) {
  int64_t size = x.re.size(-1).fixed();
  auto longer = static_cast<int64_t>(llvm::PowerOf2Ceil(2 * size - 1));
  Tensor place = iota(x.re.builder(), longer);
  Tensor distance = min(place, longer - place);
  Complex chirp = rootsOfUnity(distance * distance, 2 * size);
  Complex head = resized(chirp, size);
  Complex spectrum = fourier(resized(x * head, longer)) * fourier(chirp.conjugate());
  return resized(inverseFourier(spectrum), size) * head;
}

/// The transform along the last axis. A length that has factors is split as by Cooley and Tukey,
/// down to pieces that are matrix products.
static Complex fourier(const Complex &x) {
  constexpr int64_t kLongestWhole = 32, kLongestPrime = 256;
  int64_t size = x.re.size(-1).fixed();
  auto rows = static_cast<int64_t>(std::sqrt(size));
  while (size % rows != 0)
    --rows;
  if (rows == 1 && size > kLongestPrime)
    return fourierByChirp(x);
  if (rows == 1 || size <= kLongestWhole) {
    Complex w = tableOfRoots(x.re.builder(), size, size, size);
    return {matMul(x.re, w.re) - matMul(x.im, w.im), matMul(x.re, w.im) + matMul(x.im, w.re)};
  }
  Sizes grid = join({x.re.shape().drop_back(), {rows, size / rows}});
  Complex y = fourier(x.map([&](Tensor part) { return transposeMatrices(reshape(part, grid)); }));
  y = y * tableOfRoots(x.re.builder(), size / rows, rows, size);
  return fourier(y.map(transposeMatrices)).map([&](Tensor part) {
    return reshape(transposeMatrices(part), x.re.shape());
  });
}

/// From ONNX's layout, in which a last axis holds the real part and perhaps the imaginary one.
static Complex complexOf(Tensor x) {
  requireRank(x, 2);
  int64_t parts = x.size(-1).fixed("the axis of real and imaginary parts");
  if (!x.isFloat() || (parts != 1 && parts != 2))
    refuse("the signal should be floats, with a last axis of 1 or 2 parts");
  Tensor wide = widenedForAccuracy(x), re = pick(wide, -1, 0);
  return {re, parts == 2 ? pick(wide, -1, 1) : fullLike(re, 0)};
}

static int64_t positiveLength(int64_t length, llvm::StringRef what) {
  if (length < 1 || length > INT32_MAX)
    refuse(what.str(), " is ", length, " but should be positive, and fit 31 bits");
  return length;
}

/// The whole spectrum of a real signal of `length`, from its first half.
static Complex mirrored(const Complex &half, int64_t length) {
  Complex x = resized(half, length / 2 + 1);
  Complex rest = x.conjugate().map(
      [&](Tensor part) { return reverse(narrow(part, -1, length > 2, (length - 1) / 2), -1); });
  return {concat({x.re, rest.re}, -1), concat({x.im, rest.im}, -1)};
}

static Tensor dft(Node &n) {
  Tensor input = n.input(0);
  Complex x = complexOf(input);
  int64_t axis = n.opset() < 20 ? n.attr("axis", 1) : n.hasInput(2) ? n.constantInt(2) : -2;
  axis = normalizeAxis(axis, input.rank());
  if (axis == input.rank() - 1)
    refuse("the last axis holds the parts of a number, so it cannot be transformed");
  bool isInverse = n.attr("inverse", 0), isOneSided = n.attr("onesided", 0);
  Size size = input.size(axis);
  bool givesReals = isInverse && isOneSided;
  int64_t length = positiveLength(
      n.hasInput(1) ? n.constantInt(1)
                    : (givesReals ? 2 * (size - 1) : size).fixed("a Fourier transform"),
      "dft_length");

  x = x.map([&](Tensor part) { return moveAxis(part, axis, -1); });
  x = givesReals ? mirrored(x, length) : resized(x, length);
  x = isInverse ? inverseFourier(x) : resized(fourier(x), isOneSided ? length / 2 + 1 : length);
  x = x.map([&](Tensor part) { return moveAxis(cast(part, input.dtype()), -1, axis); });
  return givesReals ? unsqueeze(x.re, -1) : stack({x.re, x.im}, -1);
}

/// How many rows to cut a real frame into for `halfSpectrum`, if that suits its length.
static std::optional<int64_t> rowsOfRealFrame(int64_t length) {
  constexpr int64_t kLeastColumns = 8, kMostRows = 128;
  auto columns = static_cast<int64_t>(std::sqrt(static_cast<double>(length)));
  while (length % columns != 0)
    --columns;
  // A row costs less than a column, so long as the columns still fill a vector.
  if (columns * columns == length && columns % (4 * kLeastColumns) == 0)
    columns /= 2;
  if (columns < kLeastColumns || length / columns > kMostRows)
    return std::nullopt;
  return length / columns;
}

/// The bins up to the middle of real `frames`, in their own precision and with a last axis of
/// parts. It is two products. The first transforms the columns, of which half the bins tell the
/// rest. The second has a matrix for each of those, and gives bins beyond the middle as their
/// mirrors.
static Tensor halfSpectrum(Node &n, Tensor frames, int64_t rows) {
  constexpr int64_t kLeastFoldedRows = 32;
  int64_t length = frames.size(-1).fixed(), columns = length / rows, needed = rows / 2 + 1;
  // Even bins see the sum of the two halves of a column, and odd ones their difference.
  int64_t folds = rows % 2 == 0 && rows >= kLeastFoldedRows ? 2 : 1;
  int64_t perFold = llvm::divideCeilSigned(needed, folds), kept = folds * perFold;
  Sizes outer = frames.shape().drop_back();
  Tensor grid = reshape(frames, join({outer, {folds, rows / folds, columns}}));
  if (folds == 2)
    grid =
        stack({pick(grid, -3, 0) + pick(grid, -3, 1), pick(grid, -3, 0) - pick(grid, -3, 1)}, -3);
  Tensor place = iota(n.builder(), kept), row = place % perFold * folds + place / perFold;
  Complex first = rootsOfUnity(unsqueeze(row, 1) * iota(n.builder(), rows / folds), rows);
  Tensor down = reshape(stack({first.re, first.im}, 1), {folds, 2 * perFold, rows / folds});
  Tensor y = matMul(cast(down, frames.dtype()), grid);
  y = moveAxis(reshape(y, join({outer, {kept, 2 * columns}})), -2, -3);

  Tensor bin = alongAxis(row, 0, 3) + rows * iota(n.builder(), columns);
  Complex second = rootsOfUnity(unsqueeze(iota(n.builder(), columns), 1) * bin, length);
  auto inParts = [&](Tensor re, Tensor im) {
    return stack({re, select(2 * bin > length, -im, im)}, -1);
  };
  Tensor across = stack({inParts(second.re, second.im), inParts(-second.im, second.re)}, 1);
  across = cast(reshape(across, {kept, 2 * columns, 2 * columns}), frames.dtype());
  y = reshape(moveAxis(matMul(y, across), -3, -2), join({outer, {kept * columns, 2}}));

  Tensor wanted = iota(n.builder(), length / 2 + 1);
  Tensor computed = select(wanted % rows < needed, wanted, length - wanted);
  row = computed % rows;
  return take(y, (row % folds * perFold + row / folds) * columns + computed / rows, -2);
}

static Tensor stft(Node &n) {
  requireRank(n.input(0), 2, 3);
  // PyTorch leaves out the axis of parts.
  Tensor signal = n.input(0).rank() == 2 ? unsqueeze(n.input(0), 2) : n.input(0);
  Complex x = complexOf(signal);
  int64_t step = positiveLength(n.constantInt(1), "frame_step");
  int64_t length = positiveLength(n.hasInput(3)   ? n.constantInt(3)
                                  : n.hasInput(2) ? n.input(2).size(0).fixed("a window")
                                                  : x.re.size(1).fixed("a frame"),
                                  "frame_length");
  if (!x.re.size(1).isFixed())
    requireAtLeast(n.builder(), x.re.size(1), length, "to fill a frame");
  if (n.hasInput(2))
    requireShape(n.input(2), length, "the window");
  auto framesOf = [&](Tensor samples) {
    Tensor frames = window(samples, length, step, 1);
    if (!n.hasInput(2))
      return frames;
    bool isWide = samples.dtype() == DType::Float64;
    return frames * (isWide ? widenedForAccuracy(n.input(2)) : cast(n.input(2), samples.dtype()));
  };
  bool isOneSided = n.attr("onesided", 1);
  if (std::optional rows = rowsOfRealFrame(length); rows && isOneSided && signal.size(2) == 1)
    return halfSpectrum(n, framesOf(squeeze(signal, 2)), *rows);
  x = resized(fourier(x.map(framesOf)), isOneSided ? length / 2 + 1 : length);
  return cast(stack({x.re, x.im}, -1), n.input(0).dtype());
}

/// Triangles whose corners lie on whole bins of the spectrum, evenly spaced in mels.
static Tensor melWeightMatrix(Node &n) {
  int64_t bands = positiveLength(n.constantInt(0), "num_mel_bins");
  int64_t length = positiveLength(n.constantInt(1), "dft_length");
  auto real = [&](int64_t index) { return cast(reshape(n.input(index), {}), DType::Float64); };
  // The factor of the mel scale cancels.
  Tensor low = log1p(real(3) / 700), high = log1p(real(4) / 700);
  Tensor mels =
      low + cast(iota(n.builder(), bands + 2), DType::Float64) * (high - low) / (bands + 2);
  Tensor corners = floor((length + 1) * 700 * expm1(mels) / real(2));
  Tensor left = narrow(corners, 0, 0, bands), peak = narrow(corners, 0, 1, bands),
         right = narrow(corners, 0, 2, bands);
  Tensor bin = unsqueeze(cast(iota(n.builder(), length / 2 + 1), DType::Float64), 1);
  Tensor slope =
      select(bin < peak, (bin - left) / max(peak - left, 1), (right - bin) / max(right - peak, 1));
  return cast(select(equal(bin, peak), 1, relu(slope)),
              dtypeFromOnnx(n.attr("output_datatype", 1)));
}

void addSignalOperators(OperatorTable &ops) {
  ops.add("DFT", 17, dft);
  ops.add("STFT", 17, stft);
  ops.add("MelWeightMatrix", 17, melWeightMatrix);
  ops.markWithoutGradient("MelWeightMatrix");
}

} // namespace benday::importing
