// Which version of an operator a node means.
#pragma once

#include <cstdint>
#include <string_view>

namespace onnx {
class FunctionProto;
class ModelProto;
class NodeProto;
} // namespace onnx

namespace benday {

/// ONNX's own domain is both "" and "ai.onnx". This gives "" for either.
std::string_view canonicalDomain(std::string_view domain);

/// Leaves one import of each domain. Of several, ONNX lets the highest count.
void mergeOpsetImports(onnx::ModelProto &model);

/// Notes in `node` the opset that `function` imports for it, which then holds wherever it is put.
void pinOpset(onnx::NodeProto &node, const onnx::FunctionProto &function);

/// Takes those notes away again. False if one differs from the model's own opset.
bool unpinOpsets(onnx::ModelProto &model);

/// The opset of the node's domain, or 0 if none is imported.
std::int64_t opsetOf(const onnx::NodeProto &node, const onnx::ModelProto &model);

} // namespace benday
