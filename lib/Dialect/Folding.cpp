#include "benday/Dialect/Folding.h"

#include "benday/Dialect/Scalar.h"
#include "benday/Dialect/Shapes.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

namespace benday {

using mlir::DenseElementsAttr;
using mlir::TypedAttr;

namespace {

/// One element of a tensor, by its row-major position.
struct Element {
  Value tensor;
  int64_t position = 0;
};

} // namespace

static bool isSmall(Value value) {
  auto type = mlir::cast<mlir::ShapedType>(value.getType());
  return type.hasStaticShape() && type.getNumElements() <= kMaxFoldedElements;
}

static IntsRef smallShapeOf(Value value) {
  return mlir::cast<mlir::ShapedType>(value.getType()).getShape();
}

/// The element of an operand that `element` is a copy of, if its op only moves data.
static std::optional<Element> stepBack(Element element) {
  Operation *op = element.tensor.getDefiningOp();
  if (!op || op->getNumOperands() == 0 || !llvm::all_of(op->getOperands(), isSmall))
    return std::nullopt;
  Value source = op->getOperand(0);
  if (mlir::isa<ReshapeOp>(op))
    return Element{source, element.position};

  Ints index =
      mlir::delinearize(element.position, mlir::computeStrides(smallShapeOf(element.tensor)));
  if (auto transpose = mlir::dyn_cast<TransposeOp>(op)) {
    index = permute(index, mlir::invertPermutationVector(transpose.getPerm()));
  } else if (auto slice = mlir::dyn_cast<SliceOp>(op)) {
    for (auto [i, start, step] : llvm::zip(index, slice.getStarts(), slice.getSteps()))
      i = start + i * step;
  } else if (mlir::isa<BroadcastOp>(op)) {
    index.erase(index.begin(), index.end() - std::ssize(smallShapeOf(source)));
    for (auto [i, size] : llvm::zip(index, smallShapeOf(source)))
      i %= size;
  } else if (auto concat = mlir::dyn_cast<ConcatOp>(op)) {
    int64_t &i = index[concat.getAxis()];
    for (size_t next = 1; i >= smallShapeOf(source)[concat.getAxis()];
         source = op->getOperand(next++))
      i -= smallShapeOf(source)[concat.getAxis()];
  } else {
    return std::nullopt;
  }
  return Element{source, mlir::linearize(index, mlir::computeStrides(smallShapeOf(source)))};
}

static Element originOf(Element element) {
  while (std::optional<Element> earlier = stepBack(element))
    element = *earlier;
  return element;
}

static TypedAttr constantAt(Element element) {
  Element origin = originOf(element);
  if (origin.tensor.getDefiningOp<IotaOp>())
    return mlir::IntegerAttr::get(elementTypeOf(origin.tensor), origin.position);
  auto constant = origin.tensor.getDefiningOp<ConstantOp>();
  if (!constant)
    return {};
  return mlir::cast<TypedAttr>(constant.getValue().getValues<mlir::Attribute>()[origin.position]);
}

/// Computes one element of `op` by building its scalar code, which arith's folders collapse.
static TypedAttr computeElement(Operation *op, int64_t position,
                                llvm::function_ref<TypedAttr(Element)> valueAt) {
  mlir::Block scratch;
  mlir::ImplicitLocOpBuilder builder(op->getLoc(), op->getContext());
  builder.setInsertionPointToEnd(&scratch);
  SmallVector<Value> operands;
  for (Value operand : op->getOperands()) {
    TypedAttr element = valueAt({operand, position});
    if (!element)
      return {};
    operands.push_back(buildScalarConstant(builder, element));
  }
  Value scalar = buildScalar(builder, op, operands);
  mlir::Type type = elementTypeOf(op->getResult(0));
  if (mlir::FloatAttr real; mlir::matchPattern(scalar, mlir::m_Constant(&real)))
    return real.getType() == type ? real : mlir::FloatAttr::get(type, real.getValueAsDouble());
  if (mlir::IntegerAttr integer; mlir::matchPattern(scalar, mlir::m_Constant(&integer)))
    return mlir::IntegerAttr::get(type, integer.getValue());
  return {};
}

DenseElementsAttr foldToConstant(Operation *op) {
  if (op->getNumResults() != 1 || !isSmall(op->getResult(0)) || mlir::isa<ConstantOp>(op))
    return {};
  Value result = op->getResult(0);
  auto type = mlir::cast<mlir::ShapedType>(result.getType());
  // An empty result has no element to disagree, yet a state or a watched tensor must stay.
  if (type.getNumElements() == 0)
    return {};
  SmallVector<mlir::Attribute> elements;
  for (int64_t position : llvm::seq(type.getNumElements())) {
    elements.push_back(isElementwise(op) ? computeElement(op, position, constantAt)
                                         : constantAt({result, position}));
    if (!elements.back())
      return {};
  }
  return DenseElementsAttr::get(type, elements);
}

namespace {

/// An element of a shape: a constant, a formula, or neither if it is unknown.
struct TracedSize {
  TypedAttr constant;
  std::optional<Size> formula = std::nullopt;

  bool is(int64_t value) const {
    auto integer = mlir::dyn_cast_or_null<mlir::IntegerAttr>(constant);
    return integer && integer.getValue().getSExtValue() == value;
  }
};

} // namespace

/// A shape with a formula in it never folds as a whole, so this follows one element of it, through
/// at most `depth` elementwise ops.
static TracedSize traceSize(Element element, int depth) {
  Element origin = originOf(element);
  Operation *op = origin.tensor.getDefiningOp();
  if (auto number = mlir::dyn_cast_or_null<ExtentOp>(op))
    return {.formula = number.getSize()};
  if (!op || !isElementwise(op) || depth == 0)
    return {constantAt(origin)};
  llvm::SmallDenseMap<Value, TracedSize> operands;
  for (Value operand : op->getOperands())
    operands[operand] = traceSize({operand, origin.position}, depth - 1);
  TracedSize first = operands[op->getOperand(0)];
  TracedSize last = operands[op->getOperands().back()];
  mlir::Type type = elementTypeOf(origin.tensor);

  if (mlir::isa<SelectOp>(op) && first.constant)
    return first.is(0) ? last : operands[op->getOperand(1)];
  if (mlir::isa<CastOp>(op) && first.formula && (type.isInteger(32) || type.isInteger(64)))
    return first;
  if (mlir::isa<MulOp>(op) && (first.is(1) || last.is(1)))
    return first.is(1) ? last : first;
  // PyTorch looks for -1 in the shape before each Expand.
  if (mlir::isa<EqualOp>(op) && first.formula && last.is(-1))
    return {mlir::IntegerAttr::get(type, 0)};
  return {computeElement(op, origin.position,
                         [&](Element operand) { return operands[operand.tensor].constant; })};
}

std::optional<Sizes> traceSizes(Value value) {
  if (!isSmall(value) || !elementTypeOf(value).isInteger())
    return std::nullopt;
  Sizes sizes;
  for (int64_t position : llvm::seq(elementCount(smallShapeOf(value)))) {
    TracedSize traced = traceSize({value, position}, /*depth=*/8);
    if (traced.formula) {
      sizes.push_back(*traced.formula);
      continue;
    }
    auto integer = mlir::cast_or_null<mlir::IntegerAttr>(traced.constant);
    if (!integer)
      return std::nullopt;
    bool isUnsigned = integer.getType().isUnsignedInteger() || integer.getType().isInteger(1);
    int64_t size = isUnsigned ? static_cast<int64_t>(integer.getValue().getZExtValue())
                              : integer.getValue().getSExtValue();
    // Models write the lowest int64 for "before the beginning"; one more can be negated.
    sizes.emplace_back(std::max(size, -INT64_MAX));
  }
  return sizes;
}

DenseElementsAttr attributeOf(const Array &array, mlir::MLIRContext *context) {
  auto type = mlir::RankedTensorType::get(array.shape, typeOf(array.dtype, context));
  ArrayRef bytes(reinterpret_cast<const char *>(array.bytes.data()), array.bytes.size());
  if (array.dtype == DType::Bool)
    return DenseElementsAttr::get(
        type, ArrayRef<bool>(llvm::map_to_vector(bytes, [](char byte) { return byte != 0; })));
  return DenseElementsAttr::getFromRawBuffer(type, bytes);
}

Array arrayOf(DenseElementsAttr attribute) {
  DType dtype = dtypeOf(attribute.getElementType());
  mlir::Type bits = mlir::IntegerType::get(attribute.getContext(),
                                           attribute.getElementType().getIntOrFloatBitWidth());
  int width = infoOf(dtype).bytes;
  std::vector<uint8_t> bytes(attribute.size() * width);
  uint8_t *next = bytes.data();
  for (const llvm::APInt &element : attribute.bitcast(bits).getValues<llvm::APInt>()) {
    llvm::StoreIntToMemory(element, next, width);
    next += width;
  }
  return Array::copyOf(dtype, attribute.getType().getShape().vec(), bytes.data());
}

} // namespace benday
