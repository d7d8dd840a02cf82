#include "benday/Reports/Drawing.h"

#include "benday/Dialect/Tensor.h"
#include "benday/Driver/Graph.h"
#include "benday/Driver/Pipeline.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Transforms/RegionUtils.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/Support/JSON.h"

namespace benday {

namespace {

/// Graphs of the benday dialect side by side, in Graphviz's language. A kernel is one box, and the
/// body of a loop or a branch is a frame.
class Drawing {
public:
  void add(const std::string &title, mlir::ModuleOp module);
  std::string finish() &&;

private:
  std::string addNode(const std::string &label, const char *style);
  void addEdge(Value value, const std::string &reader);
  void openFrame(const std::string &title);
  void addOps(mlir::Block &block);

  std::string nodes;
  /// Apart from the nodes, since an edge within a frame would pull both its ends into it.
  std::string edges;
  int count = 0;
  llvm::DenseMap<Value, std::string> producers;
};

} // namespace

static std::string dotString(const std::string &label) {
  std::string result = "\"";
  for (char c : llvm::json::isUTF8(label) ? label : llvm::json::fixUTF8(label)) {
    if (c == '"' || c == '\\' || c == '\n')
      result += '\\';
    result += c == '\n' ? 'n' : c;
  }
  return result + '"';
}

/// The op's name and the node that it came from.
static std::string captionOf(Operation &op) {
  std::string node = describeNode(op.getLoc());
  return op.getName().stripDialect().str() + (node.empty() ? "" : "\n" + node);
}

/// The ops of a kernel that compute, on a line for each node that they came from.
static std::string captionOfKernel(KernelOp kernel) {
  llvm::MapVector<mlir::Location, std::string> lines;
  for (Operation &op : kernel.getBody()->without_terminator())
    lines[op.getLoc()] += " " + op.getName().stripDialect().str();
  std::string caption = "kernel";
  for (const auto &[location, names] : lines) {
    std::string node = describeNode(location);
    caption += "\n" + (node.empty() ? names.substr(1) : node + ":" + names);
  }
  return caption;
}

std::string Drawing::addNode(const std::string &label, const char *style) {
  std::string id = text("n", count++);
  nodes += text("  ", id, " [label=", dotString(label), ", ", style, "];\n");
  return id;
}

void Drawing::addEdge(Value value, const std::string &reader) {
  if (auto producer = producers.find(value); producer != producers.end())
    edges += text("  ", producer->second, " -> ", reader,
                  " [label=", dotString(toString(shapeOf(value))), "];\n");
}

void Drawing::openFrame(const std::string &title) {
  nodes += text("subgraph cluster", count++, " {\n  label=", dotString(title), ";\n");
}

void Drawing::addOps(mlir::Block &block) {
  for (Operation &op : block.without_terminator()) {
    llvm::SetVector<Value> operands(op.operand_begin(), op.operand_end());
    // Small constants, and views of them, would only crowd the picture.
    if (mlir::isa<ConstantOp>(op) || (isView(&op) && !producers.contains(operands.front())))
      continue;
    std::string id;
    if (mlir::isa<WeightOp, StateOp>(op)) {
      id = addNode(op.getAttrOfType<mlir::StringAttr>("name").str(), "shape=note");
    } else if (auto kernel = mlir::dyn_cast<KernelOp>(op)) {
      id = addNode(captionOfKernel(kernel), "shape=box, style=filled, fillcolor=lightblue");
      mlir::getUsedValuesDefinedAbove(op.getRegions(), operands);
    } else if (op.getNumRegions() == 0) {
      id = addNode(captionOf(op), isView(&op) ? "shape=box, style=dashed" : "shape=box");
    } else {
      openFrame(captionOf(op));
      id = addNode(op.getName().stripDialect().str(), "shape=diamond");
      for (mlir::Region &region : op.getRegions()) {
        for (Value argument : region.getArguments())
          producers[argument] = id;
        addOps(region.front());
        operands.insert_range(region.front().getTerminator()->getOperands());
      }
      nodes += "}\n";
    }
    for (Value operand : operands)
      addEdge(operand, id);
    for (Value result : op.getResults())
      producers[result] = id;
  }
}

void Drawing::add(const std::string &title, mlir::ModuleOp module) {
  auto function = *module.getOps<mlir::func::FuncOp>().begin();
  producers.clear();
  openFrame(title);
  for (auto [index, input] : llvm::enumerate(function.getArguments()))
    producers[input] =
        addNode(function.getArgAttrOfType<mlir::StringAttr>(index, kNameAttr).str(), "shape=oval");
  addOps(function.front());
  for (auto [index, output] : llvm::enumerate(function.front().getTerminator()->getOperands()))
    addEdge(output, addNode(function.getResultAttrOfType<mlir::StringAttr>(index, kNameAttr).str(),
                            "shape=oval"));
  nodes += "}\n";
}

std::string Drawing::finish() && { return "digraph {\n" + nodes + edges + "}\n"; }

std::string draw(const ModelFile &model, const CompileOptions &options) {
  Drawing drawing;
  withGraph(model, options, [&](ImportedGraph &graph) {
    runPhase(*graph.module, Phase::Rewrite, options);
    drawing.add("before fusion", *graph.module);
    runPhase(*graph.module, Phase::Fuse, options);
    drawing.add("after fusion", *graph.module);
  });
  return std::move(drawing).finish();
}

} // namespace benday
