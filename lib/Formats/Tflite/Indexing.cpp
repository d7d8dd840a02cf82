// Operators that read or write at indices, or find them.

#include "Call.h"

namespace benday::formats::tflite {

/// Each index is the last axis of `indices`, and counts from axis `batchAxes` of `x`.
static Tensor gatherPoints(const Tensor &x, const Tensor &indices, std::int64_t batchAxes = 0) {
  Size depth = indices.size(-1);
  if (depth.isOpen())
    refuse("the length of its indices is open; convert the model with fixed shapes");
  requireRank(x, batchAxes + depth.fixed(), x.rank());
  Sizes shape = indices.shape.drop_back();
  shape.insert(shape.end(), x.shape.begin() + batchAxes + depth.fixed(), x.shape.end());
  return node("GatherND", {x, indices}, shape, {{"batch_dims", batchAxes}});
}

static Tensor gather(Call &call) {
  Tensor x = call.input(0), indices = call.indices(1);
  std::int64_t axis = x.axis(call.options.integer("axis"));
  std::int64_t batchAxes = call.options.integer("batch_dims");
  batchAxes += batchAxes < 0 ? indices.rank() : 0;
  if (batchAxes < 0 || batchAxes > std::min(axis, indices.rank()))
    refuseDamage(text("it cannot have ", batchAxes, " batch axes"));
  if (batchAxes == 0)
    return take(x, axis, indices);
  // The axes between the batch and `axis` come out after those of the indices, and move back.
  Tensor y = gatherPoints(moveAxis(x, axis, batchAxes), unsqueeze(indices, {-1}), batchAxes);
  for (std::int64_t between = 0; between < axis - batchAxes; ++between)
    y = moveAxis(y, indices.rank() + between, batchAxes + between);
  return y;
}

static Tensor embeddingLookup(Call &call) {
  Tensor ids = call.indices(0);
  if (!isFloat(call.output().dtype()))
    return take(call.input(1), 0, ids);
  // Only the rows that are read are made real, where that is simple.
  const FileTensor &table = call.declared(1);
  if (table.dtype() == DType::Int8 && table.quantization.isPerTensor())
    return call.real(1, take(call.input(1), 0, ids));
  return take(call.weight(1), 0, ids);
}

static Tensor oneHot(Call &call) {
  Tensor indices = call.indices(0);
  indices = unsqueeze(indices, {call.options.integer("axis")});
  Size depth = call.knownInts(1) ? std::max<std::int64_t>(call.integer(1), 0) : kOpen;
  Tensor classes = alongAxes(countUpTo(call.index(1), depth),
                             {indices.axis(call.options.integer("axis"))}, indices.rank());
  return choose(compare("Equal", indices, classes), call.input(2), call.input(3));
}

/// Puts `updates` into a tensor of `start`, whose shape input `sizes` lists.
static Tensor scatter(Call &call, const Tensor &start, std::size_t sizes, const Tensor &indices,
                      const Tensor &updates, const std::string &reduction) {
  Sizes shape = listedShape(call, sizes);
  Tensor whole = node("Expand", {start, call.indices(sizes)}, shape);
  return node("ScatterND", {whole, indices, updates}, shape, {{"reduction", reduction}});
}

static Tensor scatterPoints(Call &call) {
  Tensor updates = atLeast32Bits(call.input(1));
  return cast(
      scatter(call, scalar(call.graph, 0, updates.dtype), 2, call.indices(0), updates, "add"),
      call.declared(1).dtype());
}

static Tensor sparseToDense(Call &call) {
  Tensor indices = call.indices(0);
  requireRank(indices, 0, 2);
  indices = unsqueeze(indices, axisRange(indices.rank(), 2));
  Tensor values = node("Expand", {call.input(2), sizesOf(indices, 0, 1)}, {indices.size(0)});
  return scatter(call, call.input(3), 1, indices, values, "none");
}

static Tensor placesOfTrue(Call &call) {
  Tensor x = cast(call.input(0), DType::Bool);
  return transpose(withType(node("NonZero", {x}, {x.rank(), kOpen}), DType::Int64), {1, 0});
}

static Tensors unique(Call &call) {
  Tensor x = call.input(0);
  requireRank(x, 1, 1);
  // ONNX Runtime has it for no other integers.
  Tensors found = nodes("Unique", {isFloat(x.dtype) ? x : cast(x, DType::Int64)},
                        {{kOpen}, {kOpen}, x.shape}, {{"sorted", std::int64_t{0}}});
  return {cast(found[0], x.dtype), cast(withType(found[2], DType::Int64), call.output(1).dtype())};
}

void addIndexingOperators(OperatorTable &ops) {
  ops.addMove("GATHER", gather);
  ops.addMove("GATHER_ND", [](Call &call) { return gatherPoints(call.input(0), call.indices(1)); });
  ops.add("EMBEDDING_LOOKUP", embeddingLookup);
  ops.add("ONE_HOT", oneHot);
  ops.add("SCATTER_ND", scatterPoints);
  ops.add("SPARSE_TO_DENSE", sparseToDense);
  ops.add("WHERE", placesOfTrue);
  ops.add("UNIQUE", unique);
}

} // namespace benday::formats::tflite
