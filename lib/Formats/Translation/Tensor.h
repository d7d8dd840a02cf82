// The vocabulary in which every reader translates its layers into ONNX nodes. It follows shapes,
// and keeps ONNX's headers out of the layers' files.
#pragma once

#include "benday/Formats/Operators.h"

#include <nlohmann/json_fwd.hpp>

#include <algorithm>

namespace benday::formats {
class GraphWriter;
using Attributes = std::vector<std::pair<std::string, AttributeValue>>;
using Ints = std::vector<std::int64_t>;

/// A tensor as its file sees it. ONNX wants channels and time in front, so a transposition is only
/// noted here, and written when a node needs it. A chain of convolutions then has none inside.
struct Tensor {
  GraphWriter *graph = nullptr;
  /// The ONNX tensor that holds the data.
  std::string stored;
  DType dtype = DType::Float32;
  /// With `kOpen` for sizes that the file does not tell.
  Sizes shape;
  /// For each axis, the axis of `stored`. Empty if they are the same.
  Ints order;
  /// Copies share it, as they would be one object in Keras, where a layer can remove its mask.
  std::shared_ptr<Tensor> attachedMask;
  /// Of a number or list in a file's JSON: its text. It has no type of its own, and follows its
  /// partners.
  const nlohmann::json *literal = nullptr;

  explicit operator bool() const { return graph; }
  std::int64_t rank() const { return std::ssize(shape); }
  /// Counts a negative axis from the end, and refuses one that is out of range.
  std::int64_t axis(std::int64_t index) const;
  /// The same for several, in rising order.
  Ints axes(Ints indices) const;
  Size size(std::int64_t index) const { return shape[axis(index)]; }
  /// The ONNX tensor with the axes in the file's order; "" for an absent tensor.
  std::string name() const;
  Tensor withMask(const Tensor &steps) const;
  /// Which steps count. Absent if they all do.
  Tensor mask() const { return attachedMask ? *attachedMask : Tensor(); }
};

using Tensors = std::vector<Tensor>;

/// A tensor, or a number that takes the type of the tensors beside it.
struct Operand {
  Operand(Tensor tensor) : tensor(std::move(tensor)) {}
  Operand(double number) : number(number) {}
  Tensor tensor;
  double number = 0;
};

Ints axisRange(std::int64_t begin, std::int64_t end);
bool isFloat(DType dtype);
void requireRank(const Tensor &x, std::int64_t least, std::int64_t most);

Tensor constant(GraphWriter &graph, const Array &array);
Tensor constantInts(GraphWriter &graph, const Ints &values);
Tensor scalar(GraphWriter &graph, double value, DType dtype = DType::Float32);
/// NumPy's broadcasting. An open size is taken to fit.
Sizes jointShape(Sizes a, Sizes b);
/// The count of elements.
Size countOf(const Sizes &shape);

/// Any node. Its results have the type of its first input.
Tensors nodes(std::string_view type, const Tensors &inputs, const std::vector<Sizes> &shapes,
              const Attributes &attributes = {});
Tensor node(std::string_view type, const Tensors &inputs, Sizes shape,
            const Attributes &attributes = {});

/// An elementwise node, with NumPy's broadcasting. Its result has the type of its last tensor,
/// except that a comparison gives bools.
Tensor map(std::string_view type, const std::vector<Operand> &operands,
           const Attributes &attributes = {});
inline Tensor compare(std::string_view type, const Operand &a, const Operand &b) {
  return map(type, {a, b});
}
Tensor cast(const Tensor &x, DType dtype);
inline Tensor operator+(const Operand &a, const Operand &b) { return map("Add", {a, b}); }
inline Tensor operator-(const Operand &a, const Operand &b) { return map("Sub", {a, b}); }
inline Tensor operator*(const Operand &a, const Operand &b) { return map("Mul", {a, b}); }
inline Tensor operator/(const Operand &a, const Operand &b) { return map("Div", {a, b}); }
inline Tensor where(const Tensor &condition, const Operand &a, const Operand &b) {
  return map("Where", {condition, a, b});
}
inline Tensor notEqual(const Operand &a, const Operand &b) {
  return map("Not", {compare("Equal", a, b)});
}

/// `type` is "ReduceSum" or the like. Of bools, the maximum is "any" and the minimum "all".
Tensor reduce(std::string_view type, const Tensor &x, const Ints &axes, bool keepsAxes);
/// `b` is a matrix.
Tensor matMul(const Tensor &a, const Tensor &b);
/// Each string has a letter for each axis.
Tensor einsum(const Tensor &a, const std::string &aAxes, const Tensor &b, const std::string &bAxes,
              const std::string &resultAxes);

Tensor transpose(const Tensor &x, const Ints &permutation);
Tensor moveAxis(const Tensor &x, std::int64_t from, std::int64_t to);
/// Keeps the first `kept` axes, and gives the others the `sizes`, of which one may be -1.
Tensor reshape(const Tensor &x, std::int64_t kept, Sizes sizes);
Tensor unsqueeze(const Tensor &x, const Ints &axes);
Tensor squeeze(const Tensor &x, const Ints &axes);
/// Shapes `x`, which has the sizes of those `axes` of a tensor of `rank`, to broadcast against it.
Tensor alongAxes(const Tensor &x, const Ints &axes, std::int64_t rank);
/// The sizes of the axes from `begin` to `end` at run time.
Tensor sizesOf(const Tensor &x, std::int64_t begin, std::int64_t end);
/// `value`, in the shape of `x`.
Tensor fullLike(const Tensor &x, double value, DType dtype);
Tensor concat(const Tensors &parts, std::int64_t axis);
/// As Python's x[start:stop:step] on one axis.
Tensor slice(const Tensor &x, std::int64_t axis, std::optional<std::int64_t> start,
             std::optional<std::int64_t> stop, std::int64_t step = 1);
inline Tensor flip(const Tensor &x, std::int64_t axis) { return slice(x, axis, {}, {}, -1); }
/// One position of an axis, which is dropped.
Tensor pick(const Tensor &x, std::int64_t axis, std::int64_t index);
/// `margins` has the counts before and after each of the `axes`.
Tensor pad(const Tensor &x, const Ints &axes, const Ints &margins, double value = 0,
           const std::string &mode = "constant");

} // namespace benday::formats
