// The tensor operations that a functional model holds beside its layers: those of `keras.ops`, and
// the functions of TensorFlow that stand for them in Keras 2.
#pragma once

#include "Call.h"
#include "Types.h"

namespace benday::formats::keras {

using Operation = std::function<Tensor(Call &)>;
using Keys = std::initializer_list<const char *>;
/// Pairs of an operation's name and ONNX's.
using Spellings = std::initializer_list<std::pair<const char *, const char *>>;

/// Bounds the lists that a few bytes of a file can call for.
constexpr std::int64_t kMostAxes = 64, kMostResults = 1 << 16;

void addOperation(LayerTable &layers, const std::string &name, const Operation &operation,
                  Masks masks = Masks::Dropped);
/// For one with several results.
void addListOperation(LayerTable &layers, const std::string &name,
                      const std::function<Tensors(Call &)> &operation);
void addArithmeticOperations(LayerTable &layers);
void addIndexingOperations(LayerTable &layers);
void addNetworkOperations(LayerTable &layers);
void addProductOperations(LayerTable &layers);
void addReducingOperations(LayerTable &layers);
void addShapingOperations(LayerTable &layers);
void addSignalOperations(LayerTable &layers);

inline bool isTensorFlow(Call &call) { return call.version().major < 3; }
/// Keras 3 adds and multiplies bools and short integers as int32.
DType totalType(Call &call, DType dtype);
/// The type that the option `key` names.
DType typeOption(Call &call, DType fallback, const char *key = "dtype");

/// The first argument. For a node of a graph that is all operands, with the constant ones put back.
Tensors leadingOperands(Call &call);
/// `others` has the keywords of each operand after the first.
Tensors operands(Call &call, std::initializer_list<Keys> others = {});
inline Tensor operand(Call &call) { return operands(call).front(); }
inline Tensors twoOperands(Call &call) { return operands(call, {{"x2", "y", "b", "x"}}); }
/// The operand and its "axis". Without one, Keras 3 takes all elements in a row, and TensorFlow
/// takes `axisInTensorFlow`.
std::pair<Tensor, std::int64_t> withAxis(Call &call, const Tensor &x,
                                         std::optional<std::int64_t> axisInTensorFlow);

/// A list of sizes, of which the model may compute some.
struct SizeList {
  /// A vector of int64.
  Tensor values;
  /// With `kOpen` for those that the file does not tell.
  Sizes known;

  static SizeList of(GraphWriter &graph, const Ints &sizes) {
    return {constantInts(graph, sizes), sizes};
  }
  /// From scalars and vectors of integers.
  static SizeList of(Call &call, const Tensors &parts);
};

/// The operand, and the sizes that are the option `key` or the second operand of a graph's node.
std::pair<Tensor, SizeList> operandAndSizes(Call &call, const char *key);

} // namespace benday::formats::keras
