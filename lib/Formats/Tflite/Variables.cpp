#include "Variables.h"

#include "../GraphWriter.h"
#include "benday/Support/Error.h"

namespace benday::formats::tflite {

void Variables::carry(const std::string &name, DType dtype, const Sizes &shape,
                      const Tensor &initial, const Tensor &rows) {
  if (isNested)
    refuse("the state \"", name, "\" first appears within a WHILE or an IF, which is not ",
           "supported; give it its first value outside");
  Ints sizes;
  for (const Size &size : shape) {
    if (size.isOpen() && !(rows && sizes.empty()))
      refuse("the state \"", name, "\" has the open shape ", toString(shape),
             "; convert the model with fixed sizes");
    sizes.push_back(size.isOpen() ? -1 : size.fixed());
  }
  Attributes attributes{{"dtype", static_cast<std::int64_t>(dtype)}, {"shape", sizes}};
  std::vector<std::string> outputs = graph.nodeWithOutputs(
      2, "ai.benday.ReadState", {initial.name(), shape.isFixed() ? "" : rows.name()}, attributes);
  graph.lastNode().set_name(name);
  values[name] = {&graph, outputs[0], dtype, shape};
  states.emplace_back(name, Tensor{&graph, outputs[1], dtype, shape});
}

void Variables::finish() {
  for (const auto &[name, state] : states) {
    graph.beginLayer(name);
    node("ai.benday.WriteState", {state, values.at(name)}, state.shape);
  }
}

} // namespace benday::formats::tflite
