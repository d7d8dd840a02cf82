// Three things suggest that an axis is time: a recurrent layer runs along it, a window is padded
// only in front along it, or an input leaves it open. Each is followed through the graph, which
// joins those that mean the same axis into one candidate.
//
// Say that x is [1, 2, steps, 5], a convolution is causal along axis 2, and a GRU runs along
// axis 3. There are two candidates. The name of axis 2 makes it time, and since that is a part of
// the GRU's batch, the GRU keeps no state. Were both axes fixed, the model would be refused.

#include "TimeChoice.h"

#include "benday/Dialect/Tensor.h"

namespace benday::edges {

using Hint = InputAxis::Hint;
using Start = TimeAxes::Start;

namespace {

/// How strongly the inputs say that a candidate is time.
enum class Claim : std::uint8_t { None, Weak, Open, Named };

struct Candidate {
  TimeAxes trace;
  SmallVector<Start> starts;
  SmallVector<const InputAxis *> inputAxes;
  /// The first recurrent layer and the first causal window along it.
  Operation *loop = nullptr;
  Operation *window = nullptr;
  bool isTime = false;

  const InputAxis &strongestAxis() const {
    return **std::ranges::max_element(inputAxes, {}, &InputAxis::hint);
  }
  Claim claim() const {
    if (inputAxes.empty())
      return Claim::None;
    Hint hint = strongestAxis().hint();
    return hint == Hint::Time ? Claim::Named : hint >= Hint::Unnamed ? Claim::Open : Claim::Weak;
  }
};

[[noreturn]] void refuseAsUnclear(const Candidate &causal, const std::string &axis,
                                  const Candidate &other) {
  refuseFor(Need::WholeSequences, describeNode(causal.window->getLoc()), ": it is causal along ",
            axis, ", but ", describeNode(other.starts.front().reason->getLoc()),
            " runs along another axis, so it is unclear which is time; export the "
            "model with the time axis of every input open and named \"steps\"");
}

class TimeChooser {
public:
  explicit TimeChooser(const StreamedGraph &graph) : graph(graph), layers(graph.loops) {}

  TimeChoice run() {
    gatherCandidates();
    setAsideLayersAcrossTime();
    if (!graph.mayMix)
      admitOtherState();
    // A layer of one step says nothing about the windows around it, since an axis of one step
    // cannot be followed through a reshape.
    bool loopsDecide = llvm::any_of(layers, [](ScanOp loop) { return loop.getLength() != 1; });
    for (Candidate &candidate : candidates)
      candidate.isTime = candidate.loop;
    if (!loopsDecide)
      chooseAmongWindows();
    // A loss may mix the steps on their way from the inputs to the first layer with state.
    if (graph.mayMix && claimOfTime() == Claim::None && hasTime())
      for (Candidate &candidate : candidates)
        candidate.isTime |= candidate.claim() >= Claim::Open && !isLikeABatch(candidate);

    SmallVector<Start> starts;
    for (const Candidate &candidate : candidates) {
      requireNoDoubt(candidate);
      if (candidate.isTime)
        llvm::append_range(starts, candidate.starts);
    }
    addLostSteps(starts);
    return {starts, layers};
  }

private:
  /// Calls `visit` for each axis of each window or padding that is padded in front.
  void forEachPadding(llvm::function_ref<void(Start, bool isCausal)> visit) const {
    for (Operation &op : graph.block)
      if (mlir::isa<ConvOp, PadOp>(op))
        for (int64_t axis : llvm::seq(std::ssize(shapeOf(op.getOperand(0)))))
          if (Sliding sliding = Sliding::of(&op, axis); sliding.low > 0)
            visit({op.getOperand(0), axis, &op},
                  sliding.high == 0 || sliding.low == sliding.reach - 1);
  }

  Candidate &candidateAt(Start start) {
    auto found = llvm::find_if(candidates, [&](const Candidate &candidate) {
      return candidate.trace.axisOf(start.value) == start.axis;
    });
    if (found != candidates.end())
      return *found;
    Candidate &added =
        candidates.emplace_back(Candidate{.trace = TimeAxes(graph, start, /*mayMix=*/true)});
    for (auto [argument, axes] : llvm::zip(graph.block.getArguments(), graph.inputs))
      if (std::optional<int64_t> axis = added.trace.axisOf(argument))
        added.inputAxes.push_back(&axes[*axis]);
    added.starts.push_back(start);
    return added;
  }

  void gatherCandidates() {
    auto add = [&](Start start, Operation *Candidate::*first) {
      Candidate &candidate = candidateAt(start);
      candidate.starts.push_back(start);
      if (!(candidate.*first))
        candidate.*first = start.reason;
    };
    for (ScanOp loop : graph.loops)
      if (!loop.getStarts())
        add({loop.getResults().back(), 0, loop}, &Candidate::loop);
    forEachPadding([&](Start start, bool isCausal) {
      if (isCausal)
        add(start, &Candidate::window);
    });
    for (auto [argument, axes] : llvm::zip(graph.block.getArguments(), graph.inputs))
      for (const InputAxis &axis : axes)
        if (axis.hint() >= Hint::Unnamed && readerOf(argument))
          candidateAt({argument, axis.axis, readerOf(argument)});
  }

  bool runsBothWays(const Candidate &candidate) const {
    auto runs = [&](bool reverse) {
      return llvm::any_of(graph.loops, [&](ScanOp loop) {
        return candidate.trace.runsAlong(loop) && loop.getReverse() == reverse;
      });
    };
    return runs(false) && runs(true);
  }

  /// Those are the layers that have in their batch a likelier axis with state of its own.
  void setAsideLayersAcrossTime() {
    for (Candidate &rival : candidates) {
      auto outranks = [&](const Candidate &other) {
        bool hasState = other.loop || other.window;
        return other.trace.axisOf(rival.loop->getResults().back()) == 1 && !runsBothWays(other) &&
               ((other.claim() > std::max(rival.claim(), Claim::Weak) &&
                 (hasState || other.trace.remembers)) ||
                (other.claim() >= std::max(rival.claim(), Claim::Weak) && hasState &&
                 runsBothWays(rival)));
      };
      if (!rival.loop || llvm::none_of(candidates, outranks))
        continue;
      rival.loop = rival.window = nullptr;
      llvm::erase_if(layers, [&](ScanOp layer) { return rival.trace.runsAlong(layer); });
    }
  }

  /// A window that looks ahead, a loop or attention is a weaker sign of time than a causal window.
  /// It counts as one where there is no other, or where the inputs say more for it.
  void admitOtherState() {
    std::optional<Claim> best;
    for (const Candidate &candidate : candidates)
      if (candidate.loop || candidate.window)
        best = std::max({best.value_or(Claim::Weak), candidate.claim()});
    if (!best && !layers.empty())
      return;
    for (Operation &op : graph.block) {
      if (auto loop = mlir::dyn_cast<ScanOp>(op); loop && !best && !loop->hasAttr(kRecurrentAttr))
        candidateAt({loop.getSequences().front(), 0, loop});
      if (!best && mlir::isa<ConvOp, PoolOp>(op))
        for (int64_t axis : axisRange(2, rankOf(op.getOperand(0))))
          if (Sliding::of(&op, axis).reach > 1)
            candidateAt({op.getOperand(0), axis, &op});
    }
    SmallVector<Candidate *> admitted;
    for (Claim claim : {Claim::Named, Claim::Open, Claim::Weak})
      for (Candidate &each : candidates)
        if (each.claim() == claim && each.trace.remembers &&
            (!best || (claim > *best && !each.trace.isMixed())) &&
            (admitted.empty() || admitted.front()->claim() == claim))
          admitted.push_back(&each);
    if (admitted.size() > 1)
      refuseFor(
          Need::WholeSequences, describeNode(admitted[0]->trace.remembers->getLoc()),
          ": it is not causal, so it is unclear whether ", admitted[0]->strongestAxis().describe(),
          " or ", admitted[1]->strongestAxis().describe(),
          " is time; export the model with the time axis of every input open and named \"steps\"");
    if (!admitted.empty())
      admitted.front()->window = admitted.front()->trace.remembers;
  }

  /// Takes every causal window, except those that the inputs put on another axis than the best.
  void chooseAmongWindows() {
    Claim best = claimOfTime();
    for (const Candidate &candidate : candidates)
      if (candidate.window)
        best = std::max(best, candidate.claim());
    for (Candidate &candidate : candidates)
      candidate.isTime |= candidate.window && candidate.claim() == best;
    for (Candidate &candidate : candidates) {
      bool isPlausible = best < Claim::Open ||
                         (candidate.claim() == Claim::Open && !sharesInputWithTime(candidate)) ||
                         (candidate.claim() == Claim::None && graph.mayMix);
      candidate.isTime |= candidate.window && isPlausible;
    }
  }

  auto chosen() const {
    return llvm::make_filter_range(candidates, [](const Candidate &each) { return each.isTime; });
  }
  bool hasTime() const { return !chosen().empty(); }

  bool isTimeLost() const {
    return llvm::any_of(chosen(), [](const Candidate &each) { return each.trace.isLost(); });
  }

  Claim claimOfTime() const {
    Claim best = Claim::None;
    for (const Candidate &candidate : chosen())
      best = std::max(best, candidate.claim());
    return best;
  }

  /// The axis of `input` that has been chosen as time, if any.
  std::optional<int64_t> timeOf(const std::string &input) const {
    for (const Candidate &candidate : chosen())
      for (const InputAxis *axis : candidate.inputAxes)
        if (axis->input == input)
          return axis->axis;
    return std::nullopt;
  }

  bool sharesInputWithTime(const Candidate &rival) const {
    return llvm::any_of(rival.inputAxes,
                        [&](const InputAxis *axis) { return timeOf(axis->input).has_value(); });
  }

  /// Whether it has no name, and stands where a batch does: first, or just after a leading time.
  bool isLikeABatch(const Candidate &rival) const {
    return !rival.window && rival.strongestAxis().hint() == Hint::Unnamed &&
           llvm::any_of(rival.inputAxes, [&](const InputAxis *axis) {
             return axis->axis == 0 || (axis->axis == 1 && timeOf(axis->input) == 0);
           });
  }

  void requireNoDoubt(const Candidate &candidate) const {
    if (!hasTime())
      return;
    Claim best = claimOfTime();
    const Candidate &time =
        *llvm::find_if(chosen(), [&](const Candidate &each) { return each.claim() == best; });
    if (candidate.claim() == Claim::None) {
      // No axis but time is both causal and of size 1.
      if (!candidate.isTime && candidate.trace.isLost() && best == Claim::Weak && !isTimeLost())
        refuseAsUnclear(candidate, "an axis of one step", time);
      return;
    }
    auto refuseAlong = [](const Candidate &wrong, const Candidate &right) {
      refuseStreaming(wrong.loop ? wrong.loop : wrong.starts.front().reason,
                      "runs along another axis than time, which seems to be " +
                          right.strongestAxis().describe());
    };
    if (candidate.isTime) {
      if (candidate.claim() == Claim::Weak && best >= Claim::Open)
        refuseAlong(candidate, time);
      return;
    }

    // An axis of another input that the graph mixes, such as the words of a prompt, is no rival.
    bool couldStream = !candidate.trace.isMixed();
    bool sharesInput = sharesInputWithTime(candidate);
    bool isOpen = candidate.claim() >= Claim::Open;
    if (isOpen && candidate.claim() > best && !isLikeABatch(candidate) &&
        (sharesInput || couldStream))
      refuseAlong(time, candidate);
    // Between two axes of one input, a layer and a window together outweigh a window alone.
    bool isOutweighed = sharesInput && time.loop && time.window && candidate.claim() <= best;
    if (candidate.window && couldStream && !isOutweighed &&
        (candidate.claim() >= best || (isOpen && !sharesInput)))
      refuseAsUnclear(candidate, candidate.strongestAxis().describe(), time);
  }

  /// Where time has shrunk to one step and was then lost in a reshape, it may be any axis of
  /// size 1.
  void addLostSteps(SmallVector<Start> &starts) const {
    if (!isTimeLost())
      return;
    // If the inputs have a single step too, a window that is not causal is taken as it stands.
    bool hasShrunk = llvm::any_of(chosen(), [](const Candidate &each) {
      return llvm::any_of(each.inputAxes,
                          [](const InputAxis *axis) { return axis->size.least() > 1; });
    });
    llvm::DenseSet<Value> timed;
    for (bool wantsCausal : {true, false})
      forEachPadding([&](Start start, bool isCausal) {
        auto reaches = [&](const Candidate &each) { return each.trace.axisOf(start.value); };
        if (isCausal == wantsCausal && (isCausal || hasShrunk) &&
            shapeOf(start.value)[start.axis] == 1 && llvm::none_of(chosen(), reaches) &&
            (timed.insert(start.value).second || isCausal))
          starts.push_back(start);
      });
  }

  const StreamedGraph &graph;
  SmallVector<ScanOp> layers;
  std::vector<Candidate> candidates;
};

} // namespace

TimeChoice chooseTime(const StreamedGraph &graph) { return TimeChooser(graph).run(); }

} // namespace benday::edges
