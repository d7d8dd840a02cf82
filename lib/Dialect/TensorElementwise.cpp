// The constants and elementwise ops of Tensor.h.

#include "Create.h"

#include "benday/Dialect/Scalar.h"
#include "benday/Support/Error.h"

namespace benday {

using namespace dialect;

Tensors tensorsOf(Builder &builder, mlir::ValueRange values) {
  return llvm::map_to_vector(values, [&](Value value) { return Tensor(builder, value); });
}

SmallVector<Value> valuesOf(ArrayRef<Tensor> tensors) {
  return llvm::map_to_vector(tensors, [](Tensor tensor) { return tensor.value(); });
}

Tensor dialect::folded(Builder &builder, Operation *op) {
  mlir::DenseElementsAttr value = foldToConstant(op);
  if (!value)
    return {builder, op->getResult(0)};
  if (auto *rewriter = mlir::dyn_cast_or_null<mlir::RewriterBase::Listener>(builder.getListener()))
    rewriter->notifyOperationErased(op);
  op->erase();
  return constant(builder, value);
}

void dialect::requireSameType(Tensor a, Tensor b) {
  if (a.dtype() != b.dtype())
    refuse("the operands mix ", infoOf(a.dtype()).name, " and ", infoOf(b.dtype()).name,
           "; add a Cast to one of them");
}

void dialect::requireFloat(Tensor x) {
  if (!x.isFloat())
    refuse("an operand is ", infoOf(x.dtype()).name, " where a float is needed; add a Cast");
}

static Tensor scalarOf(Builder &builder, mlir::TypedAttr element) {
  auto type = tensorType({}, element.getType());
  return constant(builder, mlir::DenseElementsAttr::get(type, mlir::Attribute(element)));
}

Tensor Operand::tensor() const {
  const Tensor *held = std::get_if<Tensor>(&content);
  return held ? *held : Tensor();
}

Tensor Operand::resolve(Builder &builder, DType dtype) const {
  if (Tensor held = tensor())
    return held;
  if (const Size *size = std::get_if<Size>(&content))
    return size->isFixed() ? Operand(size->fixed()).resolve(builder, dtype)
                           : cast(sizeScalar(builder, *size), dtype);
  mlir::Type type = typeOf(dtype, builder.getContext());
  const double *real = std::get_if<double>(&content);
  if (!type.isInteger())
    return scalarOf(
        builder,
        builder.getFloatAttr(type, real ? *real : static_cast<double>(std::get<int64_t>(content))));
  int64_t integer = real ? static_cast<int64_t>(*real) : std::get<int64_t>(content);
  llvm::APInt bits = llvm::APInt(64, integer).trunc(type.getIntOrFloatBitWidth());
  return scalarOf(builder, builder.getIntegerAttr(type, bits));
}

Tensor constant(Builder &builder, mlir::DenseElementsAttr value) {
  return {builder, builder.create<ConstantOp>(value.getType(), value)};
}

Tensor full(Builder &builder, DType dtype, const Sizes &shape, const Operand &number) {
  return broadcast(number.resolve(builder, dtype), shape);
}

Tensor fullLike(Tensor like, const Operand &number) {
  return full(like.builder(), like.dtype(), like.shape(), number);
}

Tensor identity(Builder &builder, DType dtype, Combiner combiner) {
  return scalarOf(builder, identityOf(combiner, typeOf(dtype, builder.getContext())));
}

Tensor sizeScalar(Builder &builder, const Size &size) {
  if (size.isFixed())
    return full(builder, DType::Int64, {}, size.fixed());
  return {builder, builder.create<ExtentOp>(tensorType({}, builder.getI64Type()),
                                            size == plainExtent()
                                                ? nullptr
                                                : SizesAttr::get(builder.getContext(), size))};
}

Tensor sizesTensor(Builder &builder, const Sizes &sizes) {
  if (sizes.isFixed())
    return constant(builder, builder.getI64TensorAttr(sizes.fixed()));
  return stack(
      llvm::map_to_vector(sizes, [&](const Size &size) { return sizeScalar(builder, size); }), 0);
}

Tensor countAlong(Tensor x, IntsRef axes) {
  Size count = 1;
  for (int64_t axis : axes)
    count *= x.size(axis);
  return cast(sizeScalar(x.builder(), count), x.dtype());
}

Tensor iota(Builder &builder, const Size &size) {
  checkBroadcast({}, size);
  return folded(builder, builder.create<IotaOp>(tensorType(size, builder.getI64Type())));
}

Tensor indexAlong(Tensor x, int64_t axis) {
  Sizes shape = setAxes(Sizes(x.rank(), 1), normalizeAxis(axis, x.rank()), x.size(axis));
  return reshape(iota(x.builder(), x.size(axis)), shape);
}

template <typename Op>
static Tensor unary(Tensor x) {
  return createLike<Op>(x, x.shape(), x.value());
}

template <typename Op>
static Tensor floatUnary(Tensor x) {
  requireFloat(x);
  return unary<Op>(x);
}

Tensor operator-(Tensor x) { return unary<NegOp>(x); }
Tensor operator~(Tensor x) { return x ^ -1; }
Tensor abs(Tensor x) { return unary<AbsOp>(x); }
Tensor relu(Tensor x) { return unary<ReluOp>(x); }
Tensor exp(Tensor x) { return floatUnary<ExpOp>(x); }
Tensor expm1(Tensor x) { return floatUnary<Expm1Op>(x); }
Tensor log(Tensor x) { return floatUnary<LogOp>(x); }
Tensor log1p(Tensor x) { return floatUnary<Log1pOp>(x); }
Tensor sqrt(Tensor x) { return floatUnary<SqrtOp>(x); }
Tensor tanh(Tensor x) { return floatUnary<TanhOp>(x); }
Tensor sigmoid(Tensor x) { return floatUnary<SigmoidOp>(x); }
Tensor erf(Tensor x) { return floatUnary<ErfOp>(x); }
Tensor sin(Tensor x) { return floatUnary<SinOp>(x); }
Tensor cos(Tensor x) { return floatUnary<CosOp>(x); }
Tensor floor(Tensor x) { return floatUnary<FloorOp>(x); }
Tensor round(Tensor x) { return floatUnary<RoundOp>(x); }
Tensor detach(Tensor x) { return unary<DetachOp>(x); }

static Tensor convert(Tensor x, DType dtype, bool isLazy) {
  if (x.dtype() == dtype)
    return x;
  Builder &builder = x.builder();
  auto type = tensorType(x.shape(), typeOf(dtype, builder.getContext()));
  return folded(builder, builder.create<CastOp>(type, x.value(), isLazy));
}

Tensor cast(Tensor x, DType dtype) { return convert(x, dtype, /*isLazy=*/false); }

/// A splat stays one, which takes no memory.
static Tensor convertFloats(Tensor x, DType dtype, bool isLazy) {
  auto splat = mlir::dyn_cast_or_null<mlir::FloatAttr>(splatOf(x.value()));
  if (!splat || x.dtype() == dtype)
    return convert(x, dtype, isLazy);
  return full(x.builder(), dtype, x.shape(), splat.getValueAsDouble());
}

Tensor atLeastFloat32(Tensor x) { return convertFloats(x, widened(x.dtype()), /*isLazy=*/false); }

Tensor castLazily(Tensor x, DType dtype) {
  return widened(dtype) == x.dtype() ? convertFloats(x, dtype, /*isLazy=*/true) : cast(x, dtype);
}

Tensor bitcast(Tensor x, DType dtype) {
  checkBitcast(x.dtype(), dtype);
  if (x.dtype() == dtype)
    return x;
  Builder &builder = x.builder();
  auto type = tensorType(x.shape(), typeOf(dtype, builder.getContext()));
  return folded(builder, builder.create<BitcastOp>(type, x.value()));
}

/// The two operands as tensors of one type, broadcast against each other and against `shape`.
static std::pair<Tensor, Tensor> unify(const Operand &a, const Operand &b,
                                       const Sizes &shape = {}) {
  Tensor like = a.tensor() ? a.tensor() : b.tensor();
  assert(like && "one operand gives the type");
  Tensor x = a.resolve(like.builder(), like.dtype());
  Tensor y = b.resolve(like.builder(), like.dtype());
  requireSameType(x, y);
  Sizes joint = jointShape(jointShape(x.shape(), y.shape()), shape);
  x = broadcast(x, joint);
  return {x, broadcast(y, joint)};
}

template <typename Op>
static Tensor binary(const Operand &a, const Operand &b) {
  auto [x, y] = unify(a, b);
  if (llvm::is_one_of<Op, PowOp, Atan2Op>::value)
    requireFloat(x);
  if (llvm::is_one_of<Op, AndOp, OrOp, XorOp, ShiftLeftOp, ShiftRightOp>::value && x.isFloat())
    refuse("an operand is ", infoOf(x.dtype()).name, " where bits are needed; add a Cast");
  return createLike<Op>(x, x.shape(), x.value(), y.value());
}

template <typename Op>
static Tensor comparison(const Operand &a, const Operand &b) {
  auto [x, y] = unify(a, b);
  Builder &builder = x.builder();
  auto type = tensorType(x.shape(), builder.getI1Type());
  return folded(builder, builder.create<Op>(type, x.value(), y.value()));
}

Tensor operator+(const Operand &a, const Operand &b) { return binary<AddOp>(a, b); }
Tensor operator-(const Operand &a, const Operand &b) { return binary<SubOp>(a, b); }
Tensor operator*(const Operand &a, const Operand &b) { return binary<MulOp>(a, b); }
Tensor operator/(const Operand &a, const Operand &b) { return binary<DivOp>(a, b); }
Tensor operator%(const Operand &a, const Operand &b) { return binary<RemOp>(a, b); }
Tensor operator&(const Operand &a, const Operand &b) { return binary<AndOp>(a, b); }
Tensor operator|(const Operand &a, const Operand &b) { return binary<OrOp>(a, b); }
Tensor operator^(const Operand &a, const Operand &b) { return binary<XorOp>(a, b); }
Tensor operator<<(const Operand &a, const Operand &b) { return binary<ShiftLeftOp>(a, b); }
Tensor operator>>(const Operand &a, const Operand &b) { return binary<ShiftRightOp>(a, b); }
Tensor operator<(const Operand &a, const Operand &b) { return comparison<LessOp>(a, b); }
Tensor operator<=(const Operand &a, const Operand &b) { return comparison<LessEqualOp>(a, b); }
Tensor operator>(const Operand &a, const Operand &b) { return comparison<LessOp>(b, a); }
Tensor operator>=(const Operand &a, const Operand &b) { return comparison<LessEqualOp>(b, a); }
Tensor equal(const Operand &a, const Operand &b) { return comparison<EqualOp>(a, b); }
Tensor max(const Operand &a, const Operand &b) { return binary<MaxOp>(a, b); }
Tensor min(const Operand &a, const Operand &b) { return binary<MinOp>(a, b); }
Tensor pow(const Operand &a, const Operand &b) { return binary<PowOp>(a, b); }
Tensor atan2(const Operand &a, const Operand &b) { return binary<Atan2Op>(a, b); }

Tensor select(Tensor condition, const Operand &onTrue, const Operand &onFalse) {
  if (condition.dtype() != DType::Bool)
    refuse("the condition is ", infoOf(condition.dtype()).name, "; add a Cast to bool");
  auto [x, y] = unify(onTrue, onFalse, condition.shape());
  return createLike<SelectOp>(x, x.shape(), broadcast(condition, x.shape()).value(), x.value(),
                              y.value());
}

Tensor clamp(Tensor x, const Operand &low, const Operand &high) {
  Tensor raised = select(x < low, low, x);
  return select(raised > high, high, raised);
}

Tensor addAll(ArrayRef<Tensor> terms) {
  Sizes shape;
  for (Tensor term : terms) {
    requireSameType(terms.front(), term);
    shape = jointShape(shape, term.shape());
  }
  Tensors spread = llvm::map_to_vector(terms, [&](Tensor term) { return broadcast(term, shape); });
  return createLike<SumOp>(terms.front(), shape, valuesOf(spread));
}

} // namespace benday
