// How a type of operator is defined. Its entry reads real numbers or stored elements, as it needs,
// and gives either. Real numbers are then quantized as the file declares its output.
#pragma once

#include "Axes.h"
#include "Builtins.h"
#include "Translation.h"
#include "benday/Support/Error.h"

#include <functional>

namespace benday::formats::tflite {

/// One operator of the file, as its entry sees it.
class Call {
public:
  Call(Translation &translation, const Subgraph &subgraph, const Operator &op, Values inputs);
  /// Runs the entry. An input that it does not ask for is refused.
  Values run();

  std::size_t inputCount() const { return inputs.size(); }
  std::size_t outputCount() const { return op.outputs.size(); }
  bool has(std::size_t index);
  const Value &value(std::size_t index);
  /// The inputs from `first` on.
  Values values(std::size_t first = 0);
  const FileTensor &declared(std::size_t index);
  const FileTensor &output(std::size_t index = 0) const;

  /// The elements as they are stored.
  Tensor input(std::size_t index);
  /// What they stand for: floats, or else plain integers or bools.
  Tensor number(std::size_t index);
  /// Floats.
  Tensor real(std::size_t index) { return real(index, input(index)); }
  /// The same for `stored`, which holds elements of that input in another arrangement.
  Tensor real(std::size_t index, const Tensor &stored);
  /// Floats that a trainer changes, if they are constant.
  Tensor weight(std::size_t index);
  /// What is added to the product of the inputs `x` and `weights`. Absent if it is left out.
  Tensor bias(std::size_t index, std::size_t x, std::size_t weights);
  /// As int64.
  Tensor indices(std::size_t index);
  /// One int64, as a scalar.
  Tensor index(std::size_t index);
  /// The elements of an input of integers, if it is a constant.
  std::optional<Ints> knownInts(std::size_t index);
  /// The same where it must be one, and where it must have one element too.
  Ints ints(std::size_t index);
  std::int64_t integer(std::size_t index);

  /// The state that an input is, with a row for each that `x` has along `batchAxis`.
  Tensor state(std::size_t index, const Tensor &x, std::int64_t batchAxis, const Size &width);
  void updateState(std::size_t index, const Tensor &next);

  /// Applies the fused activation to numbers.
  Tensor activated(const Tensor &y) const;
  /// The same for stored elements of the output, which have not been computed with.
  Tensor activatedAsStored(const Tensor &y) const;

  Translation &translation;
  GraphWriter &graph;
  const Subgraph &subgraph;
  const Operator &op;
  const BuiltinOptions options;

private:
  Values inputs;
  std::size_t inputsAskedFor = 0;
  /// Which part of a complex input `input` gives, while an entry moves each in turn.
  Tensor Value::*part = nullptr;
};

/// What an entry gives.
struct Results : Values {
  Results(const Tensor &tensor) : Values{tensor} {}
  Results(const Tensors &tensors) : Values(tensors.begin(), tensors.end()) {}
  Results(const Value &value) : Values{value} {}
  Results(Values values) : Values(std::move(values)) {}
};

struct Entry {
  std::function<Results(Call &)> write;
  /// Whether it only moves elements, and so serves for each part of complex numbers.
  bool moves = false;
};

class OperatorTable {
public:
  void add(const std::string &type, std::function<Results(Call &)> write) {
    entries[type] = {std::move(write)};
  }
  void addMove(const std::string &type, std::function<Results(Call &)> write) {
    entries[type] = {std::move(write), true};
  }
  void addCustom(const std::string &name, std::function<Results(Call &)> write) {
    add("custom " + name, std::move(write));
  }
  const Entry *find(const Operator &op) const;

private:
  std::map<std::string, Entry> entries;
};

/// Null if there is none.
const Entry *findEntry(const Operator &op);

void addActivationOperators(OperatorTable &ops);
void addArithmeticOperators(OperatorTable &ops);
void addControlFlowOperators(OperatorTable &ops);
void addDetectionOperators(OperatorTable &ops);
void addIndexingOperators(OperatorTable &ops);
void addMatrixOperators(OperatorTable &ops);
void addRecurrentOperators(OperatorTable &ops);
void addReductionOperators(OperatorTable &ops);
void addResizingOperators(OperatorTable &ops);
void addShapingOperators(OperatorTable &ops);
void addSignalOperators(OperatorTable &ops);
void addSlicingOperators(OperatorTable &ops);
void addWindowOperators(OperatorTable &ops);

/// In the order of the format's numbers.
enum class Activation : std::uint8_t { None, Relu, ReluMinus1To1, Relu6, Tanh };
Tensor activate(const Tensor &x, Activation activation);
/// `x` times the transposed `weights`, which are [outputs, inputs].
Tensor dense(const Tensor &x, const Tensor &weights, const Tensor &bias = {});
/// Pads stored elements with the number 0. Input `margins` has two counts for each of `axes`.
Tensor padWithZeros(Call &call, const Tensor &x, std::size_t margins, const Ints &axes);
/// The shape that an input lists, as far as it is known.
Sizes listedShape(Call &call, std::size_t index);
/// Of WHILE, IF and their kin, each as often as it is written out.
Ints subgraphsRunBy(const Operator &op);

} // namespace benday::formats::tflite
