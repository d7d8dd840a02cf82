#pragma once

#include "Node.h"

namespace benday {

/// How each ONNX operator becomes ops of the dialect.
class OperatorTable {
public:
  using Entry = std::function<Tensors(Node &)>;

  static const OperatorTable &instance();

  /// Serves `name` from opset `since` until the next entry of that name. An operator of another
  /// domain is named "domain.Type". `entry` returns a Tensor, or Tensors with nulls for outputs
  /// that the node does not have.
  template <typename Function>
  void add(llvm::StringRef name, int64_t since, Function entry) {
    entries[name][since] = [entry](Node &node) { return Tensors{entry(node)}; };
  }

  /// The same for an operator of PopART's own domain, which has one version.
  template <typename Function>
  void addGraphcore(llvm::StringRef name, Function entry) {
    add(text("ai.graphcore.", name.str()), 1, entry);
  }

  /// Null if there is none.
  const Entry *find(llvm::StringRef name, int64_t opset) const;

private:
  llvm::StringMap<std::map<int64_t, Entry>> entries;
};

} // namespace benday
