// The tensor operations that only move, repeat or fill elements.

#include "Operations.h"

#include "benday/Support/Error.h"

#include "llvm/ADT/StringRef.h"

#include <nlohmann/json.hpp>

#include <numeric>

namespace benday::formats::keras {

static Tensors promoted(const Tensors &tensors) { return castAll(tensors, jointType(tensors)); }

static Tensor getItem(Call &call) {
  Tensor x = call.tensor(0);
  call.ignore({"var"});
  const Argument *key = call.argument(1, {"key", "slice_spec"});
  if (!key || !key->literal)
    refuse("it indexes by a tensor, which is not supported; use slices and integers");
  Json items = key->literal->is_array() ? *key->literal : Json::array({*key->literal});
  auto isEllipsis = [](const Json &item) {
    return item.is_object() && item.value("class_name", "") == "__ellipsis__";
  };
  std::int64_t indexed = std::ranges::count_if(
      items, [&](const Json &item) { return !item.is_null() && !isEllipsis(item); });
  std::int64_t skipped = std::max<std::int64_t>(x.rank() - indexed, 0), axis = 0;
  for (const Json &item : items) {
    if (item.is_null()) {
      x = unsqueeze(x, {axis++});
    } else if (isEllipsis(item)) {
      axis += skipped;
    } else if (item.is_number_integer()) {
      x = pick(x, axis, item);
    } else if (item.is_object() && item.value("class_name", "__slice__") == "__slice__") {
      Options range(item.contains("config") ? item["config"] : item);
      auto bound = [&](const char *name) {
        return range.has(name) ? std::optional(range.integer(name)) : std::nullopt;
      };
      x = slice(x, axis++, bound("start"), bound("stop"), range.integer("step", 1));
    } else {
      refuse("it indexes by a tensor or list, which is not supported; use slices and integers");
    }
  }
  return x;
}

static Tensor squeezeAxes(Call &call) {
  Tensor x = operand(call);
  // Without an axis, the result would depend on the size of the batch.
  return squeeze(x, call.integers("axis"));
}

static Tensor reshapeAll(Call &call) {
  Tensor x = operand(call);
  return reshape(x, 0, call.integers(call.has("newshape") ? "newshape" : "shape"));
}

static Tensor transposeAxes(Call &call) {
  call.ignore({"conjugate"}); // No tensor is complex.
  Tensor x = operand(call);
  Ints reversed = axisRange(0, x.rank());
  std::ranges::reverse(reversed);
  return transpose(x, call.integers(call.has("axes") ? "axes" : "perm", reversed));
}

static Tensor stack(Call &call) {
  std::int64_t axis = call.integer("axis", 0);
  Tensors parts = promoted(leadingOperands(call));
  for (Tensor &part : parts)
    part = unsqueeze(part, {axis});
  return concat(parts, axis);
}

/// Into a count of equal parts, or at a list of positions. TensorFlow lists their sizes instead.
static Tensors split(Call &call) {
  call.ignore({"function"});
  Tensor x = operand(call);
  std::int64_t axis = call.integer("axis", 0);
  std::int64_t size = x.size(axis).isOpen() ? 0 : x.size(axis).fixed();
  bool listsSizes = call.has("num_or_size_splits");
  std::string key = listsSizes ? "num_or_size_splits" : "indices_or_sections";
  Ints cuts = call.integers(key);
  if (!call.find(key)->is_array()) {
    std::int64_t count = call.count(key);
    if (size < count || size % count != 0)
      call.refuseValue(key, "split an axis of a fixed size into equal parts");
    cuts.clear();
    for (std::int64_t cut = size / count; cut < size; cut += size / count)
      cuts.push_back(cut);
  } else if (listsSizes) {
    if (cuts.empty() || std::ranges::count(cuts.begin(), cuts.end() - 1, -1) > 0)
      call.refuseValue(key, "give every size but the last");
    cuts.pop_back();
    std::partial_sum(cuts.begin(), cuts.end(), cuts.begin());
  }
  Tensors parts;
  std::int64_t start = 0;
  for (std::int64_t cut : cuts)
    parts.push_back(slice(x, axis, std::exchange(start, cut), cut));
  parts.push_back(slice(x, axis, start, {}));
  return parts;
}

static Tensor padWithZeros(Call &call) {
  Tensor x = operand(call);
  if (llvm::StringRef(call.word("mode", "constant")).lower() != "constant")
    call.refuseValue("mode", "pad with zeros");
  if (call.number("constant_values", 0) != 0)
    call.refuseValue("constant_values", "pad with zeros");
  std::string key = call.has("paddings") ? "paddings" : "pad_width";
  Ints margins = call.integers(key);
  if (margins.empty() || std::ssize(margins) != 2 * x.rank() || std::ranges::min(margins) < 0)
    call.refuseValue(key, "give a pair of counts for each axis");
  return pad(x, axisRange(0, x.rank()), margins);
}

static Tensor filledLike(Call &call, double value) {
  Tensor x = operand(call);
  return fullLike(x, value, call.has("dtype") ? dtypeNamed(call.word("dtype")) : x.dtype);
}

void addShapingOperations(LayerTable &layers) {
  addOperation(layers, "Copy", operand);
  addOperation(layers, "Concatenate", [](Call &call) {
    return concat(promoted(leadingOperands(call)), call.integer("axis", 0));
  });
  addOperation(layers, "ExpandDims",
               [](Call &call) { return unsqueeze(operand(call), call.integers("axis")); });
  addOperation(layers, "GetItem", getItem);
  addOperation(layers, "OnesLike", [](Call &call) { return filledLike(call, 1); });
  addOperation(layers, "Pad", padWithZeros);
  addOperation(layers, "Reshape", reshapeAll);
  layers.add("ops.Split", Masks::Dropped, split);
  addOperation(layers, "Squeeze", squeezeAxes);
  addOperation(layers, "Stack", stack);
  addOperation(layers, "Transpose", transposeAxes);
  addOperation(layers, "ZerosLike", [](Call &call) { return filledLike(call, 0); });
}

} // namespace benday::formats::keras
