#pragma once

#include "../Translation/Tensor.h"

#include <map>

namespace benday::formats::tflite {

/// The resource variables and the states of recurrent operators. Within a call, each is an ordinary
/// tensor. Between calls it is carried, by ai.benday's ReadState and WriteState.
class Variables {
public:
  explicit Variables(GraphWriter &graph) : graph(graph) {}

  /// Makes `name` a state. `initial` is broadcast, and is zero if absent. If the first size is
  /// open, the scalar `rows` gives it.
  void carry(const std::string &name, DType dtype, const Sizes &shape, const Tensor &initial,
             const Tensor &rows = {});
  /// Stores what the next call will find.
  void finish();

  /// What each holds at this point of the call.
  std::map<std::string, Tensor> values;
  /// Whether the operators are those of a loop or a branch, where no state can be added.
  bool isNested = false;

private:
  GraphWriter &graph;
  std::vector<std::pair<std::string, Tensor>> states;
};

} // namespace benday::formats::tflite
