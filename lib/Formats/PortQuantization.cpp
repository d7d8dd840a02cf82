#include "benday/Formats/PortQuantization.h"

#include "GraphWalk.h"
#include "GraphWriter.h"
#include "TensorData.h"
#include "benday/Formats/ModelFile.h"

#include "llvm/ADT/StringMap.h"
#include "llvm/Support/MathExtras.h"

#include <charconv>
#include <cmath>
#include <cstring>

namespace benday {

using namespace formats;

std::string PortQuantization::scaleText() const {
  std::array<char, 32> digits{};
  return {digits.data(), std::to_chars(digits.begin(), digits.end(), scale).ptr};
}

/// The initializers and Constants of the main graph that have one element.
static llvm::StringMap<const onnx::TensorProto *> storedScalars(const onnx::GraphProto &graph) {
  llvm::StringMap<const onnx::TensorProto *> scalars;
  auto add = [&](const std::string &name, const onnx::TensorProto &tensor) {
    if (findDType(tensor.data_type()) && std::ranges::count(tensor.dims(), 1) == tensor.dims_size())
      scalars[name] = &tensor;
  };
  for (const onnx::TensorProto &tensor : graph.initializer())
    add(tensor.name(), tensor);
  for (const onnx::NodeProto &node : graph.node())
    if (const onnx::AttributeProto *value = findAttribute(node, "value");
        value && node.op_type() == "Constant" && node.output_size() == 1)
      add(node.output(0), value->t());
  return scalars;
}

static std::int64_t integerIn(const Array &scalar) {
  const DTypeInfo &info = infoOf(scalar.dtype);
  std::int64_t bits = 0;
  std::memcpy(&bits, scalar.bytes.data(), info.bytes);
  return info.kind == 'i' ? llvm::SignExtend64(bits, info.bits) : bits;
}

PortQuantizations quantizationsOf(const ModelFile &model) {
  const onnx::GraphProto &graph = model.proto().graph();
  if (graph.quantization_annotation().empty())
    return {};
  llvm::StringMap<const onnx::TensorProto *> scalars = storedScalars(graph);
  PortQuantizations all;
  for (const onnx::TensorAnnotation &note : graph.quantization_annotation()) {
    std::map<std::string, const onnx::TensorProto *> parameters;
    for (const auto &entry : note.quant_parameter_tensor_names())
      parameters[entry.key()] = scalars.lookup(entry.value());
    bool hasZeroPoint = parameters.contains(GraphWriter::kZeroPointKey);
    const onnx::TensorProto *scale = parameters[GraphWriter::kScaleKey];
    const onnx::TensorProto *zeroPoint = parameters[GraphWriter::kZeroPointKey];
    if (!scale || scale->data_type() != onnx::TensorProto::FLOAT ||
        (hasZeroPoint && (!zeroPoint || findDType(zeroPoint->data_type())->kind == 'f')))
      continue;
    PortQuantization found{.zeroPoint = zeroPoint ? integerIn(model.arrayOf(*zeroPoint)) : 0};
    std::memcpy(&found.scale, model.arrayOf(*scale).bytes.data(), sizeof found.scale);
    if (std::isfinite(found.scale))
      all[note.tensor_name()] = found;
  }
  return all;
}

} // namespace benday
