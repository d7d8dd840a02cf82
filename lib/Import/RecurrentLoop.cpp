#include "RecurrentLoop.h"

#include "benday/Dialect/Composites.h"

namespace benday {

CellRun runCell(const Cell &cell, Tensor x, ArrayRef<Tensor> states, Tensor mask, bool reverse) {
  // The input's share does not wait for earlier steps, so it is one large product.
  Tensor projected = matMul(x, transposeMatrices(cell.inputWeights));
  Tensors sequences{cell.bias ? projected + cell.bias : projected};
  if (mask)
    sequences.push_back(unsqueeze(mask, -1));

  Tensors results = scan(states, sequences, reverse, [&](auto previous, auto steps) {
    Tensors next = cell.step(previous, chunk(steps[0], -1, cell.gateCount));
    Tensor output = next.front();
    if (mask) {
      output = select(steps[1], output, 0);
      for (auto [state, old] : llvm::zip(next, previous))
        state = select(steps[1], state, old);
    }
    next.push_back(output);
    return next;
  });
  Tensor outputs = results.pop_back_val();
  return {outputs, results};
}

} // namespace benday
