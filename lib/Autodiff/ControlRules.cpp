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

namespace {

/// The gradient of a scan: a second scan, which takes the steps backwards. It carries the gradients
/// of the float states, and sums those of the values that the body captures.
class ReverseScan {
public:
  ReverseScan(ScanOp op, Backward &back)
      : back(back), stateCount(op.getStates().size()), resultCount(op.getNumResults()),
        captures(neededCaptures(op, back)), costly(costlyValues(op)) {
    SmallVector<Value> recorded(op.getBody()->getArguments().take_front(stateCount));
    llvm::append_range(recorded, costly);
    forward = record(op, recorded, back);

    mlir::ValueRange records = forward.getResults().drop_front(resultCount);
    tape.arguments = tensorsOf(back.builder, records.take_front(stateCount));
    tape.arguments.append(tensorsOf(back.builder, forward.getSequences()));
    tape.costly = tensorsOf(back.builder, records.drop_front(stateCount));
  }

  void build() {
    Tensors start;
    for (auto [index, y] : llvm::enumerate(forward.getResults().take_front(resultCount))) {
      if (index < stateCount && back.tensor(y).isFloat()) {
        carried.push_back(index);
        start.push_back(back.gradientOrZeros(y));
      } else if (back.gradientOf(y)) {
        seeded.push_back(index);
        tape.seeds.push_back(back.gradientOf(y));
      }
    }
    for (Tensor capture : tensorsOf(back.builder, captures))
      start.push_back(full(back.builder, sumType(capture), capture.shape(), 0));

    auto body = [&](ArrayRef<Tensor> states, ArrayRef<Tensor> steps) {
      return stepBack(states.take_front(carried.size()), states.drop_front(carried.size()),
                      tape.regroup(steps));
    };
    Tensors results = scan(
        start, tape.flatten(), !forward.getReverse(), body,
        {back.tensor(forward.getLengths()), back.tensor(forward.getStarts()), captures.size()});

    for (auto [target, result] : shares)
      back.add(target, cast(results[result], back.tensor(target).dtype()));
    for (auto [matrix, atHand, input, dy] : products)
      addMatrixGradient({matrix, atHand ? atHand : results[input], results[dy]}, back);
  }

private:
  /// What the steps read: whole sequences, or within the body one step of each.
  struct Tape {
    /// Those of the forward step: its states, then its inputs.
    Tensors arguments;
    Tensors costly;
    /// The gradients of the outputs that have one.
    Tensors seeds;

    Tensors flatten() const {
      Tensors flat = arguments;
      flat.append(costly);
      flat.append(seeds);
      return flat;
    }
    Tape regroup(ArrayRef<Tensor> flat) const {
      return {Tensors(flat.take_front(arguments.size())),
              Tensors(flat.slice(arguments.size(), costly.size())),
              Tensors(flat.take_back(seeds.size()))};
    }
  };
  /// A result of the reverse scan that adds to the gradient of `target`.
  struct Share {
    Value target;
    size_t result;
  };
  /// The factors of a matrix's gradient, as results of the reverse scan. Their product is taken
  /// once, over all steps.
  struct Factors {
    Value matrix;
    /// If set, it stands for the result `input`.
    Tensor atHand;
    size_t input, dy;
  };

  Tensors stepBack(ArrayRef<Tensor> dStates, ArrayRef<Tensor> totals, const Tape &step) {
    Tensors seeds(resultCount);
    for (auto [index, seed] : llvm::zip(carried, dStates))
      seeds[index] = seed;
    for (auto [index, seed] : llvm::zip(seeded, step.seeds))
      seeds[index] = seed;
    SmallVector<Value> arguments = valuesOf(step.arguments), wrt(captures);
    for (auto [index, argument] : llvm::enumerate(arguments))
      if (llvm::is_contained(carried, index) || back.needs(forward->getOperand(index)))
        wrt.push_back(argument);
    Backward inner(back.builder, wrt);
    inner.postponed.emplace();
    mlir::IRMapping copies = replayBackwards(*forward.getBody(), arguments, seeds, inner);

    yieldGradients(inner, arguments, totals);
    yieldFactors(inner, arguments);
    for (auto [value, recorded] : llvm::zip(costly, step.costly))
      copies.lookup(value).replaceAllUsesWith(recorded.value());
    return yields;
  }

  void yieldGradients(Backward &inner, ArrayRef<Value> arguments, ArrayRef<Tensor> totals) {
    for (size_t index : carried)
      shares.push_back(
          {forward.getStates()[index], yield(inner.gradientOrZeros(arguments[index]))});
    for (auto [capture, total] : llvm::zip(captures, totals)) {
      if (Tensor share = inner.gradientOf(capture))
        shares.push_back({capture, yield(total + cast(share, total.dtype()))});
      else
        yield(total);
    }
    for (auto [step, sequence] :
         llvm::zip(arguments.drop_front(stateCount), forward.getSequences()))
      if (Tensor share = inner.gradientOf(step))
        shares.push_back({sequence, yield(share)});
  }

  void yieldFactors(const Backward &inner, ArrayRef<Value> arguments) {
    for (auto [matrix, input, dy] : *inner.postponed) {
      // An input that is a whole sequence already need not be copied. But the padding of a ragged
      // one may hold anything, while that of a record is zero.
      size_t index = llvm::find(arguments, input.value()) - arguments.begin();
      if (index < (forward.getLengths() ? stateCount : arguments.size()))
        products.push_back({matrix, tape.arguments[index], 0, yield(dy)});
      else
        products.push_back({matrix, {}, yield(input), yield(dy)});
    }
  }

  /// Returns which result of the reverse scan it becomes.
  size_t yield(Tensor value) {
    yields.push_back(value);
    return yields.size() - 1;
  }

  Backward &back;
  size_t stateCount;
  /// Of `forward`, without its records.
  size_t resultCount;
  SmallVector<Value> captures, costly;
  ScanOp forward;
  Tape tape;
  /// The results of `forward` whose gradients are states, and those whose gradients are on the
  /// tape.
  SmallVector<size_t> carried, seeded;
  Tensors yields;
  SmallVector<Share> shares;
  SmallVector<Factors> products;
};

} // namespace

static void scanRule(ScanOp op, Backward &back) { ReverseScan(op, back).build(); }

void addControlRules(RuleTable &rules) {
  rules.add(ifRule);
  rules.add(scanRule);
}

} // namespace benday::autodiff
