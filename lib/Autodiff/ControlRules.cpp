// Gradients of branches and loops. The backward region computes the forward one again, except for
// the costly values of a loop's steps, which are recorded. Planning drops those that no rule needs.

#include "Backward.h"

#include "mlir/IR/IRMapping.h"

namespace benday::autodiff {

/// Copies `body` to the builder's place, and sends the gradients of what it yields back through it.
/// Returns the copy of each value.
static mlir::IRMapping replayBackwards(mlir::Block &body, mlir::ValueRange arguments,
                                       ArrayRef<Tensor> seeds, Backward &inner) {
  mlir::IRMapping mapping;
  mapping.map(body.getArguments(), arguments);
  SmallVector<Operation *> copies;
  for (Operation &op : body.without_terminator())
    if (!mlir::isa<CheckOp>(op))
      copies.push_back(inner.builder.clone(op, mapping));
  auto yields = llvm::map_to_vector(body.getTerminator()->getOperands(),
                                    [&](Value value) { return mapping.lookupOrDefault(value); });
  inner.run(copies, yields, seeds);
  return mapping;
}

static SmallVector<Value> neededCaptures(Operation *op, const Backward &back) {
  return llvm::filter_to_vector(capturedBy(op), [&](Value value) { return back.needs(value); });
}

static void ifRule(IfOp op, Backward &back) {
  SmallVector<Value> captures = neededCaptures(op, back);
  Tensors seeds = llvm::map_to_vector(op.getResults(), [&](Value y) { return back.gradientOf(y); });
  auto through = [&](mlir::Region &region) {
    Backward inner(back.builder, captures);
    replayBackwards(region.front(), {}, seeds, inner);
    return llvm::map_to_vector(captures, [&](Value value) { return inner.gradientOrZeros(value); });
  };
  Tensors shares = ifElse(
      back.tensor(op.getCondition()), [&] { return through(op.getThenRegion()); },
      [&] { return through(op.getElseRegion()); });
  for (auto [value, share] : llvm::zip(captures, shares))
    back.add(value, share);
}

/// The values of a step that are cheaper to store than to compute again.
static SmallVector<Value> costlyValues(ScanOp op) {
  llvm::DenseSet<Value> varying(llvm::from_range, op.getBody()->getArguments());
  llvm::SetVector<Value> costly;
  for (Operation &inner : op.getBody()->without_terminator()) {
    if (llvm::none_of(inner.getOperands(), [&](Value value) { return varying.contains(value); }))
      continue;
    varying.insert_range(inner.getResults());
    if (mlir::isa<MatMulOp, ConvOp, SigmoidOp, TanhOp, ExpOp, Expm1Op, ErfOp, PowOp>(inner) ||
        (mlir::isa<SliceOp>(inner) && costly.contains(inner.getOperand(0))))
      costly.insert(inner.getResult(0));
  }
  return costly.takeVector();
}

/// Replaces `op` with a scan that also outputs `values` of each step.
static ScanOp record(ScanOp op, mlir::ValueRange values, Backward &back) {
  Operation *yield = op.getBody()->getTerminator();
  yield->insertOperands(yield->getNumOperands(), values);
  ScanOp recording = op.rebuild(op.getStates(), op.getSequences());
  back.replace(op, recording);
  return recording;
}

/// Sums over many steps need more precision than float16 has.
static DType sumType(Tensor x) { return widened(x.dtype()); }

static void scanRule(ScanOp op, Backward &back) {
  size_t stateCount = op.getStates().size();
  size_t resultCount = op.getNumResults();
  size_t argumentCount = op.getBody()->getNumArguments();
  SmallVector<Value> captures = neededCaptures(op, back);
  SmallVector<Value> costly = costlyValues(op);
  SmallVector<Value> recorded(op.getBody()->getArguments().take_front(stateCount));
  llvm::append_range(recorded, costly);
  op = record(op, recorded, back);

  // The reverse scan carries the gradients of the float states, and sums those of the captures.
  // A step reads the forward step's arguments, its costly values, and its outputs' gradients.
  SmallVector<size_t> carried, seeded;
  Tensors start;
  Tensors sequences = tensorsOf(back.builder, op.getResults().drop_front(resultCount));
  Tensors inputs = tensorsOf(back.builder, op.getSequences());
  sequences.insert(sequences.begin() + stateCount, inputs.begin(), inputs.end());
  for (auto [index, y] : llvm::enumerate(op.getResults().take_front(resultCount))) {
    if (index < stateCount && back.tensor(y).isFloat()) {
      carried.push_back(index);
      start.push_back(back.gradientOrZeros(y));
    } else if (back.gradientOf(y)) {
      seeded.push_back(index);
      sequences.push_back(back.gradientOf(y));
    }
  }
  for (Tensor capture : tensorsOf(back.builder, captures))
    start.push_back(full(back.builder, sumType(capture), capture.shape(), 0));

  // What the reverse scan's results are for.
  llvm::BitVector isSummed(captures.size());
  SmallVector<Value> stepped;
  SmallVector<Backward::Product> products;
  auto body = [&](ArrayRef<Tensor> dStates, ArrayRef<Tensor> steps) {
    SmallVector<Value> arguments = valuesOf(steps.take_front(argumentCount));
    Tensors seeds(resultCount);
    for (auto [index, seed] : llvm::zip(carried, dStates))
      seeds[index] = seed;
    for (auto [index, seed] : llvm::zip(seeded, steps.take_back(seeded.size())))
      seeds[index] = seed;
    SmallVector<Value> wrt(captures);
    for (auto [index, argument] : llvm::enumerate(arguments))
      if (llvm::is_contained(carried, index) || back.needs(op->getOperand(index)))
        wrt.push_back(argument);
    Backward inner(back.builder, wrt);
    inner.postponed.emplace();
    mlir::IRMapping copies = replayBackwards(*op.getBody(), arguments, seeds, inner);

    Tensors yields;
    for (size_t index : carried)
      yields.push_back(inner.gradientOrZeros(arguments[index]));
    for (auto [index, capture, total] :
         llvm::enumerate(captures, dStates.drop_front(carried.size()))) {
      Tensor share = inner.gradientOf(capture);
      isSummed[index] = bool(share);
      yields.push_back(share ? total + cast(share, total.dtype()) : total);
    }
    for (auto [step, sequence] :
         llvm::zip(llvm::drop_begin(arguments, stateCount), op.getSequences())) {
      if (!inner.gradientOf(step))
        continue;
      stepped.push_back(sequence);
      yields.push_back(inner.gradientOf(step));
    }
    for (auto [matrix, input, dy] : *inner.postponed) {
      // An input that is a whole sequence already need not be copied. But the padding of a ragged
      // one may hold anything, while that of a record is zero.
      size_t index = llvm::find(arguments, input.value()) - arguments.begin();
      bool isAtHand = index < (op.getLengths() ? stateCount : argumentCount);
      products.push_back({matrix, isAtHand ? sequences[index] : Tensor(), {}});
      if (!isAtHand)
        yields.push_back(input);
      yields.push_back(dy);
    }
    for (auto [value, step] : llvm::zip(costly, steps.drop_front(argumentCount)))
      copies.lookup(value).replaceAllUsesWith(step.value());
    return yields;
  };
  Tensors results =
      scan(start, sequences, !op.getReverse(), body,
           {back.tensor(op.getLengths()), back.tensor(op.getStarts()), captures.size()});

  const Tensor *next = results.begin();
  for (size_t index : carried)
    back.add(op.getStates()[index], *next++);
  for (auto [index, capture] : llvm::enumerate(captures))
    if (Tensor total = *next++; isSummed[index])
      back.add(capture, cast(total, back.tensor(capture).dtype()));
  for (Value sequence : stepped)
    back.add(sequence, *next++);
  for (Backward::Product &product : products) {
    product.input = product.input ? product.input : *next++;
    product.dy = *next++;
    addMatrixGradient(product, back);
  }
}

void addControlRules(RuleTable &rules) {
  rules.add(ifRule);
  rules.add(scanRule);
}

} // namespace benday::autodiff
