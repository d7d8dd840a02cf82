#include "Axes.h"

#include "../GraphWriter.h"
#include "benday/Support/Error.h"

namespace benday::formats::tflite {

Tensor settled(const Tensor &x) { return {x.graph, x.name(), x.dtype, x.shape}; }

Tensor withType(Tensor x, DType dtype) {
  x.dtype = dtype;
  return x;
}

Tensor clip(const Tensor &x, double least, double most) { return map("Clip", {x, least, most}); }

Tensor lengthOf(const Tensor &x, std::int64_t axis) {
  axis = x.axis(axis);
  if (x.size(axis).isOpen())
    return squeeze(sizesOf(x, axis, axis + 1), {0});
  std::int64_t size = x.size(axis).fixed();
  return constant(*x.graph, Array::copyOf(DType::Int64, {}, &size));
}

Tensor countUpTo(const Tensor &count, const Size &size) {
  GraphWriter &graph = *count.graph;
  return node("Range", {scalar(graph, 0, DType::Int64), count, scalar(graph, 1, DType::Int64)},
              {size});
}

Tensor placesAlong(const Tensor &x, std::int64_t axis) {
  return alongAxes(countUpTo(lengthOf(x, axis), x.size(axis)), {x.axis(axis)}, x.rank());
}

Tensor regroup(const Tensor &x, std::int64_t begin, std::int64_t end, const Ints &sizes) {
  requireRank(x, end, x.rank());
  Sizes old = x.shape.slice(begin, end - begin), middle = sizes, rest = x.shape.drop_front(end);
  if (auto open = std::ranges::find(middle, -1); open != middle.end())
    *open =
        countOf(old).isOpen() ? kOpen : exactQuotient(countOf(old), -countOf(middle)).value_or(0);
  if (countOf(old).isFixed() && countOf(old) != countOf(middle))
    refuse("the sizes ", toString(old), " cannot be reshaped to ", toString(sizes),
           "; check the shapes of the inputs");
  if (old == middle)
    return x;

  // To ONNX, a size of 0 is the one that the axis has.
  Ints target(begin, 0);
  target.insert(target.end(), sizes.begin(), sizes.end());
  for (const Size &size : rest.isFixed() ? rest : Sizes())
    target.push_back(size.fixed());
  Tensor source = settled(x), all = constantInts(*x.graph, target);
  if (!rest.isFixed())
    all = concat({all, sizesOf(source, end, x.rank())}, 0);
  Sizes shape = x.shape.take_front(begin);
  shape.insert(shape.end(), middle.begin(), middle.end());
  shape.insert(shape.end(), rest.begin(), rest.end());
  return node("Reshape", {source, all}, shape);
}

Tensor take(const Tensor &x, std::int64_t axis, const Tensor &indices) {
  Sizes shape = x.shape;
  shape.insert(shape.erase(shape.begin() + x.axis(axis)), indices.shape.begin(),
               indices.shape.end());
  return node("Gather", {x, indices}, shape, {{"axis", x.axis(axis)}});
}

Tensor sliceBetween(const Tensor &x, std::int64_t axis, const Tensor &start, const Tensor &stop,
                    std::int64_t step) {
  Sizes shape = x.shape;
  shape[x.axis(axis)] = kOpen;
  return node("Slice",
              {x, unsqueeze(start, {0}), unsqueeze(stop, {0}), constantInts(*x.graph, {axis}),
               constantInts(*x.graph, {step})},
              shape);
}

Tensor atLeast32Bits(const Tensor &x) {
  return !isFloat(x.dtype) && infoOf(x.dtype).bits < 32 ? cast(x, DType::Int32) : x;
}

std::pair<Tensor, Tensor> largest(const Tensor &x, const Tensor &count, const Size &size) {
  Sizes shape = x.shape;
  shape[x.axis(-1)] = size;
  Tensors results = nodes("TopK", {atLeast32Bits(x), unsqueeze(count, {0})}, {shape, shape});
  return {cast(results[0], x.dtype), withType(results[1], DType::Int64)};
}

Tensor placeOfExtreme(std::string_view type, const Tensor &x, std::int64_t axis) {
  Sizes shape = x.shape;
  shape.erase(shape.begin() + x.axis(axis));
  Attributes attributes{{"axis", x.axis(axis)}, {"keepdims", std::int64_t{0}}};
  return withType(node(type, {atLeast32Bits(x)}, shape, attributes), DType::Int64);
}

Tensor choose(const Tensor &condition, const Tensor &a, const Tensor &b) {
  return cast(where(condition, atLeast32Bits(a), atLeast32Bits(b)), a.dtype);
}

std::vector<std::string> namesOf(const Tensors &tensors) {
  std::vector<std::string> names;
  for (const Tensor &x : tensors)
    names.push_back(x.name());
  return names;
}

Tensors namedLike(std::span<const std::string> names, const Tensors &like) {
  Tensors tensors;
  for (const Tensor &x : like)
    tensors.push_back({x.graph, names[tensors.size()], x.dtype, x.shape});
  return tensors;
}

Tensors scan(const Tensors &states, const Tensors &sequences, bool isReversed,
             const ScanStep &step) {
  Size length = sequences.front().size(0);
  Tensors steps, results;
  auto stepResults = [&] { return std::span(results).subspan(states.size()); };
  // A stream's single step needs no loop.
  if (length == 1) {
    for (const Tensor &x : sequences)
      steps.push_back(squeeze(x, {0}));
    results = step(states, steps);
    for (Tensor &y : stepResults())
      y = unsqueeze(y, {0});
    return results;
  }
  for (const Tensor &x : sequences)
    steps.push_back({x.graph, "", x.dtype, x.shape.drop_front()});
  std::vector<std::string> names = sequences.front().graph->scan(
      namesOf(states), namesOf(sequences), isReversed, [&](const auto &arguments) {
        results = step(namedLike(arguments, states),
                       namedLike(std::span(arguments).subspan(states.size()), steps));
        return namesOf(results);
      });
  results = namedLike(names, results);
  for (Tensor &y : stepResults())
    y.shape.insert(y.shape.begin(), length);
  return results;
}

} // namespace benday::formats::tflite
