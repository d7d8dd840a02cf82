#include "GraphAnalysis.h"

#include "FunctionBodies.h"
#include "OperatorTable.h"

#include "benday/Formats/Opsets.h"
#include "benday/Formats/UnreadLayers.h"

#include "onnx/onnx_pb.h"

namespace benday {

using namespace importing;

/// Calls `visit` on `node` and on every node of the graphs within it.
static void walkNodes(const onnx::NodeProto &node,
                      llvm::function_ref<void(const onnx::NodeProto &)> visit) {
  visit(node);
  for (const onnx::AttributeProto &attribute : node.attribute())
    for (const onnx::NodeProto &inner : attribute.g().node())
      walkNodes(inner, visit);
}

static bool copiesToWeight(const onnx::NodeProto &node) {
  return operatorName(node) == "ai.graphcore.CopyVarUpdate";
}

static bool hasEffect(const onnx::NodeProto &node) {
  return copiesToWeight(node) ||
         llvm::is_contained({"ai.benday.WriteState", "ai.benday.Require"}, operatorName(node));
}

llvm::StringSet<> importing::tensorsWrittenBy(const NodeList &nodes, bool isTraining) {
  llvm::StringSet<> written;
  for (const onnx::NodeProto *node : nodes) {
    auto write = [&](size_t input) {
      if (std::cmp_less(input, node->input_size()))
        written.insert(node->input(static_cast<int>(input)));
    };
    if (copiesToWeight(*node))
      write(0);
    bool hasStatistics = node->output_size() > 1;
    for (const onnx::AttributeProto &attribute : node->attribute()) {
      hasStatistics |= attribute.name() == "training_mode" && attribute.i() != 0;
      const onnx::GraphProto &graph = attribute.g();
      llvm::StringSet<> inner =
          tensorsWrittenBy(NodeList(llvm::make_pointer_range(graph.node())), isTraining);
      // A graph's inputs hide outer tensors, and stand for the node's last inputs.
      for (auto [index, input] : llvm::enumerate(graph.input()))
        if (inner.erase(input.name()))
          write(index + std::max(node->input_size() - graph.input_size(), 0));
      written.insert_range(inner.keys());
    }
    if (isTraining && hasStatistics && node->op_type() == "BatchNormalization") {
      write(3);
      write(4);
    }
  }
  return written;
}

/// Calls `visit` on each name that `node`, or a graph within it, reads.
static void walkReads(const onnx::NodeProto &node,
                      llvm::function_ref<void(llvm::StringRef)> visit) {
  walkNodes(node, [&](const onnx::NodeProto &user) {
    llvm::for_each(user.input(), visit);
    for (const onnx::AttributeProto &attribute : user.attribute()) {
      if (user.op_type() == "Gradient" && attribute.name() == "y")
        visit(attribute.s());
      for (const onnx::ValueInfoProto &output : attribute.g().output())
        visit(output.name());
    }
  });
}

llvm::StringMap<size_t> importing::lastReadersAmong(ArrayRef<const onnx::NodeProto *> nodes,
                                                    ArrayRef<std::string> outputs) {
  llvm::StringMap<size_t> readers;
  for (size_t position : llvm::seq(nodes.size()))
    walkReads(*nodes[position], [&](llvm::StringRef name) { readers[name] = position; });
  for (const std::string &name : outputs)
    readers[name] = nodes.size();
  return readers;
}

NodeList importing::nodesNeededFor(const onnx::GraphProto &graph, ArrayRef<std::string> tensors) {
  llvm::StringSet<> needed(llvm::from_range, tensors);
  NodeList nodes;
  for (const onnx::NodeProto &node : llvm::reverse(graph.node())) {
    bool acts = false;
    walkNodes(node, [&](const onnx::NodeProto &inner) { acts |= hasEffect(inner); });
    if (!acts && llvm::none_of(node.output(), [&](const std::string &name) {
          return !name.empty() && needed.contains(name);
        }))
      continue;
    nodes.push_back(&node);
    walkReads(node, [&](llvm::StringRef name) { needed.insert(name); });
  }
  std::ranges::reverse(nodes);
  return nodes;
}

std::string importing::operatorName(const onnx::NodeProto &node) {
  return canonicalDomain(node.domain()).empty() ? node.op_type()
                                                : node.domain() + "." + node.op_type();
}

int64_t importing::opsetOf(const onnx::NodeProto &node, const ModelFile &model) {
  return benday::opsetOf(node, model.proto());
}

std::string importing::nodeName(const onnx::NodeProto &node) {
  auto output = llvm::find_if(node.output(), [](const std::string &name) { return !name.empty(); });
  return node.name().empty() && output != node.output().end() ? *output : node.name();
}

std::vector<std::string> importing::unsupportedAmong(const NodeList &nodes,
                                                     const ModelFile &model) {
  std::map<std::string, std::vector<std::string>> users;
  std::vector<std::string> lines;
  for (const onnx::NodeProto *outer : nodes)
    walkNodes(*outer, [&](const onnx::NodeProto &node) {
      int64_t opset = opsetOf(node, model);
      if (auto faults = faultsOf(node))
        llvm::copy_if(*faults, std::back_inserter(lines),
                      [&](const std::string &fault) { return !llvm::is_contained(lines, fault); });
      else if (!OperatorTable::instance().find(operatorName(node), opset) &&
               !hasFunctionBody(node, opset))
        users[text(operatorName(node), " (opset ", opset, ")")].push_back(nodeName(node));
    });

  constexpr size_t shown = 3;
  for (const auto &[name, all] : users)
    lines.push_back(text(name, " in node \"", llvm::join(ArrayRef(all).take_front(shown), "\", \""),
                         "\"",
                         all.size() > shown ? text(" and ", all.size() - shown, " more") : ""));
  return lines;
}

std::set<std::string> inputsNotNeededFor(const ModelFile &model, ArrayRef<std::string> tensors) {
  llvm::StringMap<size_t> read =
      lastReadersAmong(nodesNeededFor(model.proto().graph(), tensors), tensors);
  std::set<std::string> idle;
  for (const TensorInfo &input : model.inputs())
    if (!read.contains(input.name))
      idle.insert(input.name);
  return idle;
}

std::vector<std::string> findUnsupportedOperators(const ModelFile &model) {
  return unsupportedAmong(NodeList(llvm::make_pointer_range(model.proto().graph().node())), model);
}

static void requireFit(const TensorInfo &declared, const Sizes &given, const ModelFile &model) {
  auto fits = [](const Size &file, const Size &size) { return file == kOpen || file == size; };
  if (llvm::any_of(given, [](const Size &size) { return size.isOpen() || size.least() < 0; }))
    refuse("input \"", declared.name, "\" cannot have the shape ", toString(given));
  if (!model.lacksRank(declared.name) && !std::ranges::equal(declared.shape, given, fits))
    refuse("input \"", declared.name, "\" has the shape ", toString(declared.shape),
           " in the file (? is open), which ", toString(given),
           " does not fit; give a shape that does, or export the model with that axis open");
}

std::vector<TensorInfo> resolveInputs(const ModelFile &model, const ImportOptions &options) {
  std::vector<TensorInfo> inputs = model.inputs();
  auto named = [&](const std::string &name) -> TensorInfo & {
    auto found = std::ranges::find(inputs, name, &TensorInfo::name);
    if (found == inputs.end())
      refuse("there is no input \"", name, "\"; the inputs are \"",
             llvm::join(llvm::map_range(inputs, [](auto &input) { return input.name; }), "\", \""),
             "\"");
    return *found;
  };
  std::map<std::string, Sizes> given = options.shapes;
  for (const auto &[name, array] : options.constants) {
    if (named(name).dtype != array.dtype)
      refuse("input \"", name, "\" is ", infoOf(named(name).dtype).name, " but its constant is ",
             infoOf(array.dtype).name, "; convert it");
    given[name] = array.shape;
  }
  for (const auto &[name, shape] : given) {
    requireFit(named(name), shape, model);
    named(name).shape = shape;
  }

  // An input with no shape of its own, such as carried state, takes its open sizes from the axes
  // that have the same name in the file.
  llvm::StringMap<const onnx::TensorShapeProto *> declared;
  for (const onnx::ValueInfoProto &input : model.proto().graph().input())
    declared[input.name()] = &input.type().tensor_type().shape();
  llvm::StringMap<Size> symbols;
  for (const auto &[name, shape] : given)
    for (auto [axis, size] : llvm::zip(declared[name]->dim(), shape))
      if (!axis.dim_param().empty())
        symbols.try_emplace(axis.dim_param(), size);
  std::erase_if(inputs, [&](const TensorInfo &input) { return options.idle.contains(input.name); });
  for (TensorInfo &input : inputs) {
    for (auto [axis, size] : llvm::zip(declared[input.name]->dim(), input.shape))
      if (size == kOpen && symbols.contains(axis.dim_param()))
        size = symbols[axis.dim_param()];
    if (llvm::is_contained(input.shape, kOpen) ||
        (model.lacksRank(input.name) && !given.contains(input.name)))
      refuse("the file leaves the shape of input \"", input.name, "\" open",
             input.shape.empty() ? "" : " as " + toString(input.shape), "; give it with --shape ",
             input.name, "=... or shapes=");
  }
  std::erase_if(inputs,
                [&](const TensorInfo &input) { return options.constants.contains(input.name); });
  return inputs;
}

} // namespace benday
