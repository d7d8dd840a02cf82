// If, Scan and Call, and writing a weight or a state for later calls.

#include "../LastingState.h"
#include "Operators.h"

#include "benday/Dialect/Folding.h"

namespace benday::importing {

static Items branch(Node &n) {
  n.ignore("then_branch");
  n.ignore("else_branch");
  Tensor condition = n.input(0);
  auto takenBranch = [&] { return n.constantInt(0) ? "then_branch" : "else_branch"; };
  // The branch not taken often makes no sense for these shapes.
  std::optional<Sizes> traced = traceSizes(condition.value());
  if ((traced && traced->isFixed()) || n.isConstant(condition))
    return n.importItems(takenBranch());
  bool isFormula = traced && traced->size() == 1;
  bool isData = (!isFormula || traced->front().hasSymbolFrom(Symbol::Source::Data)) &&
                n.mayBecomeSymbol(condition);
  auto makeSymbol = [&](const Size &most) { return n.makeSymbol(most); };
  Outcome both = attempt([&] {
    return ifElse(
        condition, [&] { return n.importGraph("then_branch"); },
        [&] { return n.importGraph("else_branch"); }, isData ? SymbolMaker(makeSymbol) : nullptr);
  });
  if (!both && isFormula) {
    bool holds = assumeAtLeast(n.builder(), traced->front(), 1, "for the branch that was compiled");
    return n.importItems(holds ? "then_branch" : "else_branch");
  }
  if (both || both.needs(Need::FixedSizes))
    return itemsOf(both.value());
  // The branches do not make one piece of code, so the condition has to be known.
  Outcome taken = attempt(takenBranch);
  if (!taken)
    taken.refusal().prepend(text(both.refusal().what(), "\nso only one branch can be compiled"));
  return n.importItems(taken.value());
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

  Size steps = inputs.back().size(1);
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

/// Gives the value of a carried state in this call, and the state itself, for a WriteState.
static Tensors readState(Node &n) {
  auto shape = n.attr<Ints>("shape");
  if (n.hasInput(1) && !shape.empty())
    shape.front() = n.constantInt(1);
  if (llvm::any_of(shape, [](int64_t size) { return size < 0; }))
    refuse("a state cannot have the shape ", toString(shape));
  DType dtype = dtypeFromOnnx(n.attr<int64_t>("dtype"));
  auto [state, value] = n.carry("", n.hasInput(0) ? broadcast(cast(n.input(0), dtype), shape)
                                                  : full(n.builder(), dtype, shape, 0));
  return {value, state};
}

static Tensor writeState(Node &n) {
  Tensor state = n.input(0);
  if (!n.lastingState().holds(state))
    refuse("its first input cannot be written; make it the second output of a ReadState");
  Tensor value = withShape(cast(n.input(1), state.dtype()), state.shape(), "the new value");
  n.lastingState().store(state, value);
  return value;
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

static Tensor require(Node &n) {
  check(cast(n.input(0), DType::Bool), n.attr<std::string>("message"));
  return n.input(0);
}

void addControlFlowOperators(OperatorTable &ops) {
  ops.add("If", 1, branch);
  ops.add("Scan", 8, scanEachOfBatch);
  ops.add("Scan", 9, [](Node &n) { return scanGraph(n, n.inputs(), "scan_input_directions"); });
  ops.add("ai.benday.ReadState", 1, readState);
  ops.add("ai.benday.WriteState", 1, writeState);
  ops.add("ai.benday.Detach", 1, [](Node &n) { return detach(n.input(0)); });
  ops.markAsNarrow({"ai.benday.Detach", "ai.benday.ReadState", "ai.benday.WriteState"});
  ops.add("ai.benday.Require", 1, require);

  ops.addGraphcore("Call", call);
  ops.addGraphcore("CopyVarUpdate", copyToWeight);
}

} // namespace benday::importing
