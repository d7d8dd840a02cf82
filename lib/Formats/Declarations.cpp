#include "benday/Formats/Declarations.h"

#include "TensorData.h"
#include "benday/Support/Error.h"

#include "onnx/onnx_pb.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringRef.h"

namespace benday {

using namespace formats;

static std::string nameOfElement(int code) {
  return llvm::StringRef(onnx::TensorProto::DataType_Name(code)).lower();
}

std::string nameOfTensorType(DType dtype) {
  return text("tensor(", nameOfElement(static_cast<int>(dtype)), ")");
}

static std::string nameOfType(const onnx::TypeProto &type) {
  if (type.has_sequence_type())
    return text("seq(", nameOfType(type.sequence_type().elem_type()), ")");
  if (type.has_optional_type())
    return text("optional(", nameOfType(type.optional_type().elem_type()), ")");
  if (type.has_map_type())
    return text("map(", nameOfElement(type.map_type().key_type()), ",",
                nameOfType(type.map_type().value_type()), ")");
  int element = type.tensor_type().elem_type();
  return element == onnx::TensorProto::UNDEFINED ? ""
                                                 : text("tensor(", nameOfElement(element), ")");
}

static DeclaredValue declarationOf(const onnx::ValueInfoProto &value) {
  DeclaredValue declared{.name = value.name(), .type = nameOfType(value.type())};
  const onnx::TypeProto &held =
      value.type().has_optional_type() ? value.type().optional_type().elem_type() : value.type();
  if (!held.tensor_type().has_shape())
    return declared;
  declared.shape.emplace();
  for (const auto &axis : held.tensor_type().shape().dim()) {
    bool isFixed = axis.has_dim_value() && axis.dim_value() >= 0;
    declared.shape->push_back({isFixed ? std::optional(axis.dim_value()) : std::nullopt,
                               axis.dim_param(), axis.denotation()});
  }
  return declared;
}

static void findKeys(const onnx::GraphProto &graph, DeclaredValue &output) {
  for (const onnx::NodeProto &node : graph.node())
    if (node.op_type() == "ZipMap" && llvm::is_contained(node.output(), output.name))
      for (const onnx::AttributeProto &labels : node.attribute()) {
        llvm::append_range(output.keys, labels.ints());
        llvm::append_range(output.keys, labels.strings());
      }
}

Declarations declarationsOf(const ModelFile &file) {
  const onnx::ModelProto &model = file.proto();
  const onnx::GraphProto &graph = model.graph();
  Declarations declared{.irVersion = model.ir_version(),
                        .producer = model.producer_name(),
                        .domain = model.domain(),
                        .description = model.doc_string(),
                        .graphName = graph.name(),
                        .graphDescription = graph.doc_string()};
  if (model.has_model_version())
    declared.modelVersion = model.model_version();
  for (const auto &entry : model.metadata_props())
    declared.metadata.emplace_back(entry.key(), entry.value());
  std::vector<TensorInfo> required = file.inputs();
  for (const onnx::ValueInfoProto &input : graph.input())
    declared.inputs.emplace_back(declarationOf(input)).hasDefault =
        std::ranges::count(required, input.name(), &TensorInfo::name) == 0;
  for (const onnx::ValueInfoProto &output : graph.output())
    findKeys(graph, declared.outputs.emplace_back(declarationOf(output)));
  return declared;
}

ModelFile withLooserInputs(const ModelFile &file, const std::set<std::string> &withoutDefault,
                           const std::set<std::string> &withoutShape) {
  return file.edited([&](onnx::ModelProto &model) {
    onnx::GraphProto &graph = *model.mutable_graph();
    llvm::erase_if(*graph.mutable_initializer(),
                   [&](const auto &tensor) { return withoutDefault.contains(tensor.name()); });
    llvm::erase_if(*graph.mutable_sparse_initializer(), [&](const auto &tensor) {
      return withoutDefault.contains(tensor.values().name());
    });
    for (onnx::ValueInfoProto &input : *graph.mutable_input())
      if (withoutShape.contains(input.name()) && input.type().has_tensor_type())
        input.mutable_type()->mutable_tensor_type()->clear_shape();
  });
}

ModelFile withInitializers(const ModelFile &file, const std::map<std::string, Array> &arrays) {
  return file.edited([&](onnx::ModelProto &model) {
    for (onnx::TensorProto &tensor : *model.mutable_graph()->mutable_initializer()) {
      auto found = arrays.find(tensor.name());
      if (found == arrays.end())
        continue;
      const Array &array = found->second;
      DType dtype = dtypeFromOnnx(tensor.data_type());
      if (array.dtype != dtype || array.shape != dimsOf(tensor))
        refuse(file.label(), ": the initializer \"", tensor.name(), "\" is ", infoOf(dtype).name,
               " of the shape ", toString(dimsOf(tensor)), "; give a value of that type and shape");
      writeTensor(tensor, array);
    }
  });
}

} // namespace benday
