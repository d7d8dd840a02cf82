// Connectionist temporal classification: the loss, and the search for the likeliest labels.

#include "Operators.h"

namespace benday::importing {

/// The logarithm of a probability of 0. Unlike -infinity, it keeps differences and gradients
/// finite.
constexpr double kImpossible = -1e30;
constexpr double kInfinity = std::numeric_limits<double>::infinity();

static Tensor isImpossible(Tensor logProbability) { return logProbability < kImpossible / 2; }

/// The sum of probabilities that are given, like the result, as logarithms.
static Tensor logAdd(ArrayRef<Tensor> terms) {
  Tensor peak = terms.front();
  for (Tensor term : terms.drop_front())
    peak = max(peak, term);
  peak = detach(peak);
  return peak + log(addAll(llvm::map_to_vector(terms, [&](Tensor x) { return exp(x - peak); })));
}

namespace {

/// What both operators take.
struct Frames {
  Frames(Node &n, int64_t lengthsInput) : blank(n.attr("blank", 0)) {
    requireRank(n.input(0), 3, 3);
    if (!n.input(0).isFloat())
      refuse("the log-probabilities are ", infoOf(n.input(0).dtype()).name, "; add a Cast");
    scores = max(n.input(0), kImpossible);
    if (blank < 0 || blank >= scores.size(2).fixed("the number of classes"))
      refuse("blank is ", blank, ", but there are ", scores.size(2), " classes");
    Tensor lengths = integerVector(n.input(lengthsInput), scores.size(1), "the input of lengths");
    check((lengths >= 0) & (lengths <= scores.size(0)),
          "an input length is negative, or more than the input has steps");
    counts = unsqueeze(indexAlong(pick(scores, 2, 0), 0) < lengths, 2);
  }

  int64_t blank;
  /// [steps, batch, classes].
  Tensor scores;
  /// [steps, batch, 1]: whether the step lies within its sequence.
  Tensor counts;
};

} // namespace

/// The forward recursion over the targets with a blank before, between and after their labels.
static Tensor ctcLoss(Node &n) {
  Frames frames(n, 2);
  Tensor scores = frames.scores;
  Size batch = scores.size(1);
  requireRank(n.input(1), 2, 2);
  Size longest = n.input(1).size(1);
  Tensor targets = withShape(n.input(1), {batch, longest}, "the input of targets");
  targets =
      reshape(integerVector(targets, batch * longest, "the input of targets"), targets.shape());
  Tensor lengths = unsqueeze(integerVector(n.input(3), batch, "the input of target lengths"), 1);
  check((lengths >= 0) & (lengths <= longest),
        "a target length is negative, or more than the targets have labels");
  targets = select(indexAlong(targets, 1) < lengths, targets, frames.blank);
  checkLabels(targets, scores.size(2));

  Tensor path = longest != 0 ? pad(targets, frames.blank, {0, 1}, {0, 1}, {0, 1})
                             : full(n.builder(), DType::Int64, {batch, 1}, frames.blank);
  auto shifted = [&](Tensor x, int64_t count, const Operand &filler) {
    return padLastAxes(x, filler, count, -count);
  };
  Tensor maySkip = ~equal(path, shifted(path, 2, frames.blank));
  Tensor emitted = gather(scores, broadcast(path, join({scores.size(0), path.shape()})), 2);
  Tensor start = select(equal(indexAlong(path, 1), 0),
                        full(n.builder(), scores.dtype(), path.shape(), 0), kImpossible);
  Tensor alpha = scan(start, {emitted, frames.counts}, false, [&](auto states, auto steps) {
                   Tensor stay = states[0], advance = shifted(stay, 1, kImpossible);
                   Tensor skip = select(maySkip, shifted(stay, 2, kImpossible), kImpossible);
                   return Tensors{select(steps[1], logAdd({stay, advance, skip}) + steps[0], stay)};
                 }).front();

  Tensor onLabel = select(lengths > 0, gather(alpha, 2 * lengths - 1, 1), kImpossible);
  Tensor total = logAdd({onLabel, gather(alpha, 2 * lengths, 1)});
  Tensor losses = select(isImpossible(total), n.attr("zeroInfinity", 0) ? 0 : kInfinity, -total);
  if (n.attr("reduction", "Mean") == "Mean")
    losses = losses / cast(max(lengths, 1), losses.dtype());
  if (n.has("outDataType"))
    n.setResultType(0, dtypeFromOnnx(n.attr<int64_t>("outDataType")));
  return reduceLosses(n, squeeze(losses, 1));
}

namespace {

/// The labellings that a search still follows. All but `labels` are [batch, width].
struct Beam {
  static Beam of(ArrayRef<Tensor> all) { return {all[0], all[1], all[2], all[3]}; }
  Tensors tensors() const { return {labels, lengths, onBlank, onLabel}; }
  Tensor total() const { return logAdd({onBlank, onLabel}); }

  /// [batch, width, steps], with -1 after each labelling's end.
  Tensor labels;
  Tensor lengths;
  /// The log-probabilities of the alignments that end in a blank, and in the last label.
  Tensor onBlank, onLabel;
};

} // namespace

/// The rows of `x` along axis 1 that `indices`, which is [batch, count], names.
static Tensor entriesOf(Tensor x, Tensor indices) {
  Tensor spread = unsqueeze(indices, axisRange(2, x.rank()));
  return gather(x, broadcast(spread, setAxes(x.shape(), 1, indices.size(1))), 1);
}

/// The beam after one more frame of `scores`, which is [batch, classes].
static Beam advanceBeam(const Beam &beam, Tensor scores, int64_t blank) {
  Size batch = scores.size(0);
  int64_t classes = scores.size(1).fixed(), width = beam.lengths.size(1).fixed();
  Tensor place = indexAlong(beam.labels, 2);
  Tensor isLast = equal(place, unsqueeze(beam.lengths - 1, 2));
  Tensor last = reduce(Combiner::Max, select(isLast, beam.labels, -1), 2);
  Tensor total = beam.total();

  // [batch, width, classes]: each labelling with one more label. A repeat needs a blank between.
  Tensor label = iota(scores.builder(), classes);
  Tensor before =
      select(equal(label, unsqueeze(last, 2)), unsqueeze(beam.onBlank, 2), unsqueeze(total, 2));
  Tensor longer = reshape(before + unsqueeze(scores, 1), {batch, width * classes});

  // One of those may be in the beam already, which then takes over its probability.
  Tensor stems = unsqueeze(select(isLast, -1, beam.labels), 2);
  Tensor isAlive = ~isImpossible(total);
  Tensor isStem = reduce(Combiner::Min, equal(stems, unsqueeze(beam.labels, 1)), 3) &
                  unsqueeze(isAlive, 1) & unsqueeze(isAlive & (last >= 0), 2);
  Tensor stem = reduce(Combiner::Max, select(isStem, indexAlong(isStem, 2), -1), 2);
  Tensor twin = select(stem >= 0, stem * classes + last, blank);
  Tensor inherited = select(stem >= 0, gather(longer, twin, 1), kImpossible);
  Tensor repeated = beam.onLabel + gather(scores, last, 1);
  Beam same{beam.labels, beam.lengths, total + narrow(scores, 1, blank, 1),
            logAdd({repeated, inherited})};
  longer = scatter(Combiner::Last, longer, twin, fullLike(inherited, kImpossible), 1);

  // The entry for a blank stands for the labelling itself.
  Tensor isSame = equal(indexAlong(longer, 1) % classes, blank);
  Tensor ranked = select(
      isSame, entriesOf(same.total(), broadcast(indexAlong(longer, 1) / classes, longer.shape())),
      longer);
  Tensor best = indicesOfBest(Combiner::Max, ranked, 1, width);
  Beam kept = Beam::of(llvm::map_to_vector(
      same.tensors(), [&, source = best / classes](Tensor x) { return entriesOf(x, source); }));
  Tensor added = best % classes;
  Tensor grows = ~equal(added, blank);
  Tensor isNew = unsqueeze(grows, 2) & equal(place, unsqueeze(kept.lengths, 2));
  return {select(isNew, unsqueeze(added, 2), kept.labels), kept.lengths + cast(grows, DType::Int64),
          select(grows, kImpossible, max(kept.onBlank, kImpossible)),
          max(select(grows, gather(longer, best, 1), kept.onLabel), kImpossible)};
}

static Tensors ctcBeamSearch(Node &n) {
  Frames frames(n, 1);
  Tensor scores = detach(frames.scores);
  int64_t width = n.attr("beam_width", 100), paths = n.attr("top_paths", 1);
  if (paths < 1 || paths > width)
    refuse("top_paths is ", paths, " but should lie between 1 and the beam_width of ", width);

  Tensor lengths = full(n.builder(), DType::Int64, {scores.size(1), width}, 0);
  Tensor nothing = full(n.builder(), scores.dtype(), lengths.shape(), kImpossible);
  Beam empty{full(n.builder(), DType::Int64, join({lengths.shape(), scores.size(0)}), -1), lengths,
             select(equal(indexAlong(lengths, 1), 0), 0, nothing), nothing};
  Beam beam =
      Beam::of(scan(empty.tensors(), {scores, frames.counts}, false, [&](auto states, auto steps) {
        Tensors next = advanceBeam(Beam::of(states), steps[0], frames.blank).tensors();
        for (auto [state, old] : llvm::zip(next, states))
          state = select(alongAxis(steps[1], 0, old.rank()), state, old);
        return next;
      }));

  // Each step leaves the beam in order.
  Tensor total = narrow(beam.total(), 1, 0, paths);
  Tensor isAbsent = isImpossible(total);
  Tensor labels = select(unsqueeze(isAbsent, 2), 0, max(narrow(beam.labels, 1, 0, paths), 0));
  return {select(isAbsent, -kInfinity, total),
          cast(select(isAbsent, 0, narrow(beam.lengths, 1, 0, paths)), DType::UInt32),
          cast(labels, DType::UInt32)};
}

void addCtcOperators(OperatorTable &ops) {
  ops.addGraphcore("Ctc", ctcLoss);
  ops.addGraphcore("CtcBeamSearchDecoder", ctcBeamSearch);
}

} // namespace benday::importing
