#include "Tensor.h"

#include "../GraphWriter.h"
#include "benday/Support/Error.h"

#include <algorithm>
#include <numeric>

namespace benday::formats::keras {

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
           x.rank() < least ? least : most, " axes; save the model again");
}

std::int64_t Tensor::axis(std::int64_t index) const {
  if (index < -rank() || index >= rank())
    refuse("a tensor of the shape ", toString(shape), " has no axis ", index,
           "; save the model again");
  return index < 0 ? index + rank() : index;
}

Ints Tensor::axes(Ints indices) const {
  for (std::int64_t &index : indices)
    index = axis(index);
  std::ranges::sort(indices);
  if (std::ranges::adjacent_find(indices) != indices.end())
    refuse("an axis is listed twice; save the model again");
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

Tensor node(std::string_view type, const Tensors &inputs, Shape shape,
            const Attributes &attributes) {
  std::vector<std::string> names;
  for (const Tensor &input : inputs)
    names.push_back(input.name());
  while (names.back().empty())
    names.pop_back();
  GraphWriter *graph = inputs.front().graph;
  return {graph, graph->node(type, names, attributes), inputs.front().dtype, std::move(shape)};
}

static Shape broadcastShapes(Shape a, Shape b) {
  if (a.size() < b.size())
    std::swap(a, b);
  Shape result = a;
  for (std::size_t back = 1; back <= b.size(); ++back) {
    std::int64_t &size = result[a.size() - back];
    std::int64_t other = b[b.size() - back];
    if (size == 1 || (size == kOpen && other != 1))
      size = other;
    else if (other != size && other != 1 && other != kOpen)
      refuse("the shapes ", toString(a), " and ", toString(b), " do not match; ",
             "save the model again");
  }
  return result;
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
      result = {x.graph, "", x.dtype, broadcastShapes(result.shape, x.shape)};
  for (const Operand &operand : operands)
    if (result.order.empty() && operand.tensor.rank() == result.rank())
      result.order = operand.tensor.order;
  std::vector<std::string> names;
  for (const Operand &operand : operands)
    names.push_back(operand.tensor ? storedIn(result.order, operand.tensor)
                                   : scalar(*result.graph, operand.number, result.dtype).stored);
  result.stored = result.graph->node(type, names, attributes);
  return result;
}

Tensor compare(std::string_view type, const Operand &a, const Operand &b) {
  Tensor result = map(type, {a, b});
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
  Shape shape = a.shape;
  shape[a.axis(-1)] = b.size(1);
  if (storedAxis(a, -1) != a.rank() - 1)
    return node("MatMul", {a, b}, shape);
  Tensor result = inStoredOrder("MatMul", a, {b.name()});
  result.shape = shape;
  return result;
}

Tensor einsum(const Tensor &a, const std::string &aAxes, const Tensor &b, const std::string &bAxes,
              const std::string &resultAxes) {
  Shape shape;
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
      std::int64_t &size = result.shape[index];
      if (index == axis)
        size = size == kOpen || part.shape[index] == kOpen ? kOpen : size + part.shape[index];
      else if (size == kOpen)
        size = part.shape[index];
    }
    names.push_back(storedIn(first.order, part));
  }
  result.stored = first.graph->node("Concat", names, {{"axis", storedAxis(first, axis)}});
  return result;
}

Tensor slice(const Tensor &x, std::int64_t axis, std::optional<std::int64_t> start,
             std::optional<std::int64_t> stop, std::int64_t step) {
  if (step == 0)
    refuse("a slice has the step 0; save the model again");
  if (start.value_or(0) == 0 && !stop && step == 1)
    return x.withMask({});
  constexpr std::int64_t kFar = std::numeric_limits<std::int64_t>::max();
  std::int64_t first = start.value_or(step > 0 ? 0 : -1);
  std::int64_t last = stop.value_or(step > 0 ? kFar : -kFar);
  GraphWriter &graph = *x.graph;
  Tensor result = inStoredOrder("Slice", x,
                                {graph.ints({first}), graph.ints({last}),
                                 graph.ints({storedAxis(x, axis)}), graph.ints({step})});
  if (std::int64_t &size = result.shape[x.axis(axis)]; size != kOpen) {
    auto place = [&](std::int64_t index) {
      std::int64_t shift = step > 0 ? 0 : -1;
      return std::clamp(index < 0 ? index + size : index, shift, size + shift);
    };
    size =
        std::max<std::int64_t>((place(last) - place(first) + step + (step > 0 ? -1 : 1)) / step, 0);
  }
  return result;
}

Tensor pad(const Tensor &x, const Ints &axes, const Ints &margins) {
  Ints pads(2 * x.rank());
  Shape shape = x.shape;
  for (std::size_t index = 0; index < axes.size(); ++index) {
    std::int64_t axis = storedAxis(x, axes[index]);
    pads[axis] = margins[2 * index];
    pads[x.rank() + axis] = margins[2 * index + 1];
    if (std::int64_t &size = shape[axes[index]]; size != kOpen)
      size += pads[axis] + pads[x.rank() + axis];
  }
  Tensor result = inStoredOrder("Pad", x, {x.graph->ints(pads)});
  result.shape = shape;
  return result;
}

} // namespace benday::formats::keras
