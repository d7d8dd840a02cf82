// Builds dialect ops from formulas. Importers, patterns and gradient rules are written in this.
//
// Operands broadcast as in NumPy, axes may count from the end, and small constants fold at once.
// Operands that do not fit are refused with a `benday::Error`. Where only a call can tell, it is
// checked there.
#pragma once

#include "benday/Dialect/Shapes.h"

#include "mlir/IR/ImplicitLocOpBuilder.h"

#include <variant>

namespace benday {

using Builder = mlir::ImplicitLocOpBuilder;

/// A value, with the builder that ops on it are created by. A default one stands for "absent".
class Tensor {
public:
  Tensor() = default;
  Tensor(Builder &builder, Value value) : owner(&builder), ssa(value) {}

  explicit operator bool() const { return static_cast<bool>(ssa); }
  Value value() const { return ssa; }
  Builder &builder() const { return *owner; }

  Sizes shape() const { return shapeOf(ssa); }
  int64_t rank() const { return rankOf(ssa); }
  Size size(int64_t axis) const { return shape()[normalizeAxis(axis, rank())]; }
  DType dtype() const { return dtypeOf(elementTypeOf(ssa)); }
  bool isFloat() const { return mlir::isa<mlir::FloatType>(elementTypeOf(ssa)); }

private:
  Builder *owner = nullptr;
  Value ssa;
};

using Tensors = SmallVector<Tensor>;

Tensors tensorsOf(Builder &builder, mlir::ValueRange values);
SmallVector<Value> valuesOf(ArrayRef<Tensor> tensors);

/// A tensor, or a number that takes the type of the tensor beside it.
class Operand {
public:
  Operand(Tensor tensor) : content(tensor) {}
  template <std::integral T>
  Operand(T number) : content(static_cast<int64_t>(number)) {}
  Operand(double number) : content(number) {}
  Operand(const Size &size) : content(size) {}

  Tensor tensor() const;
  Tensor resolve(Builder &builder, DType dtype) const;

private:
  std::variant<Tensor, int64_t, double, Size> content;
};

// Sizes.

/// Whether `size >= least` in every call that gets as far as the builder's place.
bool isAtLeast(Builder &builder, const Size &size, const Size &least);
/// Makes the call fail unless it is. `purpose` ends the message, as in "for a window of [3]".
void requireAtLeast(Builder &builder, const Size &size, const Size &least,
                    const std::string &purpose);
/// If it `isHard`, code for fixed sizes would fail too.
void requireAtMost(Builder &builder, const Size &size, const Size &most, const std::string &purpose,
                   bool isHard = false);
/// Whether `size >= least` for the usual sizes. A call in which that is otherwise fails.
bool assumeAtLeast(Builder &builder, const Size &size, const Size &least,
                   const std::string &purpose);
/// Makes the call fail unless the two are equal, and gives the simpler.
Size agree(Builder &builder, const Size &a, const Size &b);
/// `x` under other formulas for its sizes, which must come to the same. Sizes that can never
/// agree stay, for the caller to refuse.
Tensor conform(Tensor x, const Sizes &shape);
/// As `smaller` and `larger`, but simpler where what has been required decides.
Size smaller(Builder &builder, const Size &a, const Size &b);
Size larger(Builder &builder, const Size &a, const Size &b);
/// Gives `symbol` the value of the integer scalar `count`. See `benday.size`.
Size defineSize(Tensor count, const Symbol &symbol);

// Sources.

Tensor constant(Builder &builder, mlir::DenseElementsAttr value);
Tensor full(Builder &builder, DType dtype, const Sizes &shape, const Operand &number);
Tensor fullLike(Tensor like, const Operand &number);
/// A scalar from which `combiner` starts: for `Max`, the lowest value of the type.
Tensor identity(Builder &builder, DType dtype, Combiner combiner);
/// An int64 scalar, and a vector of them.
Tensor sizeScalar(Builder &builder, const Size &size);
Tensor sizesTensor(Builder &builder, const Sizes &sizes);
/// The number of elements along `axes`, as a scalar of the type of `x`.
Tensor countAlong(Tensor x, IntsRef axes);
/// The int64 vector 0, 1, ..., size - 1.
Tensor iota(Builder &builder, const Size &size);
/// The index along `axis`, shaped to broadcast against `x`.
Tensor indexAlong(Tensor x, int64_t axis);

// Elementwise.

Tensor operator-(Tensor x);
Tensor operator~(Tensor x);
Tensor abs(Tensor x);
Tensor relu(Tensor x);
Tensor exp(Tensor x);
Tensor expm1(Tensor x);
Tensor log(Tensor x);
Tensor log1p(Tensor x);
Tensor sqrt(Tensor x);
Tensor tanh(Tensor x);
Tensor sigmoid(Tensor x);
Tensor erf(Tensor x);
Tensor sin(Tensor x);
Tensor cos(Tensor x);
Tensor floor(Tensor x);
Tensor round(Tensor x);
Tensor cast(Tensor x, DType dtype);
/// A narrower float as float32, and anything else as it is.
Tensor atLeastFloat32(Tensor x);
/// The way back, which rounds only what goes to memory. See `benday.cast`.
Tensor castLazily(Tensor x, DType dtype);
Tensor bitcast(Tensor x, DType dtype);
Tensor detach(Tensor x);

Tensor operator+(const Operand &a, const Operand &b);
Tensor operator-(const Operand &a, const Operand &b);
Tensor operator*(const Operand &a, const Operand &b);
Tensor operator/(const Operand &a, const Operand &b);
Tensor operator%(const Operand &a, const Operand &b);
Tensor operator&(const Operand &a, const Operand &b);
Tensor operator|(const Operand &a, const Operand &b);
Tensor operator^(const Operand &a, const Operand &b);
Tensor operator<<(const Operand &a, const Operand &b);
Tensor operator>>(const Operand &a, const Operand &b);
Tensor operator<(const Operand &a, const Operand &b);
Tensor operator<=(const Operand &a, const Operand &b);
Tensor operator>(const Operand &a, const Operand &b);
Tensor operator>=(const Operand &a, const Operand &b);
Tensor equal(const Operand &a, const Operand &b);
Tensor max(const Operand &a, const Operand &b);
Tensor min(const Operand &a, const Operand &b);
Tensor pow(const Operand &a, const Operand &b);
Tensor atan2(const Operand &a, const Operand &b);
Tensor select(Tensor condition, const Operand &onTrue, const Operand &onFalse);
/// Keeps NaN, and passes the whole gradient at a bound.
Tensor clamp(Tensor x, const Operand &low, const Operand &high);
Tensor addAll(ArrayRef<Tensor> terms);

// Quantised numbers. `x` and `scale` are float32 where they are not integers.

/// The result has the type of `zero`.
Tensor quantize(Tensor x, const Operand &scale, Tensor zero);
Tensor dequantize(Tensor x, const Operand &scale, Tensor zero);
/// Joins each `count` elements of the last axis. See `benday.words` and `benday.dot`.
Tensor words(Tensor x, int64_t count);
Tensor dot(Tensor a, Tensor b, int64_t terms, bool isUnsigned);
Tensor dotOfBfloats(Tensor a, Tensor b);

// Movement.

Tensor reshape(Tensor x, const Sizes &shape);
Tensor transpose(Tensor x, IntsRef perm);
Tensor moveAxis(Tensor x, int64_t from, int64_t to);
/// Inserts axes of size 1, which are `axes` of the result.
Tensor unsqueeze(Tensor x, IntsRef axes);
Tensor squeeze(Tensor x, IntsRef axes);
/// The vector `values`, shaped to broadcast along `axis` of a tensor of rank `rank`.
Tensor alongAxis(Tensor values, int64_t axis, int64_t rank);
Tensor broadcast(Tensor x, const Sizes &shape);
Tensor slice(Tensor x, const Sizes &starts, IntsRef steps, const Sizes &sizes);
/// `size` elements along one axis. A `start` that is a negative number counts from the end.
Tensor narrow(Tensor x, int64_t axis, const Size &start, const Size &size, int64_t step = 1);
/// The element at `index` along `axis`, without that axis.
Tensor pick(Tensor x, int64_t axis, int64_t index);
/// Cuts `x` into equal parts.
Tensors chunk(Tensor x, int64_t axis, int64_t parts);
Tensor reverse(Tensor x, IntsRef axes);
Tensor subsample(Tensor x, IntsRef strides);
Tensor window(Tensor x, IntsRef sizes, IntsRef strides, IntsRef dilations);
/// Negative `low` and `high` crop. An empty `between` means none.
Tensor pad(Tensor x, const Operand &value, const Sizes &low, const Sizes &high,
           IntsRef between = {});
/// Only the cropping of `pad`: counts that are not negative do nothing.
Tensor crop(Tensor x, const Sizes &low, const Sizes &high);
Tensor concat(ArrayRef<Tensor> parts, int64_t axis);
/// Joins `parts` along a new axis.
Tensor stack(ArrayRef<Tensor> parts, int64_t axis);
/// See `benday.gather`. Indices from a model go through `checkedIndices` first.
Tensor gather(Tensor data, Tensor indices, int64_t axis);
Tensor scatter(Combiner combiner, Tensor data, Tensor indices, Tensor updates, int64_t axis);

// Layers.

Tensor reduce(Combiner combiner, Tensor x, IntsRef axes);
Tensor sum(Tensor x, IntsRef axes);
/// With vectors preferably along `lanes`.
Tensor sum(Tensor x, IntsRef axes, int64_t lanes);
Tensor mean(Tensor x, IntsRef axes);
/// The sum of `a * b` along `axes`, with vectors preferably along `lanes`. The product never
/// reaches memory, so this says any contraction at the speed of a matrix product.
Tensor contract(Tensor a, Tensor b, IntsRef axes, int64_t lanes);
/// NumPy's, vectors included.
Tensor matMul(Tensor a, Tensor b);
Tensor conv(Tensor x, Tensor weights, const ConvGeometry &geometry);
Tensor pool(Combiner combiner, Tensor x, IntsRef sizes, IntsRef strides, IntsRef dilations);
Tensor softmax(Tensor x, IntsRef axes);
Tensor logSoftmax(Tensor x, IntsRef axes);
Tensor normalize(Tensor x, IntsRef axes, double epsilon);

// Control.

/// Makes the call fail with `message` unless all of `condition` holds.
void check(Tensor condition, const std::string &message);
/// As int64 with negative indices wrapped, after a check that they lie in [-size, size).
Tensor checkedIndices(Tensor indices, const Size &size);

/// Gives the next states, then this step's outputs.
using ScanBody = llvm::function_ref<Tensors(ArrayRef<Tensor> states, ArrayRef<Tensor> steps)>;
/// What makes a scan ragged, if `lengths` is there.
struct Raggedness {
  Tensor lengths;
  Tensor starts;
  /// How many of the last states have no part for each row.
  size_t sharedStates = 0;
};
/// See `benday.scan`. Gives the last states, then the outputs.
Tensors scan(ArrayRef<Tensor> states, ArrayRef<Tensor> sequences, bool reverse, ScanBody body,
             const Raggedness &ragged = {});
/// Makes a new symbol from data, which is at most `most`.
using SymbolMaker = llvm::function_ref<Symbol(const Size &most)>;
/// With `makeSymbol` the branches may give results of different sizes.
Tensors ifElse(Tensor condition, llvm::function_ref<Tensors()> thenBody,
               llvm::function_ref<Tensors()> elseBody, SymbolMaker makeSymbol = {});

/// As `node "fc1" (Gemm, opset 17)`, or empty if `location` names no node.
std::string describeNode(mlir::Location location);
/// The same as `fc1`.
std::string nodeNameOf(mlir::Location location);

} // namespace benday
