#include "RecurrentLoop.h"

#include "benday/Dialect/Composites.h"

namespace benday::importing {

/// The input's share of the gates does not wait for earlier steps, so it is best one large product.
/// But that would take in the padding too, and a step with this many rows is efficient by itself.
/// And from a few features, the share takes less to compute than to store and fetch.
static bool projectsAtEachStep(const Cell &cell, Tensor x, const Steps &steps) {
  constexpr int64_t kEnoughRows = 3;
  constexpr int64_t kFewFeatures = 4;
  if (cell.inputWeights && x.size(-1).least() > 0 && x.size(-1).most() <= kFewFeatures)
    return true;
  return steps.ragged.lengths &&
         (!cell.inputWeights || !x.size(1).isFixed() || x.size(1).fixed() >= kEnoughRows);
}

static Tensor withoutPadding(Tensor x, const Steps &steps) {
  if (!steps.ragged.lengths || !steps.clearsPadding)
    return x;
  return select(indexAlong(x, 0) < unsqueeze(cast(steps.ragged.lengths, DType::Int64), -1), x, 0);
}

CellRun runCell(const Cell &cell, Tensor x, ArrayRef<Tensor> states, const Steps &steps) {
  Tensor weights = cell.inputWeights ? transposeMatrices(cell.inputWeights) : Tensor();
  auto project = [&](Tensor input) {
    Tensor share = weights ? matMul(cell.beforeProduct(input), weights) : input;
    return cell.bias ? share + cell.bias : share;
  };
  bool isLate = projectsAtEachStep(cell, x, steps);
  Tensors sequences{isLate ? x : project(withoutPadding(x, steps))};
  if (steps.mask)
    sequences.push_back(unsqueeze(steps.mask, -1));

  auto body = [&](ArrayRef<Tensor> previous, ArrayRef<Tensor> step) {
    Tensors next = cell.step(previous, isLate ? project(step[0]) : step[0]);
    Tensors outputs(ArrayRef(next).take_front(steps.outputsAllStates ? next.size() : 1));
    if (steps.mask) {
      outputs[0] = select(step[1], outputs[0], steps.repeatsOutput ? Operand(previous.back()) : 0);
      for (auto [state, old] : llvm::zip(next, previous))
        state = select(step[1], state, old);
    }
    if (steps.repeatsOutput)
      next.push_back(outputs[0]);
    next.append(outputs);
    return next;
  };
  Tensors results = scan(states, sequences, steps.reverse, body, steps.ragged);
  return {Tensors(ArrayRef(results).take_front(states.size())),
          Tensors(ArrayRef(results).drop_front(states.size()))};
}

} // namespace benday::importing
