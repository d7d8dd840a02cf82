// Operators that rearrange or join whole tensors, and those that make one of a shape.

#include "Call.h"

#include "benday/Support/Limits.h"

#include "llvm/ADT/STLExtras.h"

namespace benday::formats::tflite {

Sizes listedShape(Call &call, std::size_t index) {
  if (std::optional<Ints> known = call.knownInts(index)) {
    if (llvm::any_of(*known, [](std::int64_t size) { return size < 0; }))
      refuseDamage(text("no tensor can have the shape ", toString(*known)));
    return *known;
  }
  Size rank = countOf(call.input(index).shape);
  if (rank.isFixed() && rank.fixed() > kMostAxes)
    refuse("its output would have ", rank, " axes, and the limit is ", kMostAxes);
  return Sizes(rank.isOpen() ? call.output().shape.size() : rank.fixed(), kOpen);
}

static Tensor reshapeTo(Call &call) {
  Tensor x = call.input(0);
  // Old files have the shape as an option, and in it [0] for a scalar.
  bool isInput = call.has(1) && call.declared(1).shape.size() == 1;
  std::optional<Ints> known = isInput ? call.knownInts(1) : call.options.integers("new_shape");
  if (!isInput && known == Ints{0})
    known = Ints();
  if (!known)
    return node("Reshape", {x, call.indices(1)}, listedShape(call, 1),
                {{"allowzero", std::int64_t{1}}});
  if (llvm::count(*known, -1) > 1 || llvm::any_of(*known, [](auto size) { return size < -1; }))
    refuseDamage(text("no tensor can have the shape ", toString(*known)));
  if (!llvm::is_contained(*known, 0))
    return regroup(x, 0, x.rank(), *known);
  std::ranges::replace(*known, -1, 0);
  return node("Reshape", {x, constantInts(call.graph, *known)}, *known,
              {{"allowzero", std::int64_t{1}}});
}

static Tensor squeezeAxes(Call &call) {
  Tensor x = call.input(0);
  std::set<std::int64_t> axes;
  for (std::int64_t axis : call.options.integers("squeeze_dims"))
    axes.insert(x.axis(axis));
  const Sizes &declared = call.declared(0).signature;
  for (std::int64_t axis : axes.empty() ? axisRange(0, x.rank()) : Ints())
    if (x.size(axis) == 1 ||
        (x.size(axis).isOpen() && declared.size() == x.shape.size() && declared[axis] == 1))
      axes.insert(axis);
  return squeeze(x, {axes.begin(), axes.end()});
}

/// Parts with another scale than the output are rescaled.
static Tensor concatenation(Call &call) {
  const FileTensor &output = call.output();
  Tensors parts;
  for (std::size_t index = 0; parts.empty() || index < call.inputCount(); ++index) {
    const Quantization &own = call.declared(index).quantization;
    parts.push_back(!own || !output.quantization || own == output.quantization
                        ? call.input(index)
                        : quantize(call.real(index), output.quantization, output.dtype()));
  }
  return call.activatedAsStored(concat(parts, call.options.integer("axis")));
}

static Tensor pack(Call &call) {
  std::int64_t axis = call.options.integer("axis");
  Tensors parts;
  for (std::size_t index = 0; parts.empty() || index < call.inputCount(); ++index)
    parts.push_back(unsqueeze(call.input(index), {axis}));
  return concat(parts, axis);
}

static Tensor tile(Call &call) {
  Tensor x = call.input(0);
  Sizes shape = listedShape(call, 1);
  requireRank(x, std::ssize(shape), std::ssize(shape));
  for (auto [size, own] : llvm::zip(shape, x.shape))
    size *= own;
  return node("Tile", {x, call.indices(1)}, shape);
}

static Tensor reverseAxes(Call &call) {
  Tensor x = call.input(0);
  for (std::int64_t axis : x.axes(call.ints(1)))
    x = flip(x, axis);
  return x;
}

static Tensor reverseSequence(Call &call) {
  Tensor x = call.input(0);
  std::int64_t time = x.axis(call.options.integer("seq_dim"));
  Tensor lengths =
      alongAxes(call.indices(1), {x.axis(call.options.integer("batch_dim"))}, x.rank());
  Tensor steps = placesAlong(x, time);
  Tensor sources = where(compare("Less", steps, lengths), lengths - 1 - steps, steps);
  sources = node("Expand", {sources, sizesOf(x, 0, x.rank())}, x.shape);
  return node("GatherElements", {x, sources}, x.shape, {{"axis", time}});
}

static Tensor spaceToDepth(Call &call) {
  Tensor x = call.input(0);
  requireRank(x, 4, 4);
  std::int64_t block = call.options.count("block_size");
  x = regroup(regroup(x, 2, 3, {-1, block}), 1, 2, {-1, block});
  return regroup(moveAxis(x, 2, 3), 3, 6, {-1});
}

static Tensor depthToSpace(Call &call) {
  Tensor x = call.input(0);
  requireRank(x, 4, 4);
  std::int64_t block = call.options.count("block_size");
  x = moveAxis(regroup(x, 3, 4, {block, block, -1}), 3, 2);
  return regroup(regroup(x, 3, 5, {-1}), 1, 3, {-1});
}

static Ints readBlocks(Call &call, const Tensor &x) {
  Ints blocks = call.ints(1);
  requireRank(x, std::ssize(blocks) + 1, x.rank());
  if (llvm::any_of(blocks, [](std::int64_t size) { return size < 1; }))
    refuseDamage(text("its blocks have the shape ", toString(blocks)));
  return blocks;
}

/// The two counts that input 2 has for an axis, if it is a constant.
static std::optional<Ints> knownMargins(Call &call, std::size_t axes, std::int64_t axis) {
  std::optional<Ints> all = call.knownInts(2);
  if (all && (all->size() != 2 * axes || std::ranges::min(*all) < 0))
    refuseDamage(text("its margins are ", toString(*all)));
  return all ? std::optional(Ints{(*all)[2 * axis], (*all)[2 * axis + 1]}) : std::nullopt;
}

/// Each block's axis moves in front of the batch, the last one first.
static Tensor spaceToBatch(Call &call) {
  Tensor x = call.input(0);
  Ints blocks = readBlocks(call, x);
  x = padWithZeros(call, x, 2, axisRange(1, std::ssize(blocks) + 1));
  for (std::int64_t axis = std::ssize(blocks); axis > 0; --axis) {
    x = regroup(x, axis, axis + 1, {-1, blocks[axis - 1]});
    x = regroup(moveAxis(x, axis + 1, 0), 0, 2, {-1});
  }
  return x;
}

static Tensor batchToSpace(Call &call) {
  Tensor x = call.input(0);
  Ints blocks = readBlocks(call, x);
  for (std::int64_t axis = 1; axis <= std::ssize(blocks); ++axis) {
    x = moveAxis(regroup(x, 0, 1, {blocks[axis - 1], -1}), 0, axis + 1);
    x = regroup(x, axis, axis + 2, {-1});
    if (std::optional<Ints> crops = knownMargins(call, blocks.size(), axis - 1)) {
      x = slice(x, axis, crops->front(),
                crops->back() > 0 ? std::optional(-crops->back()) : std::nullopt);
    } else {
      Tensor both = pick(call.indices(2), 0, axis - 1);
      x = sliceBetween(x, axis, pick(both, 0, 0), lengthOf(x, axis) - pick(both, 0, 1));
    }
  }
  return x;
}

/// `x`, broadcast to the shape that an input lists.
static Tensor expand(Call &call, const Tensor &x, std::size_t index) {
  return node("Expand", {x, call.indices(index)}, jointShape(x.shape, listedShape(call, index)));
}

static Tensor broadcastShapes(Call &call) {
  Tensor a = call.input(0), b = call.input(1);
  requireRank(a, 1, 1);
  requireRank(b, 1, 1);
  if (a.size(0).isOpen() || b.size(0).isOpen())
    refuse("the count of axes that it is given is open; convert the model with fixed ranks");
  std::int64_t rank = std::max(a.size(0).fixed(), b.size(0).fixed());
  for (Tensor *sizes : {&a, &b})
    *sizes = pad(*sizes, {0}, {rank - sizes->size(0).fixed(), 0}, 1);
  return where(compare("Equal", a, 1), b, a);
}

static Tensor range(Call &call) {
  Tensors bounds;
  for (std::size_t index : {0, 1, 2}) {
    Tensor bound = call.input(index);
    bounds.push_back(regroup(bound, 0, bound.rank(), {}));
  }
  return node("Range", bounds, {kOpen});
}

static Tensor randomTensor(const char *onnxType, Call &call) {
  Tensor zeros = expand(call, scalar(call.graph, 0), 0);
  return node(onnxType, {zeros}, zeros.shape);
}

void addShapingOperators(OperatorTable &ops) {
  ops.addMove("RESHAPE", reshapeTo);
  ops.addMove("SQUEEZE", squeezeAxes);
  ops.addMove("EXPAND_DIMS",
              [](Call &call) { return unsqueeze(call.input(0), {call.integer(1)}); });
  ops.addMove("TRANSPOSE", [](Call &call) { return transpose(call.input(0), call.ints(1)); });
  ops.addMove("CONCATENATION", concatenation);
  ops.addMove("PACK", pack);
  ops.addMove("TILE", tile);
  ops.addMove("REVERSE_V2", reverseAxes);
  ops.addMove("REVERSE_SEQUENCE", reverseSequence);
  ops.addMove("SPACE_TO_DEPTH", spaceToDepth);
  ops.addMove("DEPTH_TO_SPACE", depthToSpace);
  ops.addMove("SPACE_TO_BATCH_ND", spaceToBatch);
  ops.addMove("BATCH_TO_SPACE_ND", batchToSpace);
  ops.addMove("BROADCAST_TO", [](Call &call) { return expand(call, call.input(0), 1); });

  ops.add("SHAPE", [](Call &call) {
    Tensor x = call.translation.tensorOf(call.value(0));
    return cast(sizesOf(x, 0, x.rank()), call.output().dtype());
  });
  ops.add("RANK", [](Call &call) {
    Tensor x = call.translation.tensorOf(call.value(0));
    return scalar(call.graph, static_cast<double>(x.rank()), DType::Int32);
  });
  ops.add("BROADCAST_ARGS", broadcastShapes);
  ops.add("FILL", [](Call &call) { return expand(call, call.input(1), 0); });
  ops.add("ZEROS_LIKE", [](Call &call) {
    Tensor x = call.input(0);
    return fullLike(x, 0, x.dtype);
  });
  ops.add("RANGE", range);
  ops.add("RANDOM_UNIFORM", std::bind_front(randomTensor, "RandomUniformLike"));
  ops.add("RANDOM_STANDARD_NORMAL", std::bind_front(randomTensor, "RandomNormalLike"));
}

} // namespace benday::formats::tflite
