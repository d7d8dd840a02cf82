// Sorting, and finding the best few of many, in the ops that the dialect has.

#include "Operators.h"

namespace benday::importing {

Tensor sortKeys(Tensor x) {
  const DTypeInfo &info = infoOf(x.dtype());
  DType dtype = info.bits > 32 ? DType::Int64 : DType::Int32;
  Tensor largest = identity(x.builder(), dtype, Combiner::Min);
  if (!x.isFloat())
    return info.kind == 'u' ? cast(x, dtype) ^ ~largest : cast(x, dtype);
  Tensor bits = bitcast(atLeastFloat32(x), dtype);
  return select(isNaN(x), largest, select(bits < 0, -(bits & largest), bits));
}

/// `indices`, put in the order of `keys` along the last axis, and of themselves where those tie.
///
/// This is a bitonic network, in the form in which every exchange puts the lesser element first.
/// An element whose partner lies beyond the end just stays, so any length will do.
static Tensor sortByKeys(Tensor keys, Tensor indices) {
  Size size = keys.size(-1), rounds;
  Ints masks;
  for (int64_t run = 1; run < std::min(size.most(), Symbol::kNoBound); run *= 2) {
    size_t before = masks.size();
    masks.push_back(2 * run - 1);
    for (int64_t distance = run / 2; distance > 0; distance /= 2)
      masks.push_back(distance);
    rounds += isLess(run, size) * (masks.size() - before);
  }
  indices = broadcast(indices, keys.shape());
  if (masks.empty())
    return indices;

  // Where a key and its index fit one word, a round reads and writes half as much.
  bool isPacked = keys.dtype() == DType::Int32 && size.least() <= INT32_MAX;
  Tensors start =
      isPacked ? Tensors{cast(keys, DType::Int64) << 32 | indices} : Tensors{keys, indices};
  Tensors sorted = scan(start, narrow(sizesTensor(keys.builder(), masks), 0, 0, rounds), false,
                        [&](auto own, auto mask) {
                          Tensor place = indexAlong(keys, -1);
                          Tensor partner = broadcast(place ^ mask[0], keys.shape());
                          Tensors other = llvm::map_to_vector(
                              own, [&](Tensor x) { return gather(x, partner, -1); });
                          Tensor isLess = other[0] < own[0];
                          if (!isPacked)
                            isLess = isLess | (equal(other[0], own[0]) & (other[1] < own[1]));
                          Tensor swaps = (isLess ^ (partner < place)) & (partner < size);
                          for (auto [theirs, ours] : llvm::zip(other, own))
                            theirs = select(swaps, theirs, ours);
                          return other;
                        });
  return isPacked ? sorted[0] & UINT32_MAX : sorted[1];
}

/// The k least keys lie in the k chunks whose least keys are least. So one pass over a long axis
/// leaves only about the root of its length to sort.
static Tensor indicesOfLeastKeys(Tensor keys, const Size &k) {
  if (k == 1)
    return indexOfExtreme(Combiner::Min, keys, -1);
  Size size = keys.size(-1);
  auto width =
      Sizes{size, k}.isFixed() ? static_cast<int64_t>(std::sqrt(size.fixed() / k.fixed())) : 0;
  constexpr int64_t kLeastWidth = 4;
  if (width < kLeastWidth)
    return narrow(sortByKeys(keys, indexAlong(keys, -1)), -1, 0, k);

  Size chunks = ceilDiv(size, width);
  Sizes rows = keys.shape().drop_back();
  keys = padLastAxes(keys, identity(keys.builder(), keys.dtype(), Combiner::Min), 0,
                     chunks * width - size);
  Tensor leaders = reduce(Combiner::Min, reshape(keys, join({rows, {chunks, width}})), -1);
  Tensor starts = unsqueeze(indicesOfLeastKeys(leaders, k), -1) * width;
  Tensor candidates = reshape(starts + iota(keys.builder(), width), join({rows, k * width}));
  return narrow(sortByKeys(gather(keys, candidates, -1), candidates), -1, 0, k);
}

Tensor indicesOfBest(Combiner combiner, Tensor x, int64_t axis, const Size &k) {
  axis = normalizeAxis(axis, x.rank());
  if (k.least() > x.size(axis).most() || k.most() < 0)
    refuse("k is ", k, ", but axis ", axis, " has ", x.size(axis), " elements");
  requireAtLeast(x.builder(), x.size(axis), k, "to take so many of its elements");
  if (k == 0)
    return full(x.builder(), DType::Int64, setAxes(x.shape(), axis, 0), 0);
  Tensor keys = sortKeys(moveAxis(x, axis, -1));
  return moveAxis(indicesOfLeastKeys(combiner == Combiner::Max ? ~keys : keys, k), -1, axis);
}

} // namespace benday::importing
