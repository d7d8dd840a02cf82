#include "benday/Formats/InferenceMode.h"

#include "../GraphWalk.h"
#include "../Messages.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/ADT/StringSet.h"

namespace benday {

using namespace formats;

using Nodes = google::protobuf::RepeatedPtrField<onnx::NodeProto>;

static onnx::NodeProto identity(const std::string &input, const std::string &output,
                                const std::string &name = "") {
  onnx::NodeProto node;
  node.set_op_type("Identity");
  node.set_name(name);
  node.add_input(input);
  node.add_output(output);
  return node;
}

namespace {

/// Rewrites the nodes of one graph or function.
class TrainingRemover {
public:
  TrainingRemover(Nodes &nodes, llvm::StringSet<> outputs, std::int64_t opset)
      : nodes(nodes), outputs(std::move(outputs)), opset(opset) {}

  void run() {
    read = namesRead();
    for (const onnx::NodeProto &node : nodes)
      for (const std::string &output : node.output())
        producers[output] = &node;
    Nodes rewritten;
    for (onnx::NodeProto node : nodes) {
      for (onnx::AttributeProto &attribute : *node.mutable_attribute())
        if (attribute.has_g())
          removeFrom(*attribute.mutable_g(), opset);
      if (normalizesByBatch(node))
        useRunningStatistics(node, rewritten);
      else if (isDropout(node))
        keepEverything(node);
      else if (std::optional<int> data = dataOfWrittenOutDropout(node))
        node = identity(node.input(*data), node.output(0), node.name());
      rewritten.Add(std::move(node));
    }
    nodes = std::move(rewritten);
    dropUnreadMasks();
  }

  static void removeFrom(onnx::GraphProto &graph, std::int64_t opset) {
    llvm::StringSet<> outputs;
    for (const onnx::ValueInfoProto &output : graph.output())
      outputs.insert(output.name());
    TrainingRemover(*graph.mutable_node(), std::move(outputs), opset).run();
  }

  static bool isDropout(const onnx::NodeProto &node) {
    return (node.op_type() == "Dropout" || node.op_type() == "ShapedDropout") &&
           !node.input().empty() && !node.output().empty();
  }

private:
  llvm::StringSet<> namesRead() const {
    llvm::StringSet<> names = outputs;
    for (const onnx::NodeProto &node : nodes) {
      names.insert_range(node.input());
      for (const onnx::AttributeProto &attribute : node.attribute())
        forEachGraph(attribute.g(), [&](const onnx::GraphProto &graph) {
          for (const onnx::NodeProto &inner : graph.node())
            names.insert_range(inner.input());
          for (const onnx::ValueInfoProto &output : graph.output())
            names.insert(output.name());
        });
    }
    names.erase("");
    return names;
  }

  void markAsTest(onnx::NodeProto &node) const {
    if (opset < 7)
      setAttribute(node, "is_test", std::int64_t{1});
  }

  /// The further outputs are means and variances in turn, and become the running ones.
  void useRunningStatistics(onnx::NodeProto &node, Nodes &before) const {
    for (int index = 1; index < node.output_size(); ++index)
      if (read.contains(node.output(index)))
        before.Add(identity(node.input(4 - index % 2), node.output(index)));
    while (node.output_size() > 1)
      node.mutable_output()->RemoveLast();
    llvm::erase_if(*node.mutable_attribute(),
                   [](const auto &attribute) { return attribute.name() == "training_mode"; });
    markAsTest(node);
  }

  void keepEverything(onnx::NodeProto &node) const {
    if (node.output_size() < 2 || !read.contains(node.output(1))) {
      node = identity(node.input(0), node.output(0), node.name());
      return;
    }
    if (node.input_size() > 2)
      node.mutable_input()->RemoveLast();
    markAsTest(node);
  }

  const onnx::NodeProto *producedBy(const std::string &tensor, std::string_view type,
                                    int inputs) const {
    const onnx::NodeProto *node = producers.lookup(tensor);
    return node && node->op_type() == type && node->input_size() == inputs ? node : nullptr;
  }

  /// PyTorch writes Dropout2d and stochastic depth as x * (cast(uniform < p) / p). Gives the place
  /// of x among the inputs of such a product.
  std::optional<int> dataOfWrittenOutDropout(const onnx::NodeProto &node) const {
    if (node.op_type() != "Mul" || node.input_size() != 2 || node.output_size() != 1)
      return std::nullopt;
    for (int index : {0, 1}) {
      const onnx::NodeProto *scaled = producedBy(node.input(index), "Div", 2);
      const onnx::NodeProto *mask = scaled ? producedBy(scaled->input(0), "Cast", 1) : nullptr;
      const onnx::NodeProto *kept = mask ? producedBy(mask->input(0), "Less", 2) : nullptr;
      if (kept && kept->input(1) == scaled->input(1) &&
          producedBy(kept->input(0), "RandomUniformLike", 1))
        return 1 - index;
    }
    return std::nullopt;
  }

  /// Drops the nodes that only served what is gone. Constants stay, and with them their names.
  void dropUnreadMasks() {
    auto isReadIn = [](const onnx::NodeProto &node, const llvm::StringSet<> &names) {
      return llvm::any_of(node.output(), [&](const auto &name) { return names.contains(name); });
    };
    for (int count = -1; count != nodes.size();) {
      count = nodes.size();
      llvm::StringSet<> stillRead = namesRead();
      llvm::erase_if(nodes, [&](const onnx::NodeProto &node) {
        return node.op_type() != "Constant" && isReadIn(node, read) && !isReadIn(node, stillRead);
      });
    }
  }

  Nodes &nodes;
  llvm::StringSet<> outputs;
  std::int64_t opset;
  /// Both as they were before the rewrite.
  llvm::StringSet<> read;
  llvm::StringMap<const onnx::NodeProto *> producers;
};

} // namespace

static bool hasInferenceGraph(const onnx::ModelProto &model) {
  return model.training_info_size() == 1 &&
         model.training_info(0).algorithm().name() == kInferenceGraph;
}

ModelFile withInferenceGraph(const ModelFile &file) {
  // The name alone stays behind, to say that there is nothing more to change.
  if (!hasInferenceGraph(file.proto()) ||
      file.proto().training_info(0).algorithm().output().empty())
    return file;
  return file.edited([](onnx::ModelProto &model) {
    onnx::GraphProto &main = *model.mutable_graph();
    onnx::GraphProto &other = *model.mutable_training_info(0)->mutable_algorithm();
    for (onnx::TensorProto &tensor : *main.mutable_initializer())
      other.mutable_initializer()->Add(std::move(tensor));
    main = std::move(other);
    other.Clear();
    other.set_name(std::string(kInferenceGraph));
  });
}

ModelFile inInferenceMode(const ModelFile &file) {
  if (hasInferenceGraph(file.proto()))
    return withInferenceGraph(file);
  bool mayDiffer = false;
  forEachNode(file.proto().graph(), [&](const onnx::NodeProto &node) {
    mayDiffer |= normalizesByBatch(node) || TrainingRemover::isDropout(node) ||
                 node.op_type() == "RandomUniformLike";
  });
  if (!mayDiffer)
    return file;
  return file.edited([opset = file.census().opset](onnx::ModelProto &model) {
    TrainingRemover::removeFrom(*model.mutable_graph(), opset);
    for (onnx::FunctionProto &function : *model.mutable_functions())
      TrainingRemover(*function.mutable_node(), {llvm::from_range, function.output()}, opset).run();
  });
}

} // namespace benday
