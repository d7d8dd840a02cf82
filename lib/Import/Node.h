#pragma once

#include "Item.h"

#include "benday/Support/Error.h"

#include "llvm/ADT/StringSet.h"

#include <map>

namespace onnx {
class AttributeProto;
class GraphProto;
class NodeProto;
} // namespace onnx

namespace benday::importing {

class GraphImporter;
class LastingState;

/// Refuses the value of an attribute that chooses between modes.
[[noreturn]] void refuseChoice(llvm::StringRef attribute, llvm::StringRef value);

/// Who wrote the model. In a few corners ONNX's reference evaluator, and so its tests, part from
/// every framework. A model that names no tool counts as ONNX's own.
enum class Author : std::uint8_t { Onnx, PyTorch, OtherTool };

/// An ONNX node, as an operator's entry sees it. Refusals thrown from an entry get the node's
/// name put in front, so they need only give the cause and the remedy.
///
/// An entry does not meet narrow floats, unless the table marks it so: it gets them as float32, and
/// its float32 results are given the type of its first float input. So no step of a formula, and no
/// constant in it, can overflow or stall where float32 would not.
class Node {
public:
  Node(GraphImporter &importer, const onnx::NodeProto &proto, int64_t opset, bool widensInputs)
      : importer(importer), proto(proto), version(opset), widensInputs(widensInputs) {}

  int64_t opset() const { return version; }
  Author author() const;
  Builder &builder() const;
  /// Whether the graph is imported for a training step.
  bool isTraining() const;
  /// Whether gradients may be taken, in training or not.
  bool hasLoss() const;
  /// Whether even the smallest constants stay weights, so that they can be trained.
  bool keepsWeights() const;
  /// Whether the state of every layer is to be carried.
  bool streams() const;
  /// What tells this node from all others in `ImportOptions::carriedLayers`, and whether it is
  /// there.
  std::string layerMark() const;
  bool isCarried() const;

  int64_t inputCount() const;
  int64_t outputCount() const;
  bool hasInput(int64_t index) const;
  bool hasOutput(int64_t index) const;

  Tensor input(int64_t index) const;
  /// The input in the type that the model gives it.
  Tensor givenInput(int64_t index) const;
  /// For an output whose type is not that of the first float input.
  void setResultType(int64_t index, DType dtype) { resultTypes[index] = dtype; }
  /// Gives the entry's results the types that the model has for them.
  void narrowResults(Items &results) const;
  /// Null if the input is left out.
  Tensor optionalInput(int64_t index) const;
  /// The inputs from `first` on.
  Tensors inputs(int64_t first = 0) const;
  /// An input that need not be a tensor.
  Item item(int64_t index) const;
  Items items(int64_t first = 0) const;
  Tensors sequence(int64_t index) const;
  /// The name of an input, and the tensor of a name that an attribute gives.
  const std::string &inputName(int64_t index) const;
  Tensor tensorNamed(const std::string &name) const;
  /// The values of an input that decides a shape, and so must be known while compiling.
  Ints constantInts(int64_t index) const;
  SmallVector<double> constantFloats(int64_t index) const;
  /// The same for an input of one element.
  int64_t constantInt(int64_t index) const;
  double constantFloat(int64_t index) const;
  /// A list that older opsets give as `attribute` and newer ones as input `index`, if either is
  /// there.
  std::optional<Ints> intsFrom(llvm::StringRef attribute, int64_t index);
  /// As `constantInts`, but an element may be a formula.
  Sizes constantSizes(int64_t index) const;
  /// The same for counts, which are not negative, and so may also become new symbols. `most` is
  /// what the operator limits them to, if anything. Where a negative one `mayMeanMore`, its symbol
  /// is 0, and the operator must require what that implies.
  Sizes counts(int64_t index, const Size &most = kOpen, bool mayMeanMore = false) const;
  /// Whether a count that follows from `tensor` may become a symbol.
  bool mayBecomeSymbol(Tensor tensor) const;
  /// A new symbol from data, which has yet to be given its value.
  Symbol makeSymbol(const Size &most = kOpen) const;
  /// The size that the integer scalar `count` is: a formula, a new symbol, or else `valueFromData`.
  Size sizeFromData(Tensor count, const Size &most = kOpen, ArrayRef<Tensor> kept = {}) const;
  /// The value of a count or a condition that decides a shape, but follows from data. The graph is
  /// cut here, and `kept` are tensors of the entry's own that it will use after the cut.
  int64_t valueFromData(Tensor scalar, ArrayRef<Tensor> kept) const;
  /// Whether `tensor` follows from state, as a random draw does.
  bool usesState(Tensor tensor) const;
  /// Whether `tensor` follows from constants alone.
  bool isConstant(Tensor tensor) const;
  /// `tensor`, or if it is a weight whose elements are and stay equal, a broadcast of one of them.
  Tensor splatIfUniform(Tensor tensor) const;
  /// A constant of any size, made from data that an entry computes or finds.
  Tensor makeConstant(const Array &array) const;
  Tensor makeVector(IntsRef values) const;
  Tensor makeVector(ArrayRef<double> values, DType dtype) const;

  bool has(llvm::StringRef attribute) const;
  /// A required attribute. T is int64_t, double, std::string, a SmallVector of these, or Tensor.
  template <typename T>
  T attr(llvm::StringRef name);
  template <typename T>
  T attrOr(llvm::StringRef name, const T &fallback) {
    return has(name) ? attr<T>(name) : fallback;
  }
  int64_t attr(llvm::StringRef name, int fallback);
  double attr(llvm::StringRef name, double fallback);
  std::string attr(llvm::StringRef name, const char *fallback);
  Ints attr(llvm::StringRef name, const Ints &fallback);
  /// What a string attribute stands for. The first of `options` is the default.
  template <typename T>
  T choice(llvm::StringRef name, std::initializer_list<std::pair<const char *, T>> options) {
    std::string chosen = attr(name, options.begin()->first);
    for (const auto &[spelling, meaning] : options)
      if (chosen == spelling)
        return meaning;
    refuseChoice(name, chosen);
  }

  /// What the entry for ONNX's operator `type` gives for this node's attributes and `operands`, of
  /// which the null ones count as left out.
  Tensors applyStandard(llvm::StringRef type, ArrayRef<Tensor> operands);
  /// The same for a variant of such an entry.
  Tensors applyStandard(llvm::function_ref<Tensors(Node &)> entry, ArrayRef<Tensor> operands);

  /// Imports the graph in an attribute at the builder's position.
  Tensors importGraph(llvm::StringRef attribute, ArrayRef<Tensor> arguments = {});
  /// The same for a graph that may take and give more than tensors.
  Items importItems(llvm::StringRef attribute, ArrayRef<Item> arguments = {});
  /// As `scan`, for a body that imports a graph, in which each step draws its own random numbers.
  Tensors scanOverGraph(ArrayRef<Tensor> states, ArrayRef<Tensor> sequences, ScanBody body);

  /// The initializers that nodes write. `tensorsWrittenBy` says which they are.
  LastingState &lastingState() const;
  /// Adds the carried state "NODE/role", which starts as the constant `initial`. Gives the state,
  /// to store to, and its value in this call. The state is as narrow as the node's results.
  std::pair<Tensor, Tensor> carry(llvm::StringRef role, Tensor initial) const;
  /// Integer scalars that together tell this draw from every other. The first is a uint64.
  Tensors randomSources();

  /// Says that an attribute cannot change the result. One that is neither read nor ignored is
  /// refused, so that no entry drops an attribute by oversight.
  void ignore(llvm::StringRef attribute) { seen.insert(attribute); }
  void requireAttributesSeen() const;

private:
  const onnx::AttributeProto *find(llvm::StringRef name) const;
  const onnx::AttributeProto &read(llvm::StringRef name, int type);
  Array constantInput(int64_t index) const;
  Tensor narrowed(Tensor x) const;

  GraphImporter &importer;
  const onnx::NodeProto &proto;
  int64_t version;
  bool widensInputs;
  /// The types of the float inputs that the entry has read, and what it got for them.
  mutable std::map<int64_t, DType> givenTypes;
  mutable std::map<int64_t, Tensor> wideInputs;
  std::map<int64_t, DType> resultTypes;
  /// What takes the place of the inputs during `applyStandard`.
  ArrayRef<Tensor> standIns;
  llvm::StringSet<> seen;
};

template <>
int64_t Node::attr(llvm::StringRef name);
template <>
double Node::attr(llvm::StringRef name);
template <>
std::string Node::attr(llvm::StringRef name);
template <>
Ints Node::attr(llvm::StringRef name);
template <>
SmallVector<double> Node::attr(llvm::StringRef name);
template <>
SmallVector<std::string> Node::attr(llvm::StringRef name);
template <>
Tensor Node::attr(llvm::StringRef name);

} // namespace benday::importing
