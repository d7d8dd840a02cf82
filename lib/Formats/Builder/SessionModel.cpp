#include "benday/Formats/SessionModel.h"

#include "../Messages.h"
#include "../TensorData.h"

#include <cstring>

namespace benday {

using namespace formats;

std::map<std::string, Array> initializersOf(const ModelFile &file) {
  std::map<std::string, Array> arrays;
  for (const onnx::TensorProto &tensor : file.proto().graph().initializer())
    arrays[tensor.name()] = file.arrayOf(tensor);
  return arrays;
}

std::string serializeWithFloatData(const ModelFile &file,
                                   const std::map<std::string, Array> &initializers) {
  onnx::ModelProto model = file.selfContained(initializers);
  std::set<std::string> known = file.tensorNames();
  for (const auto &[name, array] : initializers) {
    if (known.contains(name))
      continue;
    onnx::TensorProto &tensor = *model.mutable_graph()->add_initializer();
    tensor.set_name(name);
    writeTensor(tensor, array);
    // Before this version, an initializer had to be an input too.
    if (model.ir_version() < onnx::IR_VERSION_2019_1_22) {
      onnx::ValueInfoProto &input = *model.mutable_graph()->add_input();
      input.set_name(name);
      *input.mutable_type() = tensorType(static_cast<int>(array.dtype), array.shape);
    }
  }
  for (onnx::TensorProto &tensor : *model.mutable_graph()->mutable_initializer()) {
    const std::string &bytes = tensor.raw_data();
    if (tensor.data_type() != onnx::TensorProto::FLOAT || bytes.empty())
      continue;
    int count = static_cast<int>(bytes.size() / sizeof(float));
    tensor.mutable_float_data()->resize(count, 0);
    std::memcpy(tensor.mutable_float_data()->mutable_data(), bytes.data(), count * sizeof(float));
    tensor.clear_raw_data();
  }
  return model.SerializeAsString();
}

static void strideGroups(google::protobuf::RepeatedPtrField<onnx::NodeProto> &nodes) {
  for (onnx::NodeProto &node : nodes) {
    if (node.domain() == "ai.graphcore" && node.op_type() == "GroupNormalization")
      setAttribute(node, "strided", std::int64_t{1});
    for (onnx::AttributeProto &attribute : *node.mutable_attribute())
      if (attribute.has_g())
        strideGroups(*attribute.mutable_g()->mutable_node());
  }
}

std::string serializeWithStridedGroups(const ModelFile &file) {
  onnx::ModelProto model = file.selfContained();
  strideGroups(*model.mutable_graph()->mutable_node());
  for (onnx::FunctionProto &function : *model.mutable_functions())
    strideGroups(*function.mutable_node());
  return model.SerializeAsString();
}

ModelFile modelOfOperator(const std::string &domain, const std::string &type, int opset) {
  onnx::ModelProto model;
  onnx::OperatorSetIdProto &used = *model.add_opset_import();
  used.set_domain(domain);
  used.set_version(opset);
  onnx::NodeProto &node = *model.mutable_graph()->add_node();
  node.set_domain(domain);
  node.set_op_type(type);
  return ModelFile::parse(model.SerializeAsString());
}

} // namespace benday
