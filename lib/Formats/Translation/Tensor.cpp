#include "Tensor.h"

#include "../GraphWriter.h"
#include "benday/Support/Error.h"

#include <numeric>

namespace benday::formats {

Ints axisRange(std::int64_t begin, std::int64_t end) {
  Ints axes(std::max<std::int64_t>(end - begin, 0));
  std::iota(axes.begin(), axes.end(), begin);
  return axes;
}

bool isFloat(DType dtype) { return infoOf(dtype).kind == 'f'; }

void requireRank(const Tensor &x, std::int64_t least, std::int64_t most) {
  if (x.rank() < least || x.rank() > most)
    refuse("its input has the shape ", toString(x.shape), ", but should have ",
           least == most      ? ""
           : x.rank() < least ? "at least "
                              : "at most ",
           x.rank() < least ? least : most, " axes; check the shapes of the inputs");
}

std::int64_t Tensor::axis(std::int64_t index) const {
  if (index < -rank() || index >= rank())
    refuse("a tensor of the shape ", toString(shape), " has no axis ", index,
           "; check the shapes of the inputs");
  return index < 0 ? index + rank() : index;
}

Ints Tensor::axes(Ints indices) const {
  for (std::int64_t &index : indices)
    index = axis(index);
  std::ranges::sort(indices);
  if (std::ranges::adjacent_find(indices) != indices.end())
    refuse("an axis is listed twice; check the shapes of the inputs");
  return indices;
}

std::string Tensor::name() const {
  return order.empty() ? stored : graph->node("Transpose", {stored}, {{"perm", order}});
}

Tensor Tensor::withMask(const Tensor &steps) const {
  Tensor result = *this;
  if (steps.stored != mask().stored)
    result.attachedMask = std::make_shared<Tensor>(steps);
  return result;
}

Tensor constant(GraphWriter &graph, const Array &array) {
  return {&graph, graph.constant(array), array.dtype, array.shape};
}

Tensor constantInts(GraphWriter &graph, const Ints &values) {
  return {&graph, graph.ints(values), DType::Int64, {std::ssize(values)}};
}

Tensor scalar(GraphWriter &graph, double value, DType dtype) {
  if (dtype == DType::Float32)
    return {&graph, graph.scalar(static_cast<float>(value))};
  return cast(constant(graph, Array::copyOf(DType::Float64, {}, &value)), dtype);
}

Tensors nodes(std::string_view type, const Tensors &inputs, const std::vector<Sizes> &shapes,
              const Attributes &attributes) {
  std::vector<std::string> names;
  for (const Tensor &input : inputs)
    names.push_back(input.name());
  while (names.back().empty())
    names.pop_back();
  GraphWriter *graph = inputs.front().graph;
  Tensors results;
  for (const std::string &name :
       graph->nodeWithOutputs(static_cast<int>(shapes.size()), type, names, attributes))
    results.push_back({graph, name, inputs.front().dtype, shapes[results.size()]});
  return results;
}

Tensor node(std::string_view type, const Tensors &inputs, Sizes shape,
            const Attributes &attributes) {
  return nodes(type, inputs, {std::move(shape)}, attributes).front();
}

/// The size of an axis that is `size` in `a` and `other` in `b`.
static Size agreed(const Size &size, const Size &other, const Sizes &a, const Sizes &b) {
  if (size.isFixed() && other.isFixed() && size != other)
    refuse("the shapes ", toString(a), " and ", toString(b),
           " do not match; check the shapes of the inputs");
  // Sizes that are left to run time are compared there.
  return size.isOpen() || other.isFixed() ? other : size;
}

Sizes jointShape(Sizes a, Sizes b) {
  if (a.size() < b.size())
    std::swap(a, b);
  Sizes result = a;
  for (std::size_t back = 1; back <= b.size(); ++back) {
    Size &size = result[a.size() - back];
    if (const Size &other = b[b.size() - back]; other != 1)
      size = size == 1 ? other : agreed(size, other, a, b);
  }
  return result;
}

Size countOf(const Sizes &shape) {
  return std::accumulate(shape.begin(), shape.end(), Size(1), std::multiplies());
}

/// The ONNX tensor that holds `x` with its axes in the given order.
static std::string storedIn(const Ints &order, const Tensor &x) {
  if (order.empty() || x.rank() == 0)
    return x.name();
  Ints inverse(order.size());
  for (std::size_t axis = 0; axis < order.size(); ++axis)
    inverse[order[axis]] = static_cast<std::int64_t>(axis);
  return transpose(unsqueeze(x, axisRange(0, std::ssize(order) - x.rank())), inverse).name();
}

static std::int64_t storedAxis(const Tensor &x, std::int64_t axis) {
  return x.order.empty() ? x.axis(axis) : x.order[x.axis(axis)];
}

Tensor map(std::string_view type, const std::vector<Operand> &operands,
           const Attributes &attributes) {
  Tensor result;
  for (const Operand &operand : operands)
    if (const Tensor &x = operand.tensor)
      result = {x.graph, "", x.dtype, jointShape(result.shape, x.shape)};
  if (type == "Where" && !operands[1].tensor && !operands[2].tensor)
    result.dtype = DType::Float32;
  for (const Operand &operand : operands)
    if (result.order.empty() && operand.tensor.rank() == result.rank())
      result.order = operand.tensor.order;
  std::vector<std::string> names;
  for (const Operand &operand : operands)
    names.push_back(operand.tensor ? storedIn(result.order, operand.tensor)
                                   : scalar(*result.graph, operand.number, result.dtype).stored);
  result.stored = result.graph->node(type, names, attributes);
  if (type == "Equal" || type.starts_with("Less") || type.starts_with("Greater"))
    result.dtype = DType::Bool;
  return result;
}

Tensor cast(const Tensor &x, DType dtype) {
  if (x.dtype == dtype)
    return x;
  Tensor result = map("Cast", {x}, {{"to", static_cast<std::int64_t>(dtype)}});
  result.dtype = dtype;
  return result.withMask(x.mask());
}

/// A node on the data of `x` as it is stored, whose result has its axes in the same order.
static Tensor inStoredOrder(std::string_view type, const Tensor &x,
                            std::vector<std::string> moreInputs,
                            const Attributes &attributes = {}) {
  moreInputs.insert(moreInputs.begin(), x.stored);
  return {x.graph, x.graph->node(type, moreInputs, attributes), x.dtype, x.shape, x.order};
}

Tensor reduce(std::string_view type, const Tensor &x, const Ints &axes, bool keepsAxes) {
  if (axes.empty())
    return x.withMask({});
  if (x.dtype == DType::Bool)
    return cast(reduce(type, cast(x, DType::Int32), axes, keepsAxes), DType::Bool);
  Ints storedAxes;
  for (std::int64_t axis : x.axes(axes))
    storedAxes.push_back(storedAxis(x, axis));
  Tensor result = inStoredOrder(type, x, {x.graph->ints(storedAxes)});
  for (std::int64_t axis : axes)
    result.shape[x.axis(axis)] = 1;
  return keepsAxes ? result : squeeze(result, axes);
}

Tensor matMul(const Tensor &a, const Tensor &b) {
  Sizes shape = a.shape;
  shape[a.axis(-1)] = b.size(1);
  if (storedAxis(a, -1) != a.rank() - 1)
    return node("MatMul", {a, b}, shape);
  Tensor result = inStoredOrder("MatMul", a, {b.name()});
  result.shape = shape;
  return result;
}

Tensor einsum(const Tensor &a, const std::string &aAxes, const Tensor &b, const std::string &bAxes,
              const std::string &resultAxes) {
  Sizes shape;
  for (char letter : resultAxes)
    shape.push_back(aAxes.find(letter) != std::string::npos ? a.shape[aAxes.find(letter)]
                                                            : b.shape[bAxes.find(letter)]);
  return node("Einsum", {a, b}, shape, {{"equation", text(aAxes, ",", bAxes, "->", resultAxes)}});
}

Tensor concat(const Tensors &parts, std::int64_t axis) {
  const Tensor &first = parts.front();
  axis = first.axis(axis);
  Tensor result{first.graph, "", first.dtype, first.shape, first.order};
  result.shape[axis] = 0;
  std::vector<std::string> names;
  for (const Tensor &part : parts) {
    requireRank(part, first.rank(), first.rank());
    for (std::int64_t index = 0; index < first.rank(); ++index) {
      Size &size = result.shape[index];
      size = index == axis ? size + part.shape[index]
                           : agreed(size, part.shape[index], first.shape, part.shape);
    }
    names.push_back(storedIn(first.order, part));
  }
  result.stored = first.graph->node("Concat", names, {{"axis", storedAxis(first, axis)}});
  return result;
}

Tensor slice(const Tensor &x, std::int64_t axis, std::optional<std::int64_t> start,
             std::optional<std::int64_t> stop, std::int64_t step) {
  if (step == 0)
    refuse("a slice has the step 0; check the shapes of the inputs");
  if (start.value_or(0) == 0 && !stop && step == 1)
    return x.withMask({});
  constexpr std::int64_t kFar = std::numeric_limits<std::int64_t>::max();
  std::int64_t first = start.value_or(step > 0 ? 0 : -1);
  std::int64_t last = stop.value_or(step > 0 ? kFar : -kFar);
  GraphWriter &graph = *x.graph;
  Tensor result = inStoredOrder("Slice", x,
                                {graph.ints({first}), graph.ints({last}),
                                 graph.ints({storedAxis(x, axis)}), graph.ints({step})});
  if (!x.size(axis).isOpen()) {
    std::int64_t size = x.size(axis).fixed();
    auto place = [&](std::int64_t index) {
      std::int64_t shift = step > 0 ? 0 : -1;
      return std::clamp(index < 0 ? index + size : index, shift, size + shift);
    };
    result.shape[x.axis(axis)] =
        std::max<std::int64_t>((place(last) - place(first) + step + (step > 0 ? -1 : 1)) / step, 0);
  }
  return result;
}

Tensor pad(const Tensor &x, const Ints &axes, const Ints &margins, double value,
           const std::string &mode) {
  Ints pads(2 * x.rank());
  Sizes shape = x.shape;
  for (std::size_t index = 0; index < axes.size(); ++index) {
    std::int64_t axis = storedAxis(x, axes[index]);
    pads[axis] = margins[2 * index];
    pads[x.rank() + axis] = margins[2 * index + 1];
    shape[axes[index]] += Size(pads[axis]) + pads[x.rank() + axis];
  }
  Tensor result = inStoredOrder(
      "Pad", x, {x.graph->ints(pads), scalar(*x.graph, value, x.dtype).stored}, {{"mode", mode}});
  result.shape = shape;
  return result;
}

} // namespace benday::formats
