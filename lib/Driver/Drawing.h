#pragma once

#include "benday/Dialect/Ops.h"

#include "mlir/IR/BuiltinOps.h"

namespace benday {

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

} // namespace benday
