// Operators whose results follow from attributes and shapes.

#include "Operators.h"
#include "benday/Dialect/Folding.h"

namespace benday::importing {

static Tensor constantFromAttribute(Node &n) {
  if (n.has("value_int"))
    return full(n.builder(), DType::Int64, {}, n.attr<int64_t>("value_int"));
  if (n.has("value_float"))
    return full(n.builder(), DType::Float32, {}, n.attr<double>("value_float"));
  if (n.has("value_ints"))
    return n.makeVector(n.attr<Ints>("value_ints"));
  if (n.has("value_floats"))
    return n.makeVector(n.attr<SmallVector<double>>("value_floats"), DType::Float32);
  if (!n.has("value"))
    refuse("only dense numeric constants are supported; export the model with those");
  return n.attr<Tensor>("value");
}

static Tensor shapeBetween(Node &n) {
  Sizes shape = n.input(0).shape();
  int64_t rank = std::ssize(shape);
  auto place = [&](int64_t axis) {
    return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  int64_t end = place(n.attrOr("end", rank));
  return sizesTensor(n.builder(), permute(shape, axisRange(place(n.attr("start", 0)), end)));
}

/// The length of a Range, as ops.
static Tensor countSteps(Node &n) {
  auto scalar = [&](int64_t index) {
    return cast(reshape(n.input(index), {}), n.input(0).isFloat() ? DType::Float64 : DType::Int64);
  };
  Tensor distance = scalar(1) - scalar(0), delta = scalar(2);
  check(~equal(delta, 0), "the range does not end; check its limit and delta");
  Tensor steps =
      delta.isFloat() ? -floor(-distance / delta) : (distance + (delta - sign(delta))) / delta;
  return max(cast(steps, DType::Int64), 0);
}

static Size rangeLength(Node &n) {
  if (!llvm::all_of(n.inputs(), [&](Tensor x) { return n.isConstant(x); }))
    if (Tensor count = countSteps(n); traceSizes(count.value()) || n.mayBecomeSymbol(count))
      return n.sizeFromData(count);
  if (n.input(0).isFloat()) {
    double length = std::ceil((n.constantFloat(1) - n.constantFloat(0)) / n.constantFloat(2));
    if (!(length < INT32_MAX))
      refuse("the range does not end; check its limit and delta");
    return static_cast<int64_t>(std::max(length, 0.0));
  }
  int64_t start = n.constantInt(0);
  int64_t delta = n.constantInt(2);
  int64_t distance = 0;
  if (delta == 0 || llvm::SubOverflow(n.constantInt(1), start, distance) || distance == INT64_MIN)
    refuse("the range does not end; check its limit and delta");
  return std::max<int64_t>(llvm::divideCeilSigned(distance, delta), 0);
}

void addConstantOperators(OperatorTable &ops) {
  ops.add("Constant", 1, constantFromAttribute);
  ops.add("ConstantOfShape", 9, [](Node &n) {
    Tensor value = n.attrOr("value", full(n.builder(), DType::Float32, {}, 0));
    return broadcast(reshape(value, {}), n.counts(0));
  });
  ops.add("Shape", 1, shapeBetween);
  ops.add("Size", 1, [](Node &n) { return sizeScalar(n.builder(), product(n.input(0).shape())); });
  ops.add("Range", 11, [](Node &n) {
    n.ignore("stash_type");
    Tensor start = atLeastFloat32(reshape(n.input(0), {}));
    Tensor steps = cast(iota(n.builder(), rangeLength(n)), start.dtype());
    return cast(start + steps * atLeastFloat32(reshape(n.input(2), {})), n.input(0).dtype());
  });
  ops.add("EyeLike", 9, [](Node &n) {
    Tensor x = n.input(0);
    requireRank(x, 2, 2);
    DType dtype = n.has("dtype") ? dtypeFromOnnx(n.attr<int64_t>("dtype")) : x.dtype();
    return cast(equal(indexAlong(x, 0) + n.attr("k", 0), indexAlong(x, 1)), dtype);
  });
  ops.markWithoutGradient("EyeLike");
  ops.addGraphcore("Init", [](Node &n) {
    return full(n.builder(), dtypeFromOnnx(n.attr<int64_t>("data_type")), n.attr<Ints>("shape"), 0);
  });
}

} // namespace benday::importing
