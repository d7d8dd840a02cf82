#include "LocalFunctions.h"

#include "GraphSize.h"
#include "benday/Formats/Opsets.h"
#include "benday/Support/Error.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/ADT/StringSet.h"

#include <map>

namespace benday::formats {

using Nodes = google::protobuf::RepeatedPtrField<onnx::NodeProto>;
using AttributeList = google::protobuf::RepeatedPtrField<onnx::AttributeProto>;
using NameVisitor = llvm::function_ref<void(std::string &)>;

static void walkNames(onnx::GraphProto &graph, NameVisitor visit);

/// Visits the name of each tensor in `nodes` and their subgraphs.
static void walkNames(Nodes &nodes, NameVisitor visit) {
  for (onnx::NodeProto &node : nodes) {
    llvm::for_each(*node.mutable_input(), visit);
    llvm::for_each(*node.mutable_output(), visit);
    for (onnx::AttributeProto &attribute : *node.mutable_attribute())
      if (attribute.has_g())
        walkNames(*attribute.mutable_g(), visit);
  }
}

static void walkNames(onnx::GraphProto &graph, NameVisitor visit) {
  for (auto *values : {graph.mutable_input(), graph.mutable_output()})
    for (onnx::ValueInfoProto &value : *values)
      visit(*value.mutable_name());
  for (onnx::TensorProto &initializer : *graph.mutable_initializer())
    visit(*initializer.mutable_name());
  walkNames(*graph.mutable_node(), visit);
}

static const onnx::AttributeProto *findAttribute(const AttributeList &list,
                                                 const std::string &name) {
  auto found = std::ranges::find(list, name, &onnx::AttributeProto::name);
  return found == list.end() ? nullptr : &*found;
}

namespace {

class Inliner {
public:
  Inliner(onnx::ModelProto &model, const std::string &label)
      : functions(model), label(label), budget(label) {
    walkNames(*model.mutable_graph(), [&](std::string &name) { taken.insert(name); });
  }

  /// `owner` is the operator that `nodes` lie within.
  void expand(Nodes &nodes, const std::string &owner, int depth) {
    budget.spend(nodes.size(), owner, depth);
    Nodes given;
    given.Swap(&nodes);
    for (onnx::NodeProto &node : given) {
      if (const onnx::FunctionProto *function = functions.calledBy(node)) {
        Nodes body = instantiate(*function, node);
        expand(body, node.op_type(), depth + 1);
        for (onnx::NodeProto &inner : body)
          nodes.Add(std::move(inner));
        continue;
      }
      for (onnx::AttributeProto &attribute : *node.mutable_attribute())
        if (attribute.has_g())
          expand(*attribute.mutable_g()->mutable_node(), node.op_type(), depth + 1);
      nodes.Add(std::move(node));
    }
  }

private:
  Nodes instantiate(const onnx::FunctionProto &function, const onnx::NodeProto &call) {
    if (call.input_size() > function.input_size() || call.output_size() > function.output_size())
      refuse(label, ": the function ", function.name(), " has ", function.input_size(),
             " inputs and ", function.output_size(), " outputs, but a call of it has ",
             call.input_size(), " and ", call.output_size(), "; export the model again");
    Nodes body = function.node();
    std::string suffix = text("__", ++callCount);
    llvm::StringMap<std::string> names{{"", ""}};
    for (int index = 0; index < function.input_size(); ++index)
      names[function.input(index)] = index < call.input_size() ? call.input(index) : "";
    // An output that is an input or another output has its name already.
    Nodes copies;
    for (auto [formal, actual] : llvm::zip(function.output(), call.output()))
      if (!actual.empty() && !names.try_emplace(formal, actual).second) {
        onnx::NodeProto &copy = *copies.Add();
        copy.set_op_type("Identity");
        copy.add_input(names[formal]);
        copy.add_output(actual);
      }
    walkNames(body, [&](std::string &name) {
      auto [entry, isNew] = names.try_emplace(name, name + suffix);
      while (isNew && !taken.insert(entry->second).second)
        entry->second += "_";
      name = entry->second;
    });
    body.MergeFrom(copies);
    bind(body, function, call, suffix);
    return body;
  }

  /// Gives `nodes` their names, their opsets, and the attributes that refer to those of `call`.
  /// A graph that is passed in such an attribute belongs to the caller, and stays as it is.
  void bind(Nodes &nodes, const onnx::FunctionProto &function, const onnx::NodeProto &call,
            const std::string &suffix) {
    for (onnx::NodeProto &node : nodes) {
      if (!node.name().empty())
        node.set_name(node.name() + suffix);
      AttributeList given;
      given.Swap(node.mutable_attribute());
      for (onnx::AttributeProto &attribute : given) {
        if (attribute.ref_attr_name().empty()) {
          if (attribute.has_g())
            bind(*attribute.mutable_g()->mutable_node(), function, call, suffix);
          *node.add_attribute() = std::move(attribute);
          continue;
        }
        const auto *value = findAttribute(call.attribute(), attribute.ref_attr_name());
        value =
            value ? value : findAttribute(function.attribute_proto(), attribute.ref_attr_name());
        if (!value)
          continue;
        spendOnCopy(*value, call.op_type(), 0);
        (*node.add_attribute() = *value).set_name(attribute.name());
      }
      pinOpset(node, function);
    }
  }

  /// A graph that each function passes on twice would double at each level before it is expanded.
  void spendOnCopy(const onnx::AttributeProto &attribute, const std::string &owner, int depth) {
    if (!attribute.has_g())
      return;
    budget.spend(attribute.g().node_size(), owner, depth);
    for (const onnx::NodeProto &node : attribute.g().node())
      for (const onnx::AttributeProto &inner : node.attribute())
        spendOnCopy(inner, owner, depth + 1);
  }

  FunctionIndex functions;
  const std::string &label;
  NodeBudget budget;
  llvm::StringSet<> taken;
  std::int64_t callCount = 0;
};

} // namespace

void inlineLocalFunctions(onnx::ModelProto &model, const std::string &label) {
  Inliner(model, label).expand(*model.mutable_graph()->mutable_node(), "", 0);
  // The model need not import a domain that only its functions use.
  for (const onnx::FunctionProto &function : model.functions())
    for (const onnx::OperatorSetIdProto &opset : function.opset_import()) {
      onnx::NodeProto probe;
      probe.set_domain(opset.domain());
      if (opsetOf(probe, model) == 0)
        *model.add_opset_import() = opset;
    }
  model.clear_functions();
}

} // namespace benday::formats
