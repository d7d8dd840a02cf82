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

namespace {

/// Keys with their indices, which decide ties. Where both fit one word they are one tensor, so that
/// a round of sorting reads and writes half as much.
struct Entries {
  Tensors parts;

  static Entries of(Tensor keys, Tensor indices) {
    indices = broadcast(indices, keys.shape());
    bool fitsWord = keys.dtype() == DType::Int32 && keys.size(-1).least() <= INT32_MAX;
    return {fitsWord ? Tensors{cast(keys, DType::Int64) << 32 | indices} : Tensors{keys, indices}};
  }
  Tensor indices() const { return parts.size() == 1 ? parts[0] & UINT32_MAX : parts[1]; }
  Size size(int64_t axis) const { return parts[0].size(axis); }

  Entries map(llvm::function_ref<Tensor(Tensor)> change) const {
    return {llvm::map_to_vector(parts, change)};
  }
  Entries with(const Entries &other, llvm::function_ref<Tensor(Tensor, Tensor)> join) const {
    return {llvm::map_to_vector(llvm::zip(parts, other.parts),
                                [&](auto pair) { return std::apply(join, pair); })};
  }
  Tensor operator<(const Entries &other) const {
    Tensor isLess = parts[0] < other.parts[0];
    if (parts.size() == 1)
      return isLess;
    return isLess | (equal(parts[0], other.parts[0]) & (parts[1] < other.parts[1]));
  }
};

} // namespace

static Entries choose(Tensor condition, const Entries &onTrue, const Entries &onFalse) {
  return onTrue.with(onFalse, [&](Tensor a, Tensor b) { return select(condition, a, b); });
}

/// Sorts the last axis by a bitonic network, in the form in which every exchange puts the lesser
/// element first. An element whose partner lies beyond the end just stays, so any length will do.
static Entries sortAnyLength(const Entries &entries) {
  Size size = entries.size(-1), rounds;
  Ints masks;
  for (int64_t run = 1; run < std::min(size.most(), Symbol::kNoBound); run *= 2) {
    size_t before = masks.size();
    masks.push_back(2 * run - 1);
    for (int64_t distance = run / 2; distance > 0; distance /= 2)
      masks.push_back(distance);
    rounds += isLess(run, size) * (masks.size() - before);
  }
  if (masks.empty())
    return entries;
  Tensor like = entries.parts[0];
  return {scan(entries.parts, narrow(sizesTensor(like.builder(), masks), 0, 0, rounds), false,
               [&](ArrayRef<Tensor> state, ArrayRef<Tensor> mask) {
                 Tensor place = indexAlong(like, -1);
                 Tensor partner = broadcast(place ^ mask[0], like.shape());
                 Entries own{Tensors(state)};
                 Entries other = own.map([&](Tensor x) { return gather(x, partner, -1); });
                 Tensor swaps = ((other < own) ^ (partner < place)) & (partner < size);
                 return choose(swaps, other, own).parts;
               })};
}

static std::pair<Entries, Entries> halves(const Entries &entries, int64_t axis) {
  Size half = floorDiv(entries.size(axis), 2);
  return {entries.map([&](Tensor x) { return narrow(x, axis, 0, half); }),
          entries.map([&](Tensor x) { return narrow(x, axis, half, half); })};
}

/// Sorts a first axis that rises and then falls, and whose length is a power of two. Each round
/// compares the halves and riffles them, as Stone did, so all rounds are one kernel without
/// gathers.
static Entries sortBitonic(const Entries &entries) {
  Tensor like = entries.parts[0];
  Tensor rounds = iota(like.builder(), llvm::Log2_64(like.size(0).fixed()));
  return {scan(entries.parts, rounds, false, [&](ArrayRef<Tensor> state, auto) {
    auto [a, b] = halves({Tensors(state)}, 0);
    Tensor isOrdered = a < b;
    return choose(isOrdered, a, b)
        .with(choose(isOrdered, b, a),
              [&](Tensor low, Tensor high) { return reshape(stack({low, high}, 1), like.shape()); })
        .parts;
  })};
}

/// At least the k least along the last axis, in order. Sorted runs lie side by side, as
/// [length, runs, rows...], and are merged in pairs. Once they hold k, a merge keeps the lesser
/// half.
static Entries leastOfFixedLength(const Entries &entries, int64_t k) {
  Entries runs = entries.map([](Tensor x) { return unsqueeze(moveAxis(x, -1, 0), 0); });
  while (runs.size(1) != 1) {
    if (runs.size(1).fixed() % 2 != 0)
      runs = runs.map([](Tensor x) {
        Ints none(x.rank(), 0);
        return pad(x, identity(x.builder(), x.dtype(), Combiner::Min), none, setAxes(none, 1, 1));
      });
    auto [rising, other] = halves(runs, 1);
    Entries falling = other.map([](Tensor x) { return reverse(x, 0); });
    runs = sortBitonic(runs.size(0).fixed() >= k ? choose(rising < falling, rising, falling)
                                                 : rising.with(falling, [](Tensor a, Tensor b) {
                                                     return concat({a, b}, 0);
                                                   }));
  }
  return runs.map([](Tensor x) { return moveAxis(squeeze(x, 1), 0, -1); });
}

/// The `k`-th least of each row, which is `lowest` or up to 2^`bits` - 1 more. Each bit takes one
/// count of the keys below a guess.
static Tensor kthLeast(Tensor keys, int64_t k, const Operand &lowest, int64_t bits) {
  Builder &builder = keys.builder();
  Tensor steps = full(builder, keys.dtype(), {}, 1) << cast(iota(builder, bits), keys.dtype());
  Tensor start = full(builder, keys.dtype(), join({keys.shape().drop_back(), 1}), 0) + lowest;
  return scan(start, steps, /*reverse=*/true, [&](auto known, auto step) {
    Tensor guess = known[0] + step[0];
    Tensor below = unsqueeze(sum(cast(keys < guess, keys.dtype()), -1), -1);
    return Tensors{select(below < k, guess, known[0])};
  })[0];
}

/// The places of the k least `keys` along the last axis, in the order of the places. That takes
/// time in proportion to the keys, however large k is.
static Tensor placesOfLeast(Tensor keys, int64_t k) {
  Builder &builder = keys.builder();
  Tensor lowest = identity(builder, keys.dtype(), Combiner::Max);
  Tensor last = kthLeast(keys, k, lowest, infoOf(keys.dtype()).bits);
  // Of the keys that equal the last, the earliest count.
  int64_t size = keys.size(-1).fixed();
  Tensor ranks = select(
      keys < last, 0, select(keys > last, size + 1, cast(indexAlong(keys, -1) + 1, keys.dtype())));
  Tensor isTaken = ranks <= kthLeast(ranks, k, 0, llvm::Log2_64(size) + 1);
  Sizes shape = setAxes(keys.shape(), keys.rank() - 1, k);
  Tensor places = positionsOfSet(flattened(isTaken), product(shape));
  return reshape(places, shape) % size;
}

/// The `indices` of the k least `keys` along the last axis. They must rise, if k is large. Unless
/// the result `isSorted`, they then still do.
static Tensor chooseLeast(Tensor keys, Tensor indices, const Size &k, bool isSorted) {
  constexpr int64_t kManyKeys = 64;
  bool isFixed = Sizes{keys.size(-1), k}.isFixed();
  if (isFixed && k.fixed() > kManyKeys && keys.size(-1).fixed() < INT32_MAX &&
      (!isSorted || keys.size(-1).fixed() > static_cast<int64_t>(llvm::PowerOf2Ceil(k.fixed())))) {
    Tensor places = placesOfLeast(keys, k.fixed());
    indices = gather(broadcast(indices, keys.shape()), places, -1);
    if (!isSorted)
      return indices;
    keys = gather(keys, places, -1);
  }
  Entries entries = Entries::of(keys, indices);
  entries = isFixed ? leastOfFixedLength(entries, k.fixed()) : sortAnyLength(entries);
  return entries.map([&](Tensor x) { return narrow(x, -1, 0, k); }).indices();
}

/// The k least keys lie in the k chunks whose least keys are least. So one pass over a long axis
/// leaves only about the root of its length to choose from.
static Tensor indicesOfLeastKeys(Tensor keys, const Size &k, bool isSorted) {
  if (k == 1)
    return indexOfExtreme(Combiner::Min, keys, -1);
  Size size = keys.size(-1);
  auto width =
      Sizes{size, k}.isFixed() ? static_cast<int64_t>(std::sqrt(size.fixed() / k.fixed())) : 0;
  constexpr int64_t kLeastWidth = 3;
  if (width < kLeastWidth)
    return chooseLeast(keys, indexAlong(keys, -1), k, isSorted);

  Size chunks = ceilDiv(size, width);
  Sizes rows = keys.shape().drop_back();
  keys = padLastAxes(keys, identity(keys.builder(), keys.dtype(), Combiner::Min), 0,
                     chunks * width - size);
  Tensor leaders = reduce(Combiner::Min, reshape(keys, join({rows, {chunks, width}})), -1);
  Tensor starts = unsqueeze(indicesOfLeastKeys(leaders, k, /*isSorted=*/false), -1) * width;
  Tensor candidates = reshape(starts + iota(keys.builder(), width), join({rows, k * width}));
  return chooseLeast(gather(keys, candidates, -1), candidates, k, isSorted);
}

Tensor indicesOfBest(Combiner combiner, Tensor x, int64_t axis, const Size &k) {
  axis = normalizeAxis(axis, x.rank());
  if (k.least() > x.size(axis).most() || k.most() < 0)
    refuse("k is ", k, ", but axis ", axis, " has ", x.size(axis), " elements");
  requireAtLeast(x.builder(), x.size(axis), k, "to take so many of its elements");
  if (k == 0)
    return full(x.builder(), DType::Int64, setAxes(x.shape(), axis, 0), 0);
  Tensor keys = sortKeys(moveAxis(x, axis, -1));
  return moveAxis(
      indicesOfLeastKeys(combiner == Combiner::Max ? ~keys : keys, k, /*isSorted=*/true), -1, axis);
}

} // namespace benday::importing
