// A step has one wide product, so that its gradient has one too. Planning cuts it into a product
// for each gate, and makes a single kernel of them and of the formulas that follow.

#include "RecurrentCells.h"

namespace benday::importing {

static Tensor activate(const CellOperands &cell, size_t activation, Tensor x) {
  return cell.activations[activation](cell.clip ? clamp(x, -*cell.clip, *cell.clip) : x);
}

static Tensor bothBiases(const CellOperands &cell) {
  return cell.recurrentBias ? cell.inputBias + cell.recurrentBias : cell.inputBias;
}

Cell simpleCell(const CellOperands &cell) {
  return {cell.inputWeights, bothBiases(cell), [cell](ArrayRef<Tensor> states, Tensor share) {
            return Tensors{activate(cell, 0, matMul(states[0], cell.recurrentWeights) + share)};
          }};
}

Cell gruCell(const CellOperands &cell, bool resetsAfter) {
  Tensor bias = bothBiases(cell);
  Tensor innerBias;
  if (resetsAfter && bias) {
    Tensors parts = chunk(bias, 0, 3);
    bias = concat({parts[0], parts[1], chunk(cell.inputBias, 0, 3)[2]}, 0);
    innerBias = chunk(cell.recurrentBias, 0, 3)[2];
  }
  int64_t hidden = cell.recurrentWeights.size(0).fixed();
  int64_t earlyGates = resetsAfter ? 3 : 2;
  Tensor early = narrow(cell.recurrentWeights, 1, 0, earlyGates * hidden);
  Tensor late = resetsAfter ? Tensor() : narrow(cell.recurrentWeights, 1, 2 * hidden, hidden);

  auto step = [=](ArrayRef<Tensor> states, Tensor share) {
    Tensor h = states[0];
    Tensors x = chunk(share, -1, 3), recalled = chunk(matMul(h, early), -1, earlyGates);
    Tensor z = activate(cell, 0, recalled[0] + x[0]);
    Tensor r = activate(cell, 0, recalled[1] + x[1]);
    Tensor kept =
        late ? matMul(r * h, late) : r * (innerBias ? recalled[2] + innerBias : recalled[2]);
    Tensor candidate = activate(cell, 1, kept + x[2]);
    return Tensors{candidate + z * (h - candidate)};
  };
  return {cell.inputWeights, bias, step};
}

Cell lstmCell(const CellOperands &cell, const LstmOptions &options) {
  auto step = [=](ArrayRef<Tensor> states, Tensor share) {
    Tensors x = chunk(share, -1, 4);
    Tensors recalled = chunk(matMul(cell.beforeProduct(states[0]), cell.recurrentWeights), -1, 4);
    auto net = [&](size_t gate, Tensor c) {
      Tensor total = recalled[options.places[gate]] + x[options.places[gate]];
      return gate < options.peepholes.size() ? total + options.peepholes[gate] * c : total;
    };
    Tensor c = states[1];
    Tensor i = activate(cell, 0, net(0, c));
    Tensor f = options.isCoupled ? 1 - i : activate(cell, 0, net(2, c));
    Tensor candidate = activate(cell, 1, net(3, c));
    c = f * c + i * candidate;
    Tensor o = activate(cell, 0, net(1, c));
    Tensor h = o * cell.activations[2](c);
    return Tensors{options.projection ? matMul(h, options.projection) : h, c};
  };
  return {cell.inputWeights, bothBiases(cell), step, cell.beforeProduct};
}

} // namespace benday::importing
