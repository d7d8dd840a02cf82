#include "GraphSize.h"

#include "benday/Formats/Opsets.h"
#include "benday/Support/Error.h"
#include "benday/Support/Limits.h"

namespace benday::formats {

FunctionIndex::FunctionIndex(const onnx::ModelProto &model) {
  for (const onnx::FunctionProto &each : model.functions())
    functions[{canonicalDomain(each.domain()), each.name(), each.overload()}] = &each;
}

const onnx::FunctionProto *FunctionIndex::calledBy(const onnx::NodeProto &node) const {
  auto found = functions.find({canonicalDomain(node.domain()), node.op_type(), node.overload()});
  return found == functions.end() ? nullptr : found->second;
}

void NodeBudget::spend(std::int64_t nodes, const std::string &owner, int depth) {
  if (depth > kMostNesting)
    refuse(label, ": subgraphs and functions are nested over ", kMostNesting,
           " deep, which is the limit, within ", owner,
           "; export a flatter model, without recursion");
  total += nodes;
  if (total > kMostNodes)
    refuse(label, ": the model has over ", kMostNodes,
           " nodes, which is the limit; split it, or export its repetitions as a Loop");
}

static void countNodes(const google::protobuf::RepeatedPtrField<onnx::NodeProto> &nodes,
                       const std::string &owner, int depth, const FunctionIndex &functions,
                       NodeBudget &budget) {
  budget.spend(nodes.size(), owner, depth);
  for (const onnx::NodeProto &node : nodes) {
    for (const onnx::AttributeProto &attribute : node.attribute())
      if (attribute.has_g())
        countNodes(attribute.g().node(), node.op_type(), depth + 1, functions, budget);
    if (const onnx::FunctionProto *callee = functions.calledBy(node))
      countNodes(callee->node(), node.op_type(), depth + 1, functions, budget);
  }
}

void requireBoundedGraph(const onnx::ModelProto &model, const std::string &label) {
  NodeBudget budget(label);
  countNodes(model.graph().node(), "", 0, FunctionIndex(model), budget);
}

void requireShallowText(std::string_view source, const std::string &label) {
  int depth = 0;
  for (std::size_t at = 0; at < source.size(); ++at) {
    char c = source[at];
    // Strings and comments do not count.
    if (c == '"' || c == '#')
      for (++at; at < source.size() && source[at] != (c == '#' ? '\n' : '"'); ++at)
        at += c == '"' && source[at] == '\\';
    depth += (c == '{' || c == '(') - (c == '}' || c == ')');
    if (depth > 4 * kMostNesting)
      refuse(label, ": the text is nested too deep; the limit is ", kMostNesting, " subgraphs");
  }
}

} // namespace benday::formats
