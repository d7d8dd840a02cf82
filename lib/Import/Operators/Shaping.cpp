// Operators that rearrange, repeat or join whole tensors.

#include "Operators.h"

#include <numeric>

namespace benday::importing {

void requireShape(Tensor x, const Sizes &shape, llvm::StringRef what) {
  if (x.shape() == shape)
    return;
  join({x.shape(), shape}).fixed(what);
  refuse(what.str(), " has the shape ", toString(x.shape()), " but should have ", toString(shape));
}

Tensor withShape(Tensor x, const Sizes &shape, llvm::StringRef what) {
  x = conform(x, shape);
  requireShape(x, shape, what);
  return x;
}

void requireRank(Tensor x, int64_t least, int64_t most) {
  if (x.rank() < least || x.rank() > most)
    refuse("an input has the shape ", toString(x.shape()), " but should have ",
           least == most ? "" : "at least ", least, " axes");
}

Tensor integerVector(Tensor x, const Size &count, llvm::StringRef what) {
  if (x.isFloat())
    refuse(what.str(), " is ", infoOf(x.dtype()).name, "; add a Cast to an integer type");
  if (Size excess = product(x.shape()) - count; excess != 0 && excess.isFixed())
    requireShape(x, count, what);
  return cast(reshape(x, count), DType::Int64);
}

/// The size that the -1 in `shape` stands for.
static Size inferSize(Node &n, const Sizes &from, const Sizes &shape) {
  Size count = product(from),
       rest = -std::accumulate(shape.begin(), shape.end(), Size(1), std::multiplies());
  if (std::optional<Size> size = exactQuotient(count, rest))
    return *size;
  if (rest == 0 || Sizes{count, rest}.isFixed())
    refuse("the shapes ", toString(from), " and ", toString(shape),
           " do not hold the same elements; check the shapes of the inputs");
  // The reshape checks that nothing is left over.
  return rest.isFixed() ? floorDiv(count, rest.fixed())
                        : n.sizeFromData(sizeScalar(n.builder(), count) / rest, count);
}

static Tensor reshapeAsAsked(Node &n) {
  Tensor x = n.input(0);
  Size count = product(x.shape());
  Sizes shape = n.opset() < 5 ? Sizes(n.attr<Ints>("shape"))
                              : n.counts(1, count == 0 ? kOpen : count, /*mayMeanMore=*/true);
  if (llvm::count(shape, -1) > 1 ||
      llvm::any_of(shape, [](const Size &size) { return size.most() < -1; }))
    refuse("the shape ", toString(shape), " may have one -1, and no other negative size");
  if (!n.attr("allowzero", 0))
    for (int64_t axis : llvm::seq(std::ssize(shape))) {
      if (shape[axis] == 0)
        shape[axis] = x.size(axis);
      else if (shape[axis].asSymbol() &&
               !llvm::is_contained(x.shape().symbols(), *shape[axis].asSymbol()) && axis < x.rank())
        requireAtLeast(n.builder(), shape[axis], smaller(x.size(axis), 1),
                       "in a shape, where 0 means the input's size");
    }
  if (auto open = llvm::find(shape, -1); open != shape.end())
    *open = inferSize(n, x.shape(), shape);
  return reshape(x, shape);
}

static Tensor expand(Node &n) {
  Sizes wanted = n.counts(1), joint = jointShape(n.input(0).shape(), wanted);
  for (auto [size, result] : llvm::zip(llvm::reverse(wanted), llvm::reverse(joint)))
    if (size != 1)
      agree(n.builder(), size, result);
  return broadcast(n.input(0), joint);
}

static Tensor flatten(Node &n) {
  Tensor x = n.input(0);
  int64_t axis = n.attr("axis", 1);
  axis = axis == x.rank() ? axis : normalizeAxis(axis, x.rank());
  return reshape(x, {product(x.shape().take_front(axis)), product(x.shape().drop_front(axis))});
}

static Tensor squeezeAsAsked(Node &n) {
  Tensor x = n.input(0);
  if (std::optional<Ints> axes = n.intsFrom("axes", 1); axes && !axes->empty())
    return squeeze(x, *axes);
  Sizes shape = x.shape();
  std::erase(shape, 1);
  for (const Size &size : shape)
    if (!size.isFixed() && !isAtLeast(n.builder(), size, 2))
      requireAtLeast(n.builder(), larger(size - 1, 1 - size), 1, "for its axis not to be squeezed");
  return reshape(x, shape);
}

static Tensor tile(Node &n) {
  Tensor x = n.input(0);
  Sizes repeats = n.counts(1);
  if (std::ssize(repeats) != x.rank() ||
      llvm::any_of(repeats, [](const Size &count) { return count.most() < 0; }))
    refuse("the repeats ", toString(repeats), " should be ", x.rank(), " counts, none negative");
  Sizes single, repeated, merged;
  for (auto [count, size] : llvm::zip(repeats, x.shape())) {
    requireAtLeast(n.builder(), count, 0, "to be a count of repeats");
    single = join({single, 1, size});
    repeated = join({repeated, count, size});
    merged.push_back(product({count, size}));
  }
  return reshape(broadcast(reshape(x, single), repeated), merged);
}

/// The block size, once `divided` axes of the image are known to be multiples of its `power`.
static int64_t blockSize(Node &n, IntsRef divided, int power) {
  Tensor x = n.input(0);
  requireRank(x, 4, 4);
  auto block = n.attr<int64_t>("blocksize");
  if (block < 1 || llvm::any_of(
                       divided,
                       [&](int64_t axis) {
                         return x.size(axis).isFixed() &&
                                !exactQuotient(x.size(axis), product(Ints(power, block)));
                       }))
    refuse("the shape ", toString(x.shape()), " does not divide into blocks of ", block);
  return block;
}

static Tensor depthToSpace(Node &n) {
  int64_t b = blockSize(n, {1}, 2);
  Tensor x = n.input(0);
  Size batch = x.size(0), c = floorDiv(x.size(1), b * b), h = x.size(2), w = x.size(3);
  x = conform(x, {batch, c * b * b, h, w});
  std::string mode = n.attr("mode", "DCR");
  if (mode != "DCR" && mode != "CRD")
    refuseChoice("mode", mode);
  Tensor blocks = mode == "DCR" ? transpose(reshape(x, {batch, b, b, c, h, w}), {0, 3, 4, 1, 5, 2})
                                : transpose(reshape(x, {batch, c, b, b, h, w}), {0, 1, 4, 2, 5, 3});
  return reshape(blocks, {batch, c, h * b, w * b});
}

static Tensor spaceToDepth(Node &n) {
  int64_t b = blockSize(n, {2, 3}, 1);
  Tensor x = n.input(0);
  Size batch = x.size(0), c = x.size(1), h = floorDiv(x.size(2), b), w = floorDiv(x.size(3), b);
  x = conform(x, {batch, c, h * b, w * b});
  Tensor blocks = transpose(reshape(x, {batch, c, h, b, w, b}), {0, 3, 5, 1, 2, 4});
  return reshape(blocks, {batch, c * b * b, h, w});
}

void addShapingOperators(OperatorTable &ops) {
  ops.add("Reshape", 1, reshapeAsAsked);
  ops.add("Flatten", 1, flatten);
  ops.add("Squeeze", 1, squeezeAsAsked);
  ops.add("Unsqueeze", 1, [](Node &n) { return unsqueeze(n.input(0), n.attr<Ints>("axes")); });
  ops.add("Unsqueeze", 13, [](Node &n) { return unsqueeze(n.input(0), n.constantInts(1)); });
  ops.add("Transpose", 1, [](Node &n) {
    Ints backwards = llvm::to_vector(llvm::reverse(llvm::seq(n.input(0).rank())));
    return transpose(n.input(0), n.attr("perm", backwards));
  });
  ops.add("Expand", 8, expand);
  ops.add("Tile", 6, tile);
  ops.add("Concat", 4, [](Node &n) { return concat(n.inputs(), n.attr<int64_t>("axis")); });
  ops.add("DepthToSpace", 1, depthToSpace);
  ops.add("SpaceToDepth", 1, spaceToDepth);

  ops.addGraphcore("Reshape", reshapeAsAsked);
  ops.addGraphcore("DepthToSpace", depthToSpace);
}

} // namespace benday::importing
