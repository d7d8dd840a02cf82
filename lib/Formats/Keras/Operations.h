// The tensor operations that a functional model holds beside its layers: those of `keras.ops`, and
// the functions of TensorFlow that stand for them in Keras 2.
#pragma once

#include "Call.h"
#include "Types.h"

namespace benday::formats::keras {

using Operation = std::function<Tensor(Call &)>;
using Keys = std::initializer_list<const char *>;

void addOperation(LayerTable &layers, const std::string &name, const Operation &operation,
                  Masks masks = Masks::Dropped);
void addArithmeticOperations(LayerTable &layers);
void addShapingOperations(LayerTable &layers);

/// The first argument. For a node of a graph that is all operands, with the constant ones put back.
Tensors leadingOperands(Call &call);
/// `others` has the keywords of each operand after the first.
Tensors operands(Call &call, std::initializer_list<Keys> others = {});
inline Tensor operand(Call &call) { return operands(call).front(); }

} // namespace benday::formats::keras
