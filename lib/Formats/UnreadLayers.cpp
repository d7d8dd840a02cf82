#include "benday/Formats/UnreadLayers.h"

#include "GraphWriter.h"
#include "StandIns.h"
#include "benday/Support/Error.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"

namespace benday {

constexpr std::string_view kDomain = "ai.benday", kType = "Unread";

std::optional<std::string> formats::StandIns::unlessWritten(std::vector<std::string> inputs,
                                                            std::vector<std::string> faults,
                                                            const std::function<void()> &write) {
  std::erase_if(inputs, [&](const std::string &input) { return !contains(input); });
  if (inputs.empty() && faults.empty()) {
    try {
      write();
      return std::nullopt;
    } catch (const Error &error) {
      // The caller can lift such a refusal.
      if (error.need.kind != Need::Nothing)
        throw;
      faults.emplace_back(error.what());
    }
  }
  return *names.insert(graph.node(text(kDomain, ".", kType), inputs, {{"faults", faults}})).first;
}

std::optional<std::vector<std::string>> faultsOf(const onnx::NodeProto &node) {
  if (node.domain() != kDomain || node.op_type() != kType || node.attribute_size() != 1)
    return std::nullopt;
  const auto &faults = node.attribute(0).strings();
  return std::vector(faults.begin(), faults.end());
}

void requireLayersRead(const ModelFile &model, const std::vector<std::string> &tensors) {
  const onnx::GraphProto &graph = model.proto().graph();
  if (llvm::none_of(graph.node(), faultsOf))
    return;
  llvm::StringSet<> needed(llvm::from_range, tensors);
  for (const onnx::ValueInfoProto &output : graph.output())
    if (tensors.empty())
      needed.insert(output.name());
  std::vector<std::string> lastFirst;
  for (const onnx::NodeProto &node : llvm::reverse(graph.node())) {
    if (llvm::none_of(node.output(), [&](const auto &name) { return needed.contains(name); }))
      continue;
    needed.insert_range(node.input());
    if (auto own = faultsOf(node))
      lastFirst.insert(lastFirst.end(), own->rbegin(), own->rend());
  }
  llvm::SetVector<llvm::StringRef> faults(lastFirst.rbegin(), lastFirst.rend());
  if (faults.size() == 1)
    refuse(faults.front().str(), "; or choose outputs that do not need it");
  if (!faults.empty())
    refuse(faults.size(), " layers cannot be read; replace them, or choose outputs that do not ",
           "need them:\n  ", llvm::join(faults, "\n  "));
}

} // namespace benday
