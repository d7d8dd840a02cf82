#include "benday/Dialect/Folding.h"

#include "Elements.h"
#include "benday/Dialect/Scalar.h"
#include "benday/Dialect/Shapes.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

namespace benday {

using namespace dialect;
using mlir::DenseElementsAttr;
using mlir::TypedAttr;

bool dialect::isSmall(Value value) {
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
  } else if (auto slice = mlir::dyn_cast<SliceOp>(op); slice && slice.getStarts().isFixed()) {
    for (auto [i, start, step] : llvm::zip(index, slice.getStarts().fixed(), slice.getSteps()))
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

Element dialect::originOf(Element element) {
  while (std::optional<Element> earlier = stepBack(element))
    element = *earlier;
  return element;
}

TypedAttr dialect::constantAt(Element element) {
  Element origin = originOf(element);
  if (origin.tensor.getDefiningOp<IotaOp>())
    return mlir::IntegerAttr::get(elementTypeOf(origin.tensor), origin.position);
  auto constant = origin.tensor.getDefiningOp<ConstantOp>();
  if (!constant)
    return {};
  return mlir::cast<TypedAttr>(constant.getValue().getValues<mlir::Attribute>()[origin.position]);
}

// It builds the scalar code, which arith's folders collapse.
TypedAttr dialect::computeElement(Operation *op, int64_t position,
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
