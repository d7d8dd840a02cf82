// Gradients of branches and loops. The backward region computes the forward one again, so all that
// a loop stores is its states.

#include "Backward.h"

#include "mlir/IR/IRMapping.h"

namespace benday {

/// Copies `body` to the builder's place, and sends the gradients of what it yields back through it.
static void replayBackwards(mlir::Block &body, mlir::ValueRange arguments, ArrayRef<Tensor> seeds,
                            Backward &inner) {
  mlir::IRMapping mapping;
  mapping.map(body.getArguments(), arguments);
  SmallVector<Operation *> copies;
  for (Operation &op : body.without_terminator())
    if (!mlir::isa<CheckOp>(op))
      copies.push_back(inner.builder.clone(op, mapping));
  auto yields = llvm::map_to_vector(body.getTerminator()->getOperands(),
                                    [&](Value value) { return mapping.lookupOrDefault(value); });
  inner.run(copies, yields, seeds);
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

/// Replaces `op` with a scan whose last results are the states before each step.
static ScanOp recordStates(ScanOp op, Backward &back) {
  SmallVector<mlir::Type> types(op.getResultTypes());
  auto states = op.getBody()->getArguments().take_front(op.getStates().size());
  Operation *yield = op.getBody()->getTerminator();
  for (Value state : states) {
    yield->insertOperands(yield->getNumOperands(), state);
    types.push_back(
        mlir::RankedTensorType::get(join({op.getLength(), shapeOf(state)}), elementTypeOf(state)));
  }
  auto recording = mlir::OpBuilder(op).create<ScanOp>(op.getLoc(), types, op.getStates(),
                                                      op.getSequences(), op.getReverse());
  recording.getRegion().takeBody(op.getRegion());
  back.replace(op, recording);
  return recording;
}

static void scanRule(ScanOp op, Backward &back) {
  size_t stateCount = op.getStates().size();
  size_t resultCount = op.getNumResults();
  SmallVector<Value> captures = neededCaptures(op, back);
  op = recordStates(op, back);

  // The reverse scan carries the gradients of the float states. Each step reads the arguments of
  // the forward step, then the gradients of its outputs.
  SmallVector<size_t> carried, seeded;
  Tensors start;
  Tensors sequences = tensorsOf(back.builder, op.getResults().drop_front(resultCount));
  llvm::append_range(sequences, tensorsOf(back.builder, op.getSequences()));
  for (auto [index, y] : llvm::enumerate(op.getResults().take_front(resultCount))) {
    if (index < stateCount && back.tensor(y).isFloat()) {
      carried.push_back(index);
      start.push_back(back.gradientOrZeros(y));
    } else if (back.gradientOf(y)) {
      seeded.push_back(index);
      sequences.push_back(back.gradientOf(y));
    }
  }

  // What each group of the reverse scan's outputs is for.
  SmallVector<Value> stepped, summed, multiplied;
  Tensors results = scan(start, sequences, !op.getReverse(), [&](auto dStates, auto steps) {
    SmallVector<Value> arguments = valuesOf(steps.drop_back(seeded.size()));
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
    replayBackwards(*op.getBody(), arguments, seeds, inner);

    Tensors yields;
    for (size_t index : carried)
      yields.push_back(inner.gradientOrZeros(arguments[index]));
    auto yieldShares = [&](mlir::ValueRange inside, mlir::ValueRange outside, auto &group) {
      for (auto [local, value] : llvm::zip(inside, outside)) {
        if (!inner.gradientOf(local))
          continue;
        group.push_back(value);
        yields.push_back(inner.gradientOf(local));
      }
    };
    yieldShares(ArrayRef(arguments).drop_front(stateCount), op.getSequences(), stepped);
    yieldShares(captures, captures, summed);
    for (const Backward::Product &product : *inner.postponed) {
      multiplied.push_back(product.matrix);
      yields.append({product.input, product.dy});
    }
    return yields;
  });

  const Tensor *next = results.begin();
  for (size_t index : carried)
    back.add(op.getStates()[index], *next++);
  for (Value sequence : stepped)
    back.add(sequence, *next++);
  for (Value capture : summed)
    back.add(capture, sum(*next++, 0));
  for (Value matrix : multiplied) {
    back.add(matrix, sumOfOuterProducts(next[0], next[1]));
    next += 2;
  }
}

void addControlRules(RuleTable &rules) {
  rules.add(ifRule);
  rules.add(scanRule);
}

} // namespace benday
