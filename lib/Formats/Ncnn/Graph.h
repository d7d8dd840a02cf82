// What ncnn's layers add to the readers' common vocabulary.
#pragma once

#include "../Translation/Tensor.h"

#include <array>
#include <map>

namespace benday::formats::ncnn {

using Blob = Tensor;
using Blobs = Tensors;

/// ncnn's letters for the axes of a blob, such as "chw".
std::string_view axisLetters(std::int64_t rank);
/// The size of the axis that ncnn calls 'w', 'h', 'd' or 'c', or 1 if there is none.
Size namedSize(const Blob &x, char letter);
/// Refuses a size for which the compiler would have to list too many indices.
std::int64_t listable(const Size &size);
void requireShape(const Blob &x, const Sizes &shape, std::string_view what);

inline Blob scale(const Blob &x, float factor) { return factor == 1 ? x : x * factor; }
/// `sizes` as a vector. Each that is left to run time must follow from an axis of a lender, by a
/// factor and an offset.
Blob sizeVector(const Sizes &sizes, const Blobs &lenders);
/// One size may be -1. `x` lends its sizes, as do the `others`.
Blob reshape(const Blob &x, Sizes shape, Blobs others = {});
/// Makes each call check that the axis has so many elements.
Blob withAtLeast(const Blob &x, std::int64_t axis, std::int64_t count);
/// Adds or drops leading axes of size 1.
Blob withRank(const Blob &x, std::int64_t rank);
/// Adds axes of size 1, so that each of its own keeps its letter.
Blob withLetters(const Blob &x, std::int64_t rank);
/// ncnn counts one channel in a vector or a matrix.
inline Blob withChannels(const Blob &x) { return x.rank() < 3 ? withRank(x, 3) : x; }
/// Shapes a vector so that it runs along the first axis of `x`.
Blob perChannel(const Blob &values, const Blob &x);
/// Refuses elements that the axis does not have.
Blob narrow(const Blob &x, std::int64_t axis, const Size &start, const Size &size,
            Blobs lenders = {});
Blob take(const Blob &x, std::int64_t axis, const Ints &indices);
/// The axes of `indices` take the place of `axis`.
Blob gather(const Blob &x, std::int64_t axis, const Blob &indices);
/// The integers from 0 that lie below `end`.
Blob countUpTo(const Size &end, const Blobs &lenders, std::int64_t step = 1);
/// Joins blobs of one shape along a new axis, which counts from the start.
Blob stack(Blobs parts, std::int64_t axis);
/// `low` and `high` are for the last axes.
Blob padLastAxes(const Blob &x, const Ints &low, const Ints &high, float value,
                 const std::string &mode = "constant");

/// The constants of one layer.
class Graph {
public:
  Graph(GraphWriter &writer, const std::map<std::string, Blob> &weights)
      : writer(writer), weights(weights) {}

  /// The layer's record of that role, or a blob that is left out.
  Blob weight(const std::string &role) const;
  Blob ints(const Ints &values) { return constantInts(writer, values); }
  Blob floats(const std::vector<float> &values) { return floats(values, {std::ssize(values)}); }
  Blob floats(const std::vector<float> &values, const Shape &shape) {
    return constant(writer, Array::copyOf(DType::Float32, shape, values.data()));
  }
  Blob integer(std::int64_t value) {
    return constant(writer, Array::copyOf(DType::Int64, {}, &value));
  }
  Blob number(float value) { return scalar(writer, value); }

private:
  GraphWriter &writer;
  const std::map<std::string, Blob> &weights;
};

} // namespace benday::formats::ncnn
