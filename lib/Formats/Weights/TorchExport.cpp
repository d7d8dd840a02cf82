#include "TorchExport.h"

#include "../GraphWalk.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"

namespace benday::formats {

constexpr std::string_view kCallKey = "pkg.torch.onnx.fx_node";

template <typename Message>
static llvm::StringRef metadataOf(const Message &message, std::string_view key) {
  for (const onnx::StringStringEntryProto &entry : message.metadata_props())
    if (entry.key() == key)
      return entry.value();
  return "";
}

TorchExport::TorchExport(const onnx::ModelProto &model) : model(model) {
  // A line of the signature reads "p_fc_weight: PARAMETER target='fc.weight'".
  llvm::StringMap<Origin> ofModule;
  for (llvm::StringRef line : llvm::split(
           metadataOf(model.graph(), "pkg.torch.export.ExportedProgram.graph_signature"), '\n')) {
    auto [placeholder, rest] = line.split(": ");
    auto [kind, target] = rest.split(" target='");
    if (kind == "PARAMETER" || kind == "BUFFER" || kind == "CONSTANT_TENSOR")
      ofModule[target.split('\'').first] = {kind == "PARAMETER", {placeholder.str()}};
  }
  if (ofModule.empty())
    return;

  llvm::StringMap<llvm::StringRef> foldedFrom;
  for (const onnx::ValueInfoProto &value : model.graph().value_info())
    foldedFrom[value.name()] = metadataOf(value, "pkg.onnxscript.optimizer.folded_from");
  for (const onnx::TensorProto &tensor : model.graph().initializer()) {
    llvm::StringRef sources = foldedFrom.lookup(tensor.name());
    if (ofModule.contains(tensor.name())) {
      origins[tensor.name()] = ofModule[tensor.name()];
    } else if (!sources.empty()) {
      // The list reads "['fc.weight', 'val_3']". A fusion appends to a name: 'conv.weight_bias'.
      Origin &origin = origins[tensor.name()];
      for (llvm::StringRef source : llvm::split(sources, '\'')) {
        auto found = ofModule.find(ofModule.contains(source) ? source : source.rsplit('_').first);
        if (found == ofModule.end())
          continue;
        origin.isParameter |= found->second.isParameter;
        llvm::append_range(origin.placeholders, found->second.placeholders);
      }
    }
  }
  for (const auto &[name, origin] : ofModule)
    if (origin.isParameter)
      vanished.insert(origin.placeholders.front());
  for (const auto &[name, origin] : origins)
    for (const std::string &placeholder : origin.placeholders)
      vanished.erase(placeholder);
}

std::optional<bool> TorchExport::isParameter(const StoredTensor &stored) const {
  // Parameters become initializers. The exporter's own Constants are named as "/fc/Constant_3", or
  // in old versions not at all, with a number for the result.
  if (stored.node && model.producer_name() == "pytorch") {
    llvm::StringRef name = stored.node->name();
    if (name.empty() ? llvm::all_of(stored.nameInGraph, llvm::isDigit)
                     : name.substr(name.rfind('/') + 1).starts_with("Constant"))
      return false;
  }
  auto found = origins.find(stored.name);
  return found == origins.end() ? std::nullopt : std::optional(found->second.isParameter);
}

/// Whether the call of the module that `node` came from takes the tensor of that name.
static bool takes(const onnx::NodeProto &node, llvm::StringRef placeholder) {
  llvm::StringRef call = metadataOf(node, kCallKey);
  return llvm::any_of(llvm::StringRef(",)]"),
                      [&](char end) { return call.contains("%" + placeholder.str() + end); });
}

std::vector<std::string> TorchExport::mergedInitializers() const {
  llvm::StringMap<std::vector<const onnx::NodeProto *>> readers;
  forEachNode(model.graph(), [&](const onnx::NodeProto &node) {
    for (const std::string &input : node.input())
      readers[input].push_back(&node);
  });

  std::vector<std::string> names;
  for (const onnx::TensorProto &tensor : model.graph().initializer()) {
    const std::vector<const onnx::NodeProto *> &all = readers[tensor.name()];
    std::vector<std::string> own = origins.lookup(tensor.name()).placeholders;
    auto isItsOwn = [&](const onnx::NodeProto *node) {
      return llvm::any_of(own, [&](const std::string &name) { return takes(*node, name); });
    };
    auto showsMerging = [&](const onnx::NodeProto *node) {
      // The TorchScript exporter keeps the other names, as copies.
      if (node->op_type() == "Identity")
        return true;
      // A fresh scale is all ones, like the running variance.
      bool readsTwice = llvm::count(node->input(), tensor.name()) > 1;
      if (readsTwice && node->op_type() == "BatchNormalization")
        return true;
      // The current exporter does not, but records for most nodes what their call was given.
      if (own.empty())
        return false;
      if (metadataOf(*node, kCallKey).empty())
        return !vanished.empty();
      if (readsTwice)
        return llvm::any_of(vanished.keys(),
                            [&](llvm::StringRef name) { return takes(*node, name); });
      return !isItsOwn(node) && llvm::any_of(all, isItsOwn);
    };
    if (all.size() > 1 && llvm::any_of(all, showsMerging))
      names.push_back(tensor.name());
  }
  return names;
}

} // namespace benday::formats
