#include "NodeOrder.h"

#include "benday/Support/Error.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/Sequence.h"
#include "llvm/ADT/SmallVector.h"
#include "llvm/ADT/StringMap.h"

namespace benday::formats {
namespace {

class NodeSorter {
public:
  NodeSorter(onnx::GraphProto &graph, NodeSorter *outer, const std::string &label)
      : graph(graph), outer(outer), label(label), sources(graph.node_size() + 1) {
    for (const onnx::ValueInfoProto &input : graph.input())
      producers[input.name()] = kGiven;
    for (const onnx::TensorProto &initializer : graph.initializer())
      producers[initializer.name()] = kGiven;
    producers[""] = kGiven;
    for (auto [index, node] : llvm::enumerate(graph.node()))
      for (const std::string &output : node.output())
        producers.try_emplace(output, index);
  }

  void sort() {
    for (onnx::NodeProto &node : *graph.mutable_node()) {
      for (const std::string &input : node.input())
        read(input);
      for (onnx::AttributeProto &attribute : *node.mutable_attribute())
        if (attribute.has_g())
          NodeSorter(*attribute.mutable_g(), this, label).sort();
      ++reader;
    }
    for (const onnx::ValueInfoProto &output : graph.output())
      read(output.name());
    std::ranges::copy(sourcesFirst(), graph.mutable_node()->pointer_begin());
  }

private:
  static constexpr int kGiven = -1;

  bool knows(const std::string &name) const {
    return producers.contains(name) || (outer && outer->knows(name));
  }

  void read(const std::string &name) {
    auto found = producers.find(name);
    // A name hides an outer one only from its node on.
    bool isHere = found != producers.end() && found->second < reader;
    if (!isHere && outer && outer->knows(name))
      outer->read(name);
    else if (found != producers.end() && found->second != kGiven)
      sources[reader].push_back(&*found);
  }

  /// A search in depth, without recursion, since a chain may be a million nodes long.
  std::vector<onnx::NodeProto *> sourcesFirst() {
    enum class Mark : std::uint8_t { Unseen, Open, Placed };
    std::vector marks(graph.node_size(), Mark::Unseen);
    std::vector<onnx::NodeProto *> order;
    auto stack = llvm::to_vector(llvm::reverse(llvm::seq(graph.node_size())));
    while (!stack.empty()) {
      int node = stack.back();
      if (marks[node] != Mark::Unseen) {
        if (std::exchange(marks[node], Mark::Placed) == Mark::Open)
          order.push_back(graph.mutable_node(node));
        stack.pop_back();
        continue;
      }
      marks[node] = Mark::Open;
      for (const Producer *source : sources[node]) {
        if (marks[source->second] == Mark::Open)
          refuse(label, ": the graph has a cycle: \"", source->first().str(),
                 "\" is computed from itself; export the repetition as a Loop");
        if (marks[source->second] == Mark::Unseen)
          stack.push_back(source->second);
      }
    }
    return order;
  }

  using Producer = llvm::StringMapEntry<int>;

  onnx::GraphProto &graph;
  NodeSorter *outer;
  const std::string &label;
  /// The node that defines each name.
  llvm::StringMap<int> producers;
  /// What each node reads from other nodes, its subgraphs included. The graph's outputs come last.
  std::vector<llvm::SmallVector<const Producer *, 2>> sources;
  int reader = 0;
};

} // namespace

void sortNodes(onnx::GraphProto &graph, const std::string &label) {
  NodeSorter(graph, nullptr, label).sort();
}

} // namespace benday::formats
