// What TFLite's operators add to the readers' common vocabulary. Any size may be open.
#pragma once

#include "../Translation/Tensor.h"

namespace benday::formats::tflite {

/// `x` with its pending transposition written.
Tensor settled(const Tensor &x);
Tensor withType(Tensor x, DType dtype);
Tensor clip(const Tensor &x, double least, double most);

/// The size of an axis, as an int64 scalar.
Tensor lengthOf(const Tensor &x, std::int64_t axis);
/// 0, 1 and so on, up to the int64 scalar `count`, which is `size` if that is not open.
Tensor countUpTo(const Tensor &count, const Size &size);
/// The index of each place along an axis, to broadcast against `x`.
Tensor placesAlong(const Tensor &x, std::int64_t axis);

/// Replaces the axes from `begin` to `end` with those of `sizes`, of which one may be -1.
Tensor regroup(const Tensor &x, std::int64_t begin, std::int64_t end, const Ints &sizes);
/// The elements at `indices` along an axis, whose axes take its place.
Tensor take(const Tensor &x, std::int64_t axis, const Tensor &indices);
/// From `start` to `stop`, which are int64 scalars.
Tensor sliceBetween(const Tensor &x, std::int64_t axis, const Tensor &start, const Tensor &stop,
                    std::int64_t step = 1);
/// The `count` largest elements along the last axis, and their indices. The first of equals wins.
std::pair<Tensor, Tensor> largest(const Tensor &x, const Tensor &count, const Size &size);
/// `type` is "ArgMax" or "ArgMin". The axis is dropped.
Tensor placeOfExtreme(std::string_view type, const Tensor &x, std::int64_t axis);
/// `where`, for any type. ONNX Runtime has it only for some.
Tensor choose(const Tensor &condition, const Tensor &a, const Tensor &b);
/// Integers of under 32 bits, and bools, as int32.
Tensor atLeast32Bits(const Tensor &x);

/// Takes the states and a step of each sequence. Gives the next states, and then any results.
using ScanStep = std::function<Tensors(const Tensors &, const Tensors &)>;
/// Runs `step` along the first axis of the `sequences`. Gives the last states, and then the results
/// of all steps.
Tensors scan(const Tensors &states, const Tensors &sequences, bool isReversed,
             const ScanStep &step);
std::vector<std::string> namesOf(const Tensors &tensors);
/// Tensors of these `names`, with the types and shapes of `like`.
Tensors namedLike(std::span<const std::string> names, const Tensors &like);

} // namespace benday::formats::tflite
