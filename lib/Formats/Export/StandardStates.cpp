#include "StandardStates.h"

#include "../GraphWalk.h"
#include "benday/Support/Error.h"

namespace benday::formats {

std::pair<std::string, std::string> StatePorts::declare(std::string name, DType dtype,
                                                        const Sizes &shape) {
  while (!graph.reserve(name) || !graph.reserve(name + "_next"))
    name += "_";
  graph.input(name, dtype, shape);
  graph.output(name + "_next", dtype, shape);
  return {name, name + "_next"};
}

const std::string &StatePorts::started() {
  if (startedInput.empty()) {
    constexpr bool kYes = true;
    auto [input, output] = declare("started", DType::Bool, {});
    graph.alias(graph.constant(Array::copyOf(DType::Bool, {}, &kYes)), output);
    startedInput = input;
  }
  return startedInput;
}

void StatePorts::read(const onnx::NodeProto &node) {
  const onnx::AttributeProto *type = findAttribute(node, "dtype");
  const onnx::AttributeProto *sizes = findAttribute(node, "shape");
  if (!type || !sizes || node.output_size() != 2)
    refuse("it needs the attributes dtype and shape, and two outputs");
  DType dtype = dtypeFromOnnx(type->i());
  auto [value, next] =
      declare(node.name().empty() ? node.output(0) : node.name(), dtype, sizes->ints());
  outputs[node.output(1)] = next;
  if (node.input_size() > 0 && !node.input(0).empty()) {
    auto cast = [&](const std::string &x, DType to) {
      return graph.node("Cast", {x}, {{"to", static_cast<std::int64_t>(to)}});
    };
    // ONNX Runtime's Where lacks the narrow integers.
    DType wide = infoOf(dtype).kind != 'f' && infoOf(dtype).bits < 32 ? DType::Int32 : dtype;
    value =
        cast(graph.node("Where", {started(), cast(value, wide), cast(node.input(0), wide)}), dtype);
  }
  graph.alias(value, node.output(0));
}

void StatePorts::write(const onnx::NodeProto &node) {
  auto output = node.input_size() == 2 ? outputs.find(node.input(0)) : outputs.end();
  if (output == outputs.end())
    refuse("it needs two inputs, of which the first is the second output of a ReadState");
  graph.alias(node.input(1), output->second);
  graph.alias(node.input(1), node.output(0));
}

} // namespace benday::formats
