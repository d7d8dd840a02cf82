#pragma once

#include "Node.h"

namespace benday::importing {

/// How each ONNX operator becomes ops of the dialect.
class OperatorTable {
public:
  using Entry = std::function<Items(Node &)>;

  static const OperatorTable &instance();

  /// Serves `name` from opset `since` until the next entry of that name. An operator of another
  /// domain is named "domain.Type". `entry` returns a Tensor or an Item, or several, with null
  /// tensors for outputs that the node does not have.
  template <typename Function>
  void add(llvm::StringRef name, int64_t since, Function entry) {
    entries[name][since] = [entry = std::move(entry)](Node &node) {
      auto outputs = entry(node);
      if constexpr (std::is_same_v<decltype(outputs), Tensors>)
        return itemsOf(outputs);
      else
        return Items{std::move(outputs)};
    };
  }

  /// The same for an operator of PopART's own domain, which has one version.
  template <typename Function>
  void addGraphcore(llvm::StringRef name, Function entry) {
    add(text("ai.graphcore.", name.str()), 1, entry);
  }

  /// The same for an operator of ONNX Runtime's domain, whose version a file need not import. Its
  /// releases add inputs to that one version, so any after the first `inputs` is refused.
  template <typename Function>
  void addMicrosoft(llvm::StringRef name, int64_t inputs, Function entry) {
    add(text("com.microsoft.", name.str()), 0, [inputs, entry = std::move(entry)](Node &node) {
      for (int64_t index = inputs; index < node.inputCount(); ++index)
        if (node.hasInput(index))
          refuse("input ", index, " (\"", node.inputName(index),
                 "\") is not supported; export the model without it");
      return entry(node);
    });
  }

  /// Says for the documentation that no gradient passes from the operator's float outputs to its
  /// float inputs. Otherwise those of the dialect's ops serve it.
  void markWithoutGradient(llvm::StringRef name) { withoutGradient.insert(name); }

  /// Says that these operators take narrow floats as they are; see `Node`. That is for those that
  /// only move, compare or convert elements, and for those that are a single op of the dialect.
  void markAsNarrow(ArrayRef<llvm::StringRef> names) { narrow.insert_range(names); }
  bool isNarrow(llvm::StringRef name) const { return narrow.contains(name); }

  std::map<std::string, std::pair<int64_t, bool>> list() const;
  /// Null if there is none.
  const Entry *find(llvm::StringRef name, int64_t opset) const;

private:
  llvm::StringMap<std::map<int64_t, Entry>> entries;
  llvm::StringSet<> withoutGradient;
  llvm::StringSet<> narrow;
};

} // namespace benday::importing
