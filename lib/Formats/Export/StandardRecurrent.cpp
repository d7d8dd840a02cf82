#include "StandardRecurrent.h"

#include "RecurrentScan.h"
#include "benday/Support/Error.h"

#include "llvm/ADT/StringRef.h"

namespace benday::formats {

namespace {

class RecurrentExpansion {
public:
  using Names = std::vector<std::string>;
  using Ints = std::vector<std::int64_t>;

  RecurrentExpansion(GraphWriter &graph, const onnx::NodeProto &node)
      : graph(graph), node(node), isLstm(node.op_type() == "LSTM"), stateCount(isLstm ? 2 : 1),
        directions(attribute("direction").s() == "bidirectional" ? 2 : 1),
        isBatchFirst(attribute("layout").i() != 0),
        inputs(node.input().begin(), node.input().end()) {
    if (attribute("hidden_size").i() < 1)
      refuse("it has no hidden_size, which other runtimes need; add that attribute");
    inputs.resize(kProjection + 1);
    // Only an LSTM has a cell and peepholes before its mask.
    if (!isLstm)
      std::swap(inputs[kFirstState + 1], inputs[kMask]);
  }

  void write() {
    Names nextStates = attribute("stateful").i() ? declareStates() : Names();
    // ONNX Runtime lacks the layout with the batch first.
    for (int index : {0, kFirstState, kFirstState + 1})
      inputs[index] = swapLeadingAxes(inputs[index], {1, 0, 2});
    inputs[kMask] = swapLeadingAxes(inputs[kMask], {1, 0});
    Names results =
        inputs[kMask].empty() && inputs[kProjection].empty() ? writeOperator() : writeScans();
    for (int index = 0; index <= stateCount; ++index) {
      std::string result =
          swapLeadingAxes(results[index], index ? Ints{1, 0, 2} : Ints{2, 0, 1, 3});
      if (index < node.output_size() && !node.output(index).empty())
        graph.alias(result, node.output(index));
      if (index > 0 && !nextStates.empty())
        graph.alias(result, nextStates[index - 1]);
    }
  }

private:
  static constexpr int kLengths = 4, kFirstState = 5, kPeepholes = 7, kMask = 8, kProjection = 9;

  /// An absent attribute reads as zero or empty.
  const onnx::AttributeProto &attribute(std::string_view name) const {
    auto found = std::ranges::find(node.attribute(), name, &onnx::AttributeProto::name);
    return found == node.attribute().end() ? onnx::AttributeProto::default_instance() : *found;
  }

  std::string swapLeadingAxes(const std::string &tensor, const Ints &permutation) {
    return tensor.empty() || !isBatchFirst
               ? tensor
               : graph.node("Transpose", {tensor}, {{"perm", permutation}});
  }

  /// Returns the names of the outputs.
  Names declareStates() {
    Names outputs;
    for (int index = 0; index < stateCount; ++index) {
      if (!inputs[kFirstState + index].empty())
        refuse("it is stateful and has an initial state, which an input cannot express; ",
               "remove one of the two");
      bool isProjected = index == 0 && !inputs[kProjection].empty();
      Sizes shape{directions, kOpen, isProjected ? kOpen : attribute("hidden_size").i()};
      if (isBatchFirst)
        std::swap(shape[0], shape[1]);
      std::string name = text(node.name().empty() ? node.output(0) : node.name(), "/", "hc"[index]);
      inputs[kFirstState + index] = name;
      graph.input(name, DType::Float32, shape);
      graph.output(outputs.emplace_back(name + "_next"), DType::Float32, shape);
    }
    return outputs;
  }

  Names writeOperator() {
    inputs.resize(isLstm ? kPeepholes + 1 : kFirstState + 1);
    Names results = graph.nodeWithOutputs(1 + stateCount, node.op_type(), inputs);
    for (const onnx::AttributeProto &given : node.attribute())
      if (given.name() != "stateful" && given.name() != "masked_output" && given.name() != "layout")
        *graph.lastNode().add_attribute() = given;
    return results;
  }

  /// The mask, less the steps beyond each row's length.
  std::string stepMask() {
    if (inputs[kLengths].empty())
      return inputs[kMask];
    auto integer = [&](std::int64_t value) {
      return graph.constant(Array::copyOf(DType::Int64, {}, &value));
    };
    std::string count = graph.node("Gather", {graph.node("Shape", {inputs[0]}), integer(0)});
    std::string steps = graph.node("Range", {integer(0), count, integer(1)});
    std::string isWithin =
        graph.node("Less", {graph.node("Unsqueeze", {steps, graph.ints({1})}),
                            graph.node("Cast", {inputs[kLengths]},
                                       {{"to", static_cast<std::int64_t>(DType::Int64)}})});
    return inputs[kMask].empty() ? isWithin : graph.node("And", {isWithin, inputs[kMask]});
  }

  std::function<std::string(const std::string &)> activation(const std::string &name) {
    auto next = [&](const char *list, int &used, float fallback) {
      const auto &values = attribute(list).floats();
      return used < values.size() ? values[used++] : fallback;
    };
    struct Known {
      const char *type;
      std::optional<float> alpha = std::nullopt, beta = std::nullopt;
    };
    static const Known kKnown[] = {{"Relu"},
                                   {"Tanh"},
                                   {"Sigmoid"},
                                   {"Softsign"},
                                   {"Softplus"},
                                   {"Elu", 1},
                                   {"LeakyRelu", 0.01F},
                                   {"ThresholdedRelu", 1},
                                   {"HardSigmoid", 0.2F, 0.5F},
                                   {"Affine", 1, 0},
                                   {"ScaledTanh", 1, 1}};
    const Known *known = std::ranges::find_if(kKnown, [&](const Known &candidate) {
      return llvm::StringRef(name).equals_insensitive(candidate.type);
    });
    if (known == std::end(kKnown))
      refuse("the activation \"", name, "\" is not one of ONNX's; choose another");
    Attributes attributes;
    float alpha = 0, beta = 0;
    if (known->alpha)
      attributes.emplace_back("alpha", alpha = next("activation_alpha", alphasUsed, *known->alpha));
    if (known->beta)
      attributes.emplace_back("beta", beta = next("activation_beta", betasUsed, *known->beta));
    return [=, this, type = std::string(known->type)](std::string x) {
      if (const onnx::AttributeProto &clip = attribute("clip"); clip.has_f())
        x = graph.node("Clip", {x, graph.scalar(-clip.f()), graph.scalar(clip.f())});
      auto times = [&](const std::string &y, float factor) {
        return graph.node("Mul", {y, graph.scalar(factor)});
      };
      if (type == "Affine")
        return graph.node("Add", {times(x, alpha), graph.scalar(beta)});
      if (type == "ScaledTanh")
        return times(graph.node("Tanh", {times(x, beta)}), alpha);
      return graph.node(type, {x}, attributes);
    };
  }

  Names writeScans() {
    if (isLstm && attribute("clip").has_f())
      refuse("clip cannot be written out together with a mask or projection; remove it");
    Names defaults = isLstm                    ? Names{"Sigmoid", "Tanh", "Tanh"}
                     : node.op_type() == "GRU" ? Names{"Sigmoid", "Tanh"}
                                               : Names{"Tanh"};
    const auto &given = attribute("activations").strings();
    std::string mask = stepMask();
    std::vector<Names> parts(1 + stateCount);
    for (std::int64_t direction = 0; direction < directions; ++direction) {
      std::string index = graph.constant(Array::copyOf(DType::Int64, {}, &direction));
      auto own = [&](int input) {
        return inputs[input].empty() ? "" : graph.node("Gather", {inputs[input], index});
      };
      RecurrentScan scan{.type = node.op_type(),
                         .hiddenSize = attribute("hidden_size").i(),
                         .x = inputs[0],
                         .w = own(1),
                         .r = own(2),
                         .bias = own(3),
                         .peepholes = own(kPeepholes),
                         .projection = own(kProjection),
                         .mask = mask,
                         .initialStates = {own(kFirstState), own(kFirstState + 1)},
                         .isReversed = direction == 1 || attribute("direction").s() == "reverse",
                         .resetsAfterProduct = attribute("linear_before_reset").i() != 0,
                         .couplesInputAndForget = attribute("input_forget").i() != 0,
                         .repeatsOutput = attribute("masked_output").s() == "last"};
      for (const std::string &fallback : defaults) {
        auto place = static_cast<int>(direction * defaults.size() + scan.activations.size());
        scan.activations.push_back(activation(place < given.size() ? given[place] : fallback));
      }
      Names results = scan.write(graph);
      for (int output = 0; output <= stateCount; ++output)
        parts[output].push_back(
            graph.node("Unsqueeze", {results[output], graph.ints({output == 0})}));
    }
    Names results;
    for (const Names &part : parts)
      results.push_back(graph.node("Concat", part, {{"axis", std::int64_t(results.empty())}}));
    return results;
  }

  GraphWriter &graph;
  const onnx::NodeProto &node;
  bool isLstm;
  int stateCount;
  std::int64_t directions;
  bool isBatchFirst;
  /// In the places that an LSTM has them.
  Names inputs;
  int alphasUsed = 0, betasUsed = 0;
};

} // namespace

void writeStandardRecurrent(GraphWriter &graph, const onnx::NodeProto &node) {
  RecurrentExpansion(graph, node).write();
}

} // namespace benday::formats
