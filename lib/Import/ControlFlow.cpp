// If, Loop, Scan and Call, and writing a weight for later calls.

#include "LastingState.h"
#include "Operators.h"

#include "benday/Dialect/Folding.h"

namespace benday {

constexpr int64_t kDigitBase = 64;
constexpr int kDigitCount = 4;
constexpr int64_t kMostTrips = kDigitBase * kDigitBase * kDigitBase * kDigitBase;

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

/// Makes a trip for each of `iterations`, but skips `body` once the first state is false.
static Tensors repeatWhile(Node &n, Tensor iterations, ArrayRef<Tensor> start,
                           llvm::function_ref<Tensors(Tensor, ArrayRef<Tensor>)> body) {
  return n.scanOverGraph(start, iterations, [&](ArrayRef<Tensor> states, auto steps) {
    return ifElse(
        states[0], [&] { return body(steps[0], states); }, [&] { return Tensors(states); });
  });
}

/// One iteration on the condition and the states. Without `heedsCondition`, it stays true.
static Tensors iterate(Node &n, Tensor iteration, ArrayRef<Tensor> states, bool heedsCondition) {
  Tensors next = importLoopBody(n, iteration, states.drop_front());
  next.truncate(states.size());
  next[0] = heedsCondition ? reshape(next[0], {}) : states[0];
  return next;
}

static Tensors loopWithExit(Node &n, Tensor iterations, Tensor condition) {
  Tensors start{condition};
  llvm::append_range(start, n.inputs(2));
  Tensors results = repeatWhile(n, iterations, start, [&](Tensor step, ArrayRef<Tensor> states) {
    return iterate(n, step, states, /*heedsCondition=*/true);
  });
  return Tensors(ArrayRef(results).drop_front());
}

/// A loop with no useful bound. It has a nested loop for each digit of the iteration's number, so
/// once it has stopped, it skips a few hundred trips and not millions.
static Tensors loopOverDigits(Node &n, Tensor number, int digits, ArrayRef<Tensor> states) {
  if (digits == 0) {
    Tensors next = iterate(n, number, states, n.hasInput(1));
    if (n.hasInput(0))
      next[0] = next[0] & (number + 1 < cast(reshape(n.input(0), {}), DType::Int64));
    return next;
  }
  return repeatWhile(n, iota(n.builder(), kDigitBase), states, [&](Tensor digit, auto sofar) {
    return loopOverDigits(n, number * kDigitBase + digit, digits - 1, sofar);
  });
}

static Tensors openLoop(Node &n) {
  if (n.outputCount() > n.inputCount() - 2 || (!n.hasInput(0) && !n.hasInput(1)))
    refuse("this loop needs a trip count, of at most ", kMostTrips, "; export the model with one");
  Tensors states{n.hasInput(1) ? reshape(n.input(1), {}) : full(n.builder(), DType::Bool, {}, 1)};
  if (n.hasInput(0))
    states[0] = states[0] & (reshape(n.input(0), {}) > 0);
  llvm::append_range(states, n.inputs(2));
  states = loopOverDigits(n, full(n.builder(), DType::Int64, {}, 0), kDigitCount, states);
  check(~states[0], text("the loop has not ended after ", kMostTrips, " trips"));
  return Tensors(ArrayRef(states).drop_front());
}

static Tensors loop(Node &n) {
  // Only outputs with an entry for each trip need the count while compiling.
  bool hasSequences = n.outputCount() > n.inputCount() - 2;
  bool isCounted =
      n.hasInput(0) && (hasSequences || traceSizes(n.input(0).value()) || n.isConstant(n.input(0)));
  Ints trips = isCounted ? n.constantSizes(0) : Ints();
  if (trips.size() != 1 || trips[0] > kMostTrips)
    return openLoop(n);
  Tensor iterations =
      iota(n.builder(), trips[0] == kExtent ? kExtent : std::max<int64_t>(trips[0], 0));
  Tensors start = n.inputs(2);
  Tensor condition = n.hasInput(1) ? reshape(n.input(1), {}) : Tensor();
  auto isTrue = [](Tensor flag) { return traceSizes(flag.value()) == Ints{1}; };
  if (condition && !isTrue(condition)) {
    if (!hasSequences)
      return loopWithExit(n, iterations, condition);
    if (!n.constantInt(1))
      iterations = iota(n.builder(), 0);
  }

  bool mayStop = false;
  Tensors results = n.scanOverGraph(start, iterations, [&](ArrayRef<Tensor> states, auto steps) {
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

/// After `length` steps, if that is given, the states stay as they are and the outputs are zeros.
static Tensors scanGraph(Node &n, ArrayRef<Tensor> inputs, llvm::StringRef directions,
                         Tensor length = {}) {
  auto count = n.attr<int64_t>("num_scan_inputs");
  if (count < 1 || count > std::ssize(inputs))
    refuse("num_scan_inputs should lie between 1 and ", inputs.size());
  ArrayRef<Tensor> start = inputs.drop_back(count);
  Tensors sequences;
  for (auto [x, axis, isReversed] :
       llvm::zip(inputs.take_back(count), perSequence(n, "scan_input_axes", count),
                 perSequence(n, directions, count))) {
    Tensor steps = moveAxis(x, axis, 0);
    if (isReversed)
      steps = length ? take(steps, length - 1 - iota(n.builder(), steps.size(0)), 0)
                     : reverse(steps, 0);
    sequences.push_back(steps);
  }
  if (length)
    sequences.push_back(iota(n.builder(), sequences.front().size(0)) < length);

  Tensors results = n.scanOverGraph(start, sequences, [&](ArrayRef<Tensor> states, auto steps) {
    Tensors arguments(states);
    llvm::append_range(arguments, steps.take_front(count));
    Tensors next = n.importGraph("body", arguments);
    if (length)
      for (auto [index, y] : llvm::enumerate(next))
        y = select(steps.back(), y, index < states.size() ? Operand(states[index]) : 0);
    return next;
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
  Tensors inputs{n.input(1)};
  llvm::append_range(inputs, n.inputs(2));
  if (!n.hasInput(0))
    return n.scanOverGraph({}, inputs,
                           [&](auto, auto row) { return scanGraph(n, row, "directions"); });

  int64_t steps = inputs.back().size(1);
  requireFixed(steps, "scanning part of an axis");
  Tensor lengths = integerVector(n.input(0), inputs.back().size(0), "the input sequence_lens");
  check((lengths >= 0) & (lengths <= steps), "a sequence length is out of range");
  inputs.push_back(lengths);
  return n.scanOverGraph({}, inputs, [&](auto, auto row) {
    return scanGraph(n, row.drop_back(), "directions", row.back());
  });
}

static Tensors call(Node &n) {
  Tensors results = n.importGraph("callee", n.inputs());
  if (std::ssize(results) != n.outputCount())
    refuse("its graph gives ", results.size(), " outputs, but the node has ", n.outputCount());
  return results;
}

static Tensor copyToWeight(Node &n) {
  Tensor weight = n.input(0), value = n.input(1);
  requireShape(value, weight.shape(), "the new value");
  if (value.dtype() != weight.dtype())
    refuse("the new value is ", infoOf(value.dtype()).name, "; add a Cast to ",
           infoOf(weight.dtype()).name);
  if (!n.lastingState().holds(weight))
    refuse("its first input cannot be written; make it an initializer of the main graph");
  n.lastingState().store(weight, value);
  return value;
}

void addControlFlowOperators(OperatorTable &ops) {
  ops.add("If", 1, branch);
  ops.add("Loop", 1, loop);
  ops.add("Scan", 8, scanEachOfBatch);
  ops.add("Scan", 9, [](Node &n) { return scanGraph(n, n.inputs(), "scan_input_directions"); });

  ops.addGraphcore("Call", call);
  ops.addGraphcore("CopyVarUpdate", copyToWeight);
}

} // namespace benday
