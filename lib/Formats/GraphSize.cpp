#include "GraphSize.h"

#include "benday/Support/Error.h"
#include "benday/Support/Limits.h"

#include <map>

namespace benday {

namespace {

class GraphMeter {
public:
  GraphMeter(const onnx::ModelProto &model, const std::string &label) : label(label) {
    for (const onnx::FunctionProto &function : model.functions())
      functions[{function.domain(), function.name(), function.overload()}] = &function;
  }

  void count(const google::protobuf::RepeatedPtrField<onnx::NodeProto> &nodes,
             const std::string &owner, int depth) {
    if (depth > kMostNesting)
      refuse(label, ": subgraphs and functions are nested over ", kMostNesting,
             " deep, which is the limit, within ", owner,
             "; export a flatter model, without recursion");
    for (const onnx::NodeProto &node : nodes) {
      if (++total > kMostNodes)
        refuse(label, ": the model has over ", kMostNodes,
               " nodes, which is the limit; split it, or export its repetitions as a Loop");
      for (const onnx::AttributeProto &attribute : node.attribute())
        if (attribute.has_g())
          count(attribute.g().node(), node.op_type(), depth + 1);
      if (auto callee = functions.find({node.domain(), node.op_type(), node.overload()});
          callee != functions.end())
        count(callee->second->node(), node.op_type(), depth + 1);
    }
  }

private:
  const std::string &label;
  std::map<std::array<std::string_view, 3>, const onnx::FunctionProto *> functions;
  std::int64_t total = 0;
};

} // namespace

void requireBoundedGraph(const onnx::ModelProto &model, const std::string &label) {
  GraphMeter(model, label).count(model.graph().node(), "", 0);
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

} // namespace benday
