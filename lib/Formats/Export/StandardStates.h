#pragma once

#include "../GraphWriter.h"

namespace benday::formats {

/// Makes an input NAME and an output NAME_next of each state that a ReadState declares. Every such
/// input starts from zeros, so a state with another first value needs one more, "started".
class StatePorts {
public:
  explicit StatePorts(GraphWriter &graph) : graph(graph) {}

  void read(const onnx::NodeProto &node);
  void write(const onnx::NodeProto &node);

private:
  /// Returns the names of the input and the output.
  std::pair<std::string, std::string> declare(std::string name, DType dtype, const Sizes &shape);
  const std::string &started();

  GraphWriter &graph;
  /// The output of each state, by the tensor that stands for the state.
  std::map<std::string, std::string> outputs;
  std::string startedInput;
};

} // namespace benday::formats
