// The vocabulary in which layers are translated. It follows shapes, since ncnn's meaning hangs on
// them, and keeps ONNX's headers out of the layers' files.
#pragma once

#include "benday/Formats/Operators.h"

#include <algorithm>
#include <array>
#include <map>

namespace benday::formats {
class GraphWriter;
using Attributes = std::vector<std::pair<std::string, AttributeValue>>;
} // namespace benday::formats

namespace benday::formats::ncnn {

using Ints = std::vector<std::int64_t>;

/// A tensor of the ONNX graph. Its shape may hold `kExtent`.
struct Blob {
  std::string name;
  Shape shape;

  /// False for an operand that is left out.
  explicit operator bool() const { return !name.empty(); }
  std::int64_t rank() const { return std::ssize(shape); }
  /// Counts a negative axis from the end, and refuses one that is out of range.
  std::int64_t axis(std::int64_t index) const;
  std::int64_t size(std::int64_t index) const { return shape[axis(index)]; }
  /// The size of the axis that ncnn calls 'w', 'h', 'd' or 'c', or 1 if there is none.
  std::int64_t namedSize(char letter) const;
};

using Blobs = std::vector<Blob>;

/// ncnn's letters for the axes of a blob, such as "chw".
std::string_view axisLetters(std::int64_t rank);
/// Refuses the run-time extent.
std::int64_t fixed(std::int64_t size);
/// Refuses a size for which the compiler would have to list too many indices.
std::int64_t listable(std::int64_t size);
/// The count of elements, which is `kExtent` if the other axes are 1.
std::int64_t countOf(const Shape &shape);
/// NumPy's broadcasting.
Shape jointShape(Shape a, Shape b);
void requireShape(const Blob &x, const Shape &shape, std::string_view what);

/// Writes the nodes of one layer.
class Graph {
public:
  using Operands = std::vector<std::variant<Blob, float>>;

  Graph(GraphWriter &writer, const std::map<std::string, Blob> &weights)
      : writer(writer), weights(weights) {}

  /// The layer's record of that role, or a blob that is left out.
  Blob weight(const std::string &role) const;
  Blob ints(const Ints &values);
  Blob floats(const std::vector<float> &values);

  Blob node(std::string_view type, const Operands &operands, Shape shape,
            const Attributes &attributes = {});
  Blobs nodes(std::string_view type, const Operands &operands, const std::vector<Shape> &shapes,
              const Attributes &attributes = {});
  /// An elementwise operator.
  Blob apply(std::string_view type, const Operands &operands, const Attributes &attributes = {});
  Blob scale(const Blob &x, float factor) { return factor == 1 ? x : apply("Mul", {x, factor}); }

  Blob reshape(const Blob &x, const Shape &shape);
  /// Adds or drops leading axes of size 1.
  Blob withRank(const Blob &x, std::int64_t rank);
  /// Shapes a vector so that it runs along the first axis of `x`.
  Blob perChannel(const Blob &values, const Blob &x);
  Blob transpose(const Blob &x, const Ints &order);
  Blob swapLastAxes(const Blob &x);
  Blob slice(const Blob &x, std::int64_t axis, std::int64_t start, std::int64_t size);
  Blob take(const Blob &x, std::int64_t axis, const Ints &indices);
  Blob concat(const Blobs &parts, std::int64_t axis);
  /// `low` and `high` are for the last axes.
  Blob pad(const Blob &x, Ints low, Ints high, float value, const std::string &mode = "constant");
  /// Without any axis left, the result is [1].
  Blob reduce(std::string_view type, const Blob &x, const Ints &axes, bool keepsAxes = false);

private:
  GraphWriter &writer;
  const std::map<std::string, Blob> &weights;
};

} // namespace benday::formats::ncnn
