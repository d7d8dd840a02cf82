#include "benday/Formats/Builder.h"

#include "../TensorData.h"
#include "GraphDraft.h"
#include "benday/Support/Resources.h"

#include "onnx/defs/attr_proto_util.h"

namespace benday::popart {

using namespace formats;

struct Builder::Request {
  onnx::NodeProto node;
  /// A node of a model that is being extended already means what ONNX says.
  bool isStandard = false;
  /// The number of the first node that was written for it.
  int firstNode = 0;
};

Builder::Builder(std::shared_ptr<GraphDraft> draft) : draft(std::move(draft)) {}

Builder::Builder(OutputFinder findOutputs)
    : Builder(std::make_shared<GraphDraft>(std::move(findOutputs))) {}

Builder::Builder(const ModelFile &file, OutputFinder findOutputs)
    : Builder(std::make_shared<GraphDraft>(file, std::move(findOutputs))) {
  for (const onnx::NodeProto &node : draft->graph.node())
    requests.push_back({.node = node, .isStandard = true});
  if (!requests.empty())
    rewriteFrom(requests.begin());
}

Builder::Builder(Builder &&) noexcept = default;
Builder &Builder::operator=(Builder &&) noexcept = default;
Builder::~Builder() = default;

Builder Builder::createChild() { return Builder(std::make_shared<GraphDraft>(draft)); }

int Builder::opset() const { return draft->opset(); }

void Builder::useOpset(int version) {
  if (draft->fixedOpset()) {
    if (version != opset())
      refuse("this builder uses opset ", opset(), ", so it cannot also use opset ", version,
             "; a model has one");
    return;
  }
  if (version < 6 || version > newestOpset())
    refuse("there is no opset ", version, " to build with; choose from 6 to ", newestOpset());
  draft->importOpset("", version);
}

std::string Builder::freshId(const std::string &name) const {
  std::string prefix;
  for (const std::string &scope : scopes)
    prefix += scope + "/";
  return draft->freshId(prefix + name);
}

void Builder::popNameScope() {
  if (!scopes.empty())
    scopes.pop_back();
}

void Builder::setGraphName(const std::string &name) { draft->graph.set_name(name); }

std::string Builder::addInput(const std::string &name, DType dtype, const Shape &shape) {
  std::string id = freshId(name.empty() ? "input" : name);
  draft->addInput(id, tensorType(static_cast<int>(dtype), shape));
  return id;
}

std::string Builder::addUntypedInput(const std::string &name) {
  if (!draft->parent)
    refuse("only a subgraph can have an untyped input; give this one a type and a shape");
  std::string id = freshId(name.empty() ? "input" : name);
  draft->addInput(id, {});
  return id;
}

void Builder::addInputFromParent(const std::string &id) {
  if (!draft->parent)
    refuse("the main graph has no parent to take \"", id, "\" from; use a subgraph's builder");
  if (draft->defines(id))
    refuse("this subgraph already has a tensor \"", id, "\"; add each input once");
  draft->addInput(id, draft->parent->typeOf(id));
}

std::string Builder::addInitializer(const std::string &name, const Array &value) {
  std::string id = freshId(name.empty() ? "init_input" : name);
  // The inputs of a subgraph are bound by position, so a weight cannot be among them.
  if (!draft->parent)
    draft->addInput(id, tensorType(static_cast<int>(value.dtype), value.shape));
  onnx::TensorProto tensor;
  tensor.set_name(id);
  writeTensor(tensor, value);
  draft->addInitializer(std::move(tensor));
  return id;
}

/// Children of one builder may choose the same ids, which ONNX forbids once one runs inside the
/// other. This puts `prefix` before those ids of `graph` that `outer` has too.
static void renameClashes(onnx::GraphProto &graph, const GraphDraft &outer,
                          const std::string &prefix, std::set<std::string> renamed = {}) {
  auto follow = [&](std::string &id) { id.insert(0, renamed.contains(id) ? prefix : ""); };
  for (const onnx::ValueInfoProto &input : graph.input())
    renamed.erase(input.name());
  for (onnx::NodeProto &node : *graph.mutable_node()) {
    std::ranges::for_each(*node.mutable_input(), follow);
    for (onnx::AttributeProto &attribute : *node.mutable_attribute())
      if (attribute.has_g())
        renameClashes(*attribute.mutable_g(), outer, prefix, renamed);
    for (std::string &id : *node.mutable_output()) {
      if (outer.sees(id))
        renamed.insert(id);
      follow(id);
    }
  }
  for (onnx::ValueInfoProto &output : *graph.mutable_output())
    follow(*output.mutable_name());
}

void Builder::write(Request &request) {
  request.firstNode = draft->graph.node_size();
  try {
    if (request.isStandard)
      draft->addNode(request.node);
    else
      addPopartNode(*draft, request.node);
  } catch (const Error &) {
    draft->removeNodesFrom(request.firstNode);
    throw;
  }
}

std::vector<std::string> Builder::addNode(const NodeSpec &spec) {
  requireRoom("adding a node");
  if (spec.outputCount < 1)
    refuse(spec.type, ": a node has at least one output, not ", spec.outputCount);
  if (!spec.domain.empty())
    draft->importOpset(spec.domain, 1);
  const std::string &stem = spec.name.empty() ? spec.type : spec.name;
  Request request;
  onnx::NodeProto &node = request.node;
  if (!spec.domain.empty())
    node.set_domain(spec.domain);
  node.set_op_type(spec.type);
  node.mutable_input()->Assign(spec.inputs.begin(), spec.inputs.end());
  for (int i = 0; i < spec.outputCount; ++i)
    node.add_output(freshId(text(stem, ":", i)));
  node.set_name(node.output(0)); // Runtimes want node names to be distinct.
  for (const auto &[name, value] : spec.attributes)
    setAttribute(node, name, value);
  for (const auto &[name, child] : spec.graphs) {
    onnx::GraphProto graph = child->draft->finishedGraph();
    renameClashes(graph, *draft, node.name() + "/");
    *node.add_attribute() = onnx::MakeAttribute(name, std::move(graph));
  }
  write(request);
  std::vector<std::string> outputs(node.output().begin(), node.output().end());
  requests.push_back(std::move(request));
  return outputs;
}

void Builder::addOutput(const std::string &id) {
  std::ignore = draft->typeOf(id);
  // ONNX wants a graph's outputs to be its own tensors.
  std::string own = draft->defines(id) ? id : addNode({.type = "Identity", .inputs = {id}}).front();
  draft->graph.add_output()->set_name(own);
}

std::vector<Builder::Request>::iterator Builder::findRequest(const std::set<std::string> &outputs) {
  auto found = std::ranges::find(requests, outputs, [](const Request &request) {
    return std::set(request.node.output().begin(), request.node.output().end());
  });
  if (found == requests.end()) {
    std::string ids;
    for (const std::string &id : outputs)
      ids += text(ids.empty() ? "" : ", ", '"', id, '"');
    refuse("no node has the outputs {", ids, "}; pass the set of all the outputs of one node");
  }
  return found;
}

void Builder::rewriteFrom(std::vector<Request>::iterator first) {
  draft->removeNodesFrom(first->firstNode);
  for (Request &request : std::ranges::subrange(first, requests.end())) {
    try {
      write(request);
    } catch (const Error &) {
      draft->addUncheckedNode(request.node);
    }
  }
}

void Builder::addAttribute(const std::set<std::string> &outputs, const std::string &name,
                           const AttributeValue &value) {
  auto request = findRequest(outputs);
  if (findAttribute(request->node, name))
    refuse("node \"", request->node.name(), "\" already has the attribute \"", name,
           "\"; remove it first");
  setAttribute(request->node, name, value);
  rewriteFrom(request);
}

void Builder::removeAttribute(const std::set<std::string> &outputs, const std::string &name) {
  auto request = findRequest(outputs);
  if (!findAttribute(request->node, name))
    refuse("node \"", request->node.name(), "\" has no attribute \"", name, "\" to remove");
  eraseAttribute(request->node, name);
  rewriteFrom(request);
}

std::optional<DType> Builder::dtypeOf(const std::string &id) const { return draft->dtypeOf(id); }
std::optional<Shape> Builder::shapeOf(const std::string &id) const { return draft->shapeOf(id); }

template <typename Field>
static std::vector<std::string> namesIn(const Field &field) {
  std::vector<std::string> names;
  for (const auto &entry : field)
    names.push_back(entry.name());
  return names;
}

std::vector<std::string> Builder::inputIds() const { return namesIn(draft->graph.input()); }
std::vector<std::string> Builder::outputIds() const { return namesIn(draft->graph.output()); }
std::vector<std::string> Builder::initializerIds() const {
  return namesIn(draft->graph.initializer());
}

std::vector<std::string> Builder::valueIds() const {
  std::vector<std::string> ids;
  for (const Request &request : requests)
    std::ranges::remove_copy(request.node.output(), std::back_inserter(ids), "");
  return ids;
}

std::string Builder::serialize() const {
  return draft->modelOf(draft->finishedGraph()).SerializeAsString();
}

} // namespace benday::popart
