// The layers that make one tensor of several. Keras 2 keeps a step that every input's mask keeps,
// and Keras 3 one that any does.

#include "Call.h"
#include "Types.h"

#include "benday/Support/Error.h"

namespace benday::formats::keras {

/// The inputs in one type. A layer computes floats in float32.
static Tensors commonInputs(Call &call) {
  call.ignore({"layers"}); // The branches that the Sequential around it has run, in Keras 1.
  Tensors inputs = call.inputs();
  DType dtype = jointType(inputs);
  if (isFloat(dtype) || call.layer.className == "Average" || call.layer.className == "Dot")
    dtype = DType::Float32;
  return castAll(inputs, dtype);
}

/// An input with fewer axes gets them after the batch.
static Tensors alignedInputs(Call &call) {
  Tensors inputs = commonInputs(call);
  std::int64_t rank = std::ranges::max(inputs, {}, &Tensor::rank).rank();
  for (Tensor &x : inputs)
    if (x.rank() < rank)
      x = unsqueeze(x, axisRange(1, 1 + rank - x.rank())).withMask(x.mask());
  return inputs;
}

static Tensor mergedMask(Call &call, const Tensors &inputs) {
  bool isKeras3 = call.version().major >= 3;
  Tensor merged;
  for (const Tensor &x : inputs) {
    if (!x.mask() && isKeras3)
      return {};
    if (x.mask())
      merged = merged ? map(isKeras3 ? "Or" : "And", {merged, x.mask()}) : x.mask();
  }
  return merged;
}

static Tensor fold(std::string_view type, const Tensors &inputs) {
  Tensor result = inputs.front();
  for (const Tensor &x : std::span(inputs).subspan(1))
    result = map(type, {result, x});
  return result;
}

/// `x` where `mask` keeps a step or is absent, and `other` elsewhere.
static Tensor unlessMasked(const Tensor &mask, const Tensor &x, const Operand &other) {
  return mask ? where(unsqueeze(mask, {-1}), x, other) : x;
}

static Tensor multiply(Call &call, Tensors inputs) {
  if (call.version().major < 3)
    return fold("Mul", inputs);
  Tensor mask = mergedMask(call, inputs);
  for (Tensor &x : inputs)
    x = unlessMasked(x.mask(), x, 1);
  return unlessMasked(mask, fold("Mul", inputs), 0);
}

/// In Keras 3, a masked input gives way to the other.
static Tensor extreme(Call &call, std::string_view type, const Tensors &inputs) {
  if (call.version().major < 3)
    return fold(type, inputs);
  Tensor result = inputs.front();
  for (const Tensor &x : std::span(inputs).subspan(1)) {
    Tensor next = unlessMasked(x.mask(), x, result);
    result = map(type, {unlessMasked(result.mask(), result, next), next})
                 .withMask(mergedMask(call, {result, x}));
  }
  return result;
}

static Tensor concatenate(Call &call) {
  Tensors inputs = commonInputs(call);
  std::int64_t axis = inputs.front().axis(call.integer("axis", -1));
  Tensor y = concat(inputs, axis);
  if (std::ranges::none_of(inputs, [](const Tensor &x) { return bool(x.mask()); }))
    return y;
  Tensors masks;
  for (const Tensor &x : inputs)
    masks.push_back(x.mask() ? x.mask() : fullLike(pick(x, -1, 0), 1, DType::Bool));
  return y.withMask(axis < y.rank() - 1 ? concat(masks, axis)
                                        : fold(call.version().major >= 3 ? "Or" : "And", masks));
}

static void requireTwo(const Tensors &inputs) {
  if (inputs.size() != 2)
    refuse("it takes two inputs, not ", inputs.size(), "; save the model again");
}

static Tensor dot(Call &call) {
  Tensors inputs = commonInputs(call);
  requireTwo(inputs);
  Ints axes = call.integers("axes");
  if (axes.empty() || axes.size() > 2)
    call.refuseValue("axes");
  // "b" is the batch and "s" the axis that is summed. Every other axis has a letter of its own.
  std::string letters[2], kept = "b";
  char next = 'A';
  for (int side : {0, 1}) {
    Tensor &x = inputs[side];
    requireRank(x, 2, 12);
    std::int64_t summed = x.axis(side == 0 ? axes.front() : axes.back());
    if (summed == 0)
      call.refuseValue("axes");
    letters[side] = "b";
    for (std::int64_t axis = 1; axis < x.rank(); ++axis) {
      letters[side] += axis == summed ? 's' : next;
      if (axis != summed)
        kept += next++;
    }
    if (call.flag("normalize", false)) {
      double leastSquare = call.version().major >= 3 ? 1e-14 : 1e-12;
      x = x / map("Sqrt", {map("Max", {reduce("ReduceSum", x * x, {summed}, true), leastSquare})});
    }
  }
  Tensor y = einsum(inputs[0], letters[0], inputs[1], letters[1], kept);
  return y.rank() == 1 ? unsqueeze(y, {1}) : y;
}

void addMergingLayers(LayerTable &layers) {
  auto add = [&](const char *name, Tensor (*merge)(Call &, const Tensors &)) {
    layers.add(name, Masks::SetByLayer, [merge](Call &call) {
      Tensors inputs = alignedInputs(call);
      Tensor y = computeAs(inputs.front().dtype, inputs, std::bind_front(merge, std::ref(call)));
      return y.withMask(mergedMask(call, inputs));
    });
  };
  add("Add", [](Call &, const Tensors &xs) { return fold("Add", xs); });
  add("Average", [](Call &, const Tensors &xs) { return fold("Add", xs) / double(xs.size()); });
  add("Maximum", [](Call &call, const Tensors &xs) { return extreme(call, "Max", xs); });
  add("Minimum", [](Call &call, const Tensors &xs) { return extreme(call, "Min", xs); });
  add("Multiply", [](Call &call, const Tensors &xs) { return multiply(call, xs); });
  add("Subtract", [](Call &, const Tensors &xs) {
    requireTwo(xs);
    return xs[0] - xs[1];
  });
  layers.add("Concatenate", Masks::SetByLayer, concatenate);
  layers.add("Dot", Masks::Dropped, dot);
}

} // namespace benday::formats::keras
