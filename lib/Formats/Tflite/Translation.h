// Walks the subgraphs of a file, and writes their operators as ONNX nodes.
#pragma once

#include "../StandIns.h"
#include "Survey.h"
#include "Variables.h"

#include <set>

namespace benday::formats::tflite {

/// What a tensor of the file holds: numbers, a constant or a handle.
struct Value {
  Value() = default;
  Value(Tensor tensor, Tensor imaginary = {})
      : tensor(std::move(tensor)), imaginary(std::move(imaginary)) {}

  explicit operator bool() const { return tensor || constant || !variable.empty(); }

  /// Of complex numbers, the real part.
  Tensor tensor, imaginary;
  /// It is written only where a node needs it.
  const FileTensor *constant = nullptr;
  /// The resource variable that it is the handle of.
  std::string variable;
};

using Values = std::vector<Value>;

class Translation {
public:
  Translation(const File &file, const Signature &signature, GraphWriter &graph);

  /// Writes the operators of `subgraph`, and gives its outputs.
  Values run(const Subgraph &subgraph, const Values &arguments);

  /// The tensor's own name, unless that is empty or another's.
  const std::string &nameOf(const FileTensor &tensor) const { return names.at(&tensor); }
  /// `wanted`, or if that is taken "wanted:1", "wanted:2" and so on.
  std::string claimName(const std::string &wanted);
  /// Makes the ONNX tensor `stored` known to users as `name`, with the quantization of `tensor`.
  void publish(const FileTensor &tensor, const std::string &stored, const std::string &name);
  /// The name under which a resource variable is carried.
  const std::string &variableNamed(const std::string &container, const std::string &sharedName);

  /// The numbers of a value. A constant becomes a weight, which a trainer changes if it is a
  /// float, where it has several elements or `isWeight`.
  Tensor tensorOf(const Value &value, bool isWeight = false);
  /// The latest value of a variable, or at its first use a new state that starts from 0.
  Tensor stateOf(const std::string &name, const FileTensor &declared, const Sizes &shape,
                 const Tensor &rows = {});

  const File &file;
  /// The subgraph that the user calls.
  const Subgraph &main;
  GraphWriter &graph;
  Variables variables;
  /// The tensors that a user can ask for.
  std::set<std::string> publicNames;
  /// Whether the operators are those of a CALL_ONCE.
  bool isInitializing = false;

private:
  Value valueOf(const FileTensor &tensor, const Value &written);
  void runOperator(const Subgraph &subgraph, const Operator &op, Values &values);
  /// Has `write` translate an operator of the main subgraph, or else gives its outputs a stand-in.
  void runOrStandIn(const Operator &op, Values &values, const std::function<void()> &write);

  Survey survey;
  StandIns standIns;
  std::map<const FileTensor *, std::string> names;
  std::map<std::string, int> namesakes;
  std::map<std::pair<std::string, std::string>, std::string> variableNames;
  std::map<const FileTensor *, Tensor> weights;
};

} // namespace benday::formats::tflite
