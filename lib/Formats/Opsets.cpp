#include "benday/Formats/Opsets.h"

#include "GraphWalk.h"

#include "onnx/defs/attr_proto_util.h"
#include "onnx/onnx_pb.h"
#include "llvm/ADT/STLExtras.h"

#include <algorithm>
#include <map>

namespace benday {

using namespace formats;

using Imports = google::protobuf::RepeatedPtrField<onnx::OperatorSetIdProto>;

/// ONNX keeps the names that start with two underscores for a tool's own use.
constexpr const char *kPinnedOpset = "__benday_opset";

std::string_view canonicalDomain(std::string_view domain) {
  return domain == "ai.onnx" ? "" : domain;
}

static std::int64_t highestVersion(const Imports &imports, std::string_view domain) {
  std::int64_t version = 0;
  for (const onnx::OperatorSetIdProto &opset : imports)
    if (canonicalDomain(opset.domain()) == canonicalDomain(domain))
      version = std::max(version, opset.version());
  return version;
}

void mergeOpsetImports(onnx::ModelProto &model) {
  Imports merged;
  std::map<std::string_view, onnx::OperatorSetIdProto *> firstOfDomain;
  for (const onnx::OperatorSetIdProto &opset : model.opset_import()) {
    onnx::OperatorSetIdProto *&first = firstOfDomain[canonicalDomain(opset.domain())];
    if (!first)
      first = merged.Add();
    if (!first->has_version() || first->version() < opset.version())
      *first = opset;
  }
  model.mutable_opset_import()->Swap(&merged);
}

void pinOpset(onnx::NodeProto &node, const onnx::FunctionProto &function) {
  if (std::int64_t version = highestVersion(function.opset_import(), node.domain()))
    *node.add_attribute() = onnx::MakeAttribute(kPinnedOpset, version);
}

bool unpinOpsets(onnx::ModelProto &model) {
  bool agree = true;
  forEachNode(model.graph(), [&](const onnx::NodeProto &node) {
    agree &= opsetOf(node, model) == highestVersion(model.opset_import(), node.domain());
    llvm::erase_if(*const_cast<onnx::NodeProto &>(node).mutable_attribute(),
                   [](const auto &attribute) { return attribute.name() == kPinnedOpset; });
  });
  return agree;
}

std::int64_t opsetOf(const onnx::NodeProto &node, const onnx::ModelProto &model) {
  auto pinned = std::ranges::find(node.attribute(), kPinnedOpset, &onnx::AttributeProto::name);
  return pinned != node.attribute().end() ? pinned->i()
                                          : highestVersion(model.opset_import(), node.domain());
}

} // namespace benday
