// If, Loop and Scan.

#include "Operators.h"

#include "benday/Dialect/Folding.h"

namespace benday {

static Tensors branch(Node &n) {
  n.ignore("then_branch");
  n.ignore("else_branch");
  Tensor condition = n.input(0);
  // The branch not taken often makes no sense for these shapes.
  if (traceSizes(condition.value()) || n.isConstant(condition))
    return n.importGraph(n.constantInt(0) ? "then_branch" : "else_branch");
  try {
    return ifElse(
        condition, [&] { return n.importGraph("then_branch"); },
        [&] { return n.importGraph("else_branch"); });
  } catch (const Error &) {
    // If knowing the condition is within reach, ask for that; otherwise the first refusal stands.
    try {
      n.constantInts(0);
    } catch (const NeedsValues &) {
      throw;
    } catch (const NeedsFixedExtent &) {
      throw;
    } catch (const Error &) { // NOLINT(bugprone-empty-catch)
    }
    throw;
  }
}

static Tensors importLoopBody(Node &n, Tensor iteration, ArrayRef<Tensor> states) {
  // In an iteration that runs, the condition is true.
  Tensors arguments{iteration, full(n.builder(), DType::Bool, {}, 1)};
  llvm::append_range(arguments, states);
  Tensors results = n.importGraph("body", arguments);
  if (results.size() <= states.size())
    refuse("its body should give a condition and ", states.size(), " states");
  return results;
}

/// A loop that may stop early still makes every trip, but skips its body once it has stopped.
static Tensors loopWithExit(Node &n, Tensor iterations, Tensor condition) {
  Tensors start{condition};
  llvm::append_range(start, n.inputs(2));
  Tensors results = scan(start, iterations, false, [&](ArrayRef<Tensor> states, auto steps) {
    auto iterate = [&] {
      Tensors next = importLoopBody(n, steps[0], states.drop_front());
      next.truncate(states.size());
      next[0] = reshape(next[0], {});
      return next;
    };
    return ifElse(states[0], iterate, [&] { return Tensors(states); });
  });
  return Tensors(ArrayRef(results).drop_front());
}

static Tensors loop(Node &n) {
  constexpr int64_t mostTrips = 1 << 24;
  Ints trips = n.hasInput(0) ? n.constantSizes(0) : Ints();
  if (trips.size() != 1 || trips[0] > mostTrips)
    refuse("a loop needs a trip count, of at most ", mostTrips, "; export the model with one");
  Tensor iterations =
      iota(n.builder(), trips[0] == kExtent ? kExtent : std::max<int64_t>(trips[0], 0));
  Tensors start = n.inputs(2);
  bool hasSequences = n.outputCount() > std::ssize(start);
  Tensor condition = n.hasInput(1) ? reshape(n.input(1), {}) : Tensor();
  auto isTrue = [](Tensor flag) { return traceSizes(flag.value()) == Ints{1}; };
  if (condition && !isTrue(condition)) {
    if (!hasSequences)
      return loopWithExit(n, iterations, condition);
    if (!n.constantInt(1))
      iterations = iota(n.builder(), 0);
  }

  bool mayStop = false;
  Tensors results = scan(start, iterations, false, [&](ArrayRef<Tensor> states, auto steps) {
    Tensors next = importLoopBody(n, steps[0], states);
    mayStop = condition && !isTrue(next[0]);
    if (mayStop && hasSequences)
      check(next[0] | equal(steps[0] + 1, reshape(sizesTensor(n.builder(), trips), {})),
            "the loop stops before its trip count, which would shorten its outputs");
    return Tensors(ArrayRef(next).drop_front());
  });
  if (!mayStop || hasSequences)
    return results;
  results.front().value().getDefiningOp()->erase();
  return loopWithExit(n, iterations, condition);
}

/// An attribute with one entry for each of `count` sequences, all 0 by default.
static Ints perSequence(Node &n, llvm::StringRef name, size_t count) {
  Ints values = n.attr(name, Ints(count, 0));
  if (values.size() != count)
    refuse(name.str(), " should have ", count, " entries");
  return values;
}

static Tensors scanGraph(Node &n, ArrayRef<Tensor> inputs, llvm::StringRef directions) {
  int64_t count = n.attr<int64_t>("num_scan_inputs");
  if (count < 1 || count > std::ssize(inputs))
    refuse("num_scan_inputs should lie between 1 and ", inputs.size());
  ArrayRef<Tensor> start = inputs.drop_back(count);
  Tensors sequences;
  for (auto [x, axis, isReversed] :
       llvm::zip(inputs.take_back(count), perSequence(n, "scan_input_axes", count),
                 perSequence(n, directions, count)))
    sequences.push_back(moveAxis(isReversed ? reverse(x, axis) : x, axis, 0));

  Tensors results = scan(start, sequences, false, [&](ArrayRef<Tensor> states, auto steps) {
    return n.importGraph("body",
                         llvm::to_vector_of<Tensor>(llvm::concat<const Tensor>(states, steps)));
  });
  auto outputs = llvm::MutableArrayRef(results).drop_front(start.size());
  for (auto [y, axis, isReversed] :
       llvm::zip(outputs, perSequence(n, "scan_output_axes", outputs.size()),
                 perSequence(n, "scan_output_directions", outputs.size())))
    y = moveAxis(isReversed ? reverse(y, 0) : y, 0, axis);
  return results;
}

/// In opset 8, every input and output of a Scan has a batch axis in front.
static Tensors scanEachOfBatch(Node &n) {
  if (n.hasInput(0))
    refuse("the input \"sequence_lens\" is not supported; export the model with opset 9 or later");
  Tensors inputs{n.input(1)};
  llvm::append_range(inputs, n.inputs(2));
  return scan({}, inputs, false, [&](auto, auto row) { return scanGraph(n, row, "directions"); });
}

void addControlFlowOperators(OperatorTable &ops) {
  ops.add("If", 1, branch);
  ops.add("Loop", 1, loop);
  ops.add("Scan", 8, scanEachOfBatch);
  ops.add("Scan", 9, [](Node &n) { return scanGraph(n, n.inputs(), "scan_input_directions"); });
}

} // namespace benday
