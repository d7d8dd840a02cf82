// NonMaxSuppression. Each turn takes the best box that is left, for all classes at once, and drops
// those that overlap it. A turn passes over all candidates, so they are first made few.

#include "Operators.h"

namespace benday::importing {

namespace {

/// Scores are [batch, class, box], as `sortKeys` gives them.
class Suppression {
public:
  explicit Suppression(Node &n)
      : n(n), keys(sortKeys(n.input(1))), gone(identity(n.builder(), keys.dtype(), Combiner::Max)),
        boxes(withShape(n.input(0), {keys.size(0), keys.size(2), 4}, "the input \"boxes\"")),
        areCentred(n.attr("center_point_box", 0)) {
    if (n.hasInput(4))
      keys = select(n.input(1) > scalar(4), keys, gone);
    if (n.hasInput(2) && n.isConstant(n.input(2)))
      wanted = std::clamp<int64_t>(n.constantInt(2), 1, INT32_MAX);
  }

  /// For each class, the boxes in the order in which they are taken, and then -1.
  Tensor picks() {
    constexpr int64_t kBoxesPerPick = 8;
    if (product(keys.shape().take_front(2)) != 1 || !keys.size(2).isFixed() ||
        keys.size(2).fixed() < kBoxesPerPick * std::max(wanted, kLeastWanted))
      return n.hasInput(4) ? pickAmongFew(keys, kOpen) : pickAmongAll(keys, boxes, kOpen);

    // The best few boxes mostly suffice, and they are taken just as they would be among all.
    Tensor cut = cutBelowTheBest();
    Tensor first = pickAmongFew(select(keys >= cut, keys, gone), wanted);
    Tensor isShort = (cut > gone) & (pick(reshape(first, first.size(2)), 0, wanted - 1) < 0);
    return ifElse(
        isShort, [&] { return Tensors{pickAmongAll(keys, boxes, wanted)}; },
        [&] { return Tensors{first}; })[0];
  }

private:
  static constexpr int64_t kLeastWanted = 32;

  Tensor scalar(int64_t input) const { return reshape(n.input(input), {}); }

  /// A key that about twice as many boxes reach as are wanted: the best of each of so many groups
  /// is found, and two thirds of those reach it. It is `gone` if there are few boxes anyway.
  Tensor cutBelowTheBest() const {
    int64_t groups = 2 * std::max(wanted, kLeastWanted);
    Size size = keys.size(2), each = floorDiv(size, groups);
    Tensor all = reshape(keys, size);
    auto find = [&] {
      Tensor best =
          reduce(Combiner::Max, reshape(narrow(all, 0, 0, each * groups), {each, groups}), 0);
      Tensor rank = sum(cast(unsqueeze(best, 1) >= best, DType::Int32), 0);
      return Tensors{reduce(Combiner::Max, select(rank >= 2 * groups / 3, best, gone), 0)};
    };
    return ifElse(sum(cast(all > gone, DType::Int32), 0) > groups, find,
                  [&] { return Tensors{gone}; })[0];
  }

  /// Leaves out the boxes that are gone: first those of all classes, and then those of each.
  Tensor pickAmongFew(Tensor some, const Size &turns) {
    Tensor kept = positionsOfFew(reduce(Combiner::Max, some > gone, {0, 1}), some);
    Sizes classes = some.shape().take_front(2);
    Tensor places = broadcast(kept, join({classes, kept.size(0)}));
    some = take(some, kept, 2);
    Tensor corners = take(boxes, kept, 1);
    if (classes.back() != 1 && kept.size(0) != 0) {
      Tensor own = placesOfEachClass(some > gone, {some, kept});
      some = select(own < 0, gone, gather(some, own, 2));
      places = take(kept, own, 0);
      corners =
          gather(broadcast(unsqueeze(corners, 1), join({classes, corners.shape().drop_front()})),
                 broadcast(unsqueeze(own, 3), join({own.shape(), 4})), 2);
    }
    if (some.size(2) == 0)
      return full(n.builder(), DType::Int64, join({classes, turns.isOpen() ? 0 : turnsFor(turns)}),
                  -1);
    Tensor chosen = pickAmongAll(some, corners, turns);
    // There may be no candidate to look up.
    return select(chosen < 0, -1, gather(padLastAxes(places, 0, {0}, {1}), chosen, 2));
  }

  /// As `selectPositions`, but many flags are first looked at four at a time.
  Tensor positionsOfFew(Tensor flags, Tensor kept) {
    constexpr int64_t kManyFlags = 2048, kGroup = 4;
    if (flags.size(0).least() < kManyFlags)
      return selectPositions(n, flags, {kept});
    Size count = ceilDiv(flags.size(0), kGroup);
    Tensor bytes = padLastAxes(cast(flags, DType::UInt8), 0, 0, count * kGroup - flags.size(0));
    Tensor groups = words(bytes, kGroup),
           some = selectPositions(n, ~equal(groups, 0), {kept, groups});
    Tensor within = iota(n.builder(), kGroup);
    Tensor isSet =
        ~equal(unsqueeze(take(groups, some, 0), 1) & 0xFF << 8 * cast(within, DType::Int32), 0);
    Tensor found = selectPositions(n, flattened(isSet), {kept, some});
    return take(some, found / kGroup, 0) * kGroup + found % kGroup;
  }

  /// For each class the places of its set flags, and then -1 up to the count of the fullest.
  Tensor placesOfEachClass(Tensor flags, Tensors kept) {
    Sizes classes = flags.shape().take_front(2);
    Tensors counted =
        scan(full(n.builder(), DType::Int32, classes, 0), cast(moveAxis(flags, 2, 0), DType::Int32),
             false, [](auto sofar, auto step) {
               return Tensors{sofar[0] + step[0], select(step[0] > 0, sofar[0] + 1, 0)};
             });
    kept.push_back(counted[1]);
    Size width = n.sizeFromData(cast(reduce(Combiner::Max, counted[0], {0, 1}), DType::Int64),
                                flags.size(2), kept);
    // Those that are not set all go to one more place, before the others.
    Tensor targets = cast(moveAxis(counted[1], 0, 2), DType::Int64);
    Tensor places =
        scatter(Combiner::Last, full(n.builder(), DType::Int64, join({classes, width + 1}), -1),
                targets, broadcast(indexAlong(flags, 2), flags.shape()), 2);
    return narrow(places, 2, 1, width);
  }

  /// Exporters allow as many picks as there are boxes, so turns go in rounds, which are skipped
  /// once no box is left.
  static int64_t turnsInRound(const Size &turns) {
    constexpr int64_t kMost = 16;
    int64_t most = std::clamp<int64_t>(turns.most(), 1, INT32_MAX);
    return llvm::divideCeilSigned(most, llvm::divideCeilSigned(most, kMost));
  }
  static Size turnsFor(const Size &turns) {
    return ceilDiv(turns, turnsInRound(turns)) * turnsInRound(turns);
  }

  /// Of each box its two lower and two upper bounds, and its area. The boxes may be those of each
  /// class, or of all.
  Tensors boundsOf(Tensor corners) const {
    auto column = [&](int64_t index) {
      return corners.rank() == 3 ? unsqueeze(pick(corners, 2, index), 1) : pick(corners, 3, index);
    };
    Tensor a = column(0), b = column(1), c = column(2), d = column(3);
    Tensors bounds = areCentred ? Tensors{a - c / 2, b - d / 2, a + c / 2, b + d / 2}
                                : Tensors{min(a, c), min(b, d), max(a, c), max(b, d)};
    bounds.push_back((bounds[2] - bounds[0]) * (bounds[3] - bounds[1]));
    return bounds;
  }

  /// Whether the intersection over union of each box with the `chosen` one is too large.
  Tensor overlaps(ArrayRef<Tensor> bounds, Tensor chosen) const {
    Tensors own = llvm::map_to_vector(bounds, [&](Tensor all) { return gather(all, chosen, 2); });
    auto shared = [&](int axis) {
      return relu(min(bounds[axis + 2], own[axis + 2]) - max(bounds[axis], own[axis]));
    };
    Tensor common = shared(0) * shared(1);
    return (common > 0) &
           (common / (bounds[4] + own[4] - common) > (n.hasInput(3) ? Operand(scalar(3)) : 0));
  }

  /// If `turns` is open, there are no more than the boxes allow.
  Tensor pickAmongAll(Tensor some, Tensor corners, Size turns) const {
    if (turns.isOpen())
      turns = smaller(some.size(2), wanted);
    Tensors bounds = boundsOf(corners);
    Tensor places = cast(indexAlong(some, 2), DType::Int32);
    auto takeBest = [&](ArrayRef<Tensor> left, ArrayRef<Tensor> turn) {
      Tensor most = reduceKeepingAxes(Combiner::Max, left[0], 2);
      Tensor best =
          reduceKeepingAxes(Combiner::Min, select(equal(left[0], most), places, INT32_MAX), 2);
      Tensor chosen = cast(best, DType::Int64), isTaken = (most > gone) & (turn[0] < scalar(2));
      return Tensors{select(overlaps(bounds, chosen) | equal(places, best), gone, left[0]),
                     squeeze(select(isTaken, chosen, -1), 2)};
    };
    int64_t perRound = turnsInRound(turns);
    Sizes classes = some.shape().take_front(2);
    Tensor rounds =
        reshape(iota(n.builder(), turnsFor(turns)), {ceilDiv(turns, perRound), perRound});
    Tensor none = full(n.builder(), DType::Int64, join({perRound, classes}), -1);
    Tensor chosen = scan(some, rounds, false, [&](ArrayRef<Tensor> left, ArrayRef<Tensor> round) {
      return ifElse((reduce(Combiner::Max, left[0], {0, 1, 2}) > gone) &
                        (pick(round[0], 0, 0) < scalar(2)),
                    [&] { return scan(left, round, false, takeBest); },
                    [&] { return Tensors{left[0], none}; });
    })[1];
    return moveAxis(reshape(chosen, join({turnsFor(turns), classes})), 0, 2);
  }

  Node &n;
  Tensor keys, gone, boxes;
  bool areCentred;
  int64_t wanted = INT32_MAX;
};

} // namespace

static Tensor nonMaxSuppression(Node &n) {
  requireRank(n.input(1), 3, 3);
  Suppression suppression(n);
  Tensor picks = n.hasInput(2) && product(n.input(1).shape()) != 0 ? suppression.picks() : Tensor();
  if (!picks || picks.size(2) == 0)
    return full(n.builder(), DType::Int64, {0, 3}, 0);
  Tensor all = flattened(picks);
  Tensor positions = selectPositions(n, all >= 0, {all});
  Tensors columns = unravel(positions, picks.shape());
  columns.back() = take(all, positions, 0);
  return stack(columns, 1);
}

void addSuppressionOperators(OperatorTable &ops) {
  ops.add("NonMaxSuppression", 10, nonMaxSuppression);
}

} // namespace benday::importing
