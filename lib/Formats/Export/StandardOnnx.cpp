#include "benday/Formats/StandardOnnx.h"

#include "../TensorData.h"
#include "StandardRecurrent.h"
#include "StandardStates.h"
#include "benday/Formats/Opsets.h"
#include "benday/Formats/UnreadLayers.h"
#include "benday/Support/Error.h"

#include "onnx/checker.h"
#include "onnx/shape_inference/implementation.h"
#include "llvm/ADT/StringExtras.h"

namespace benday {

using namespace formats;

constexpr std::string_view kOwnDomain = "ai.benday";
/// The first in which Unsqueeze takes its axes as an input.
constexpr int kLeastOpsetForExpansion = 13;

static void fixInputShapes(onnx::GraphProto &graph, const std::map<std::string, Sizes> &shapes) {
  for (const auto &[name, shape] : shapes) {
    auto input = std::ranges::find(*graph.mutable_input(), name, &onnx::ValueInfoProto::name);
    if (input == graph.mutable_input()->end())
      refuse("there is no input \"", name, "\" to give a shape to; see benday inspect");
    Sizes declared = declaredShape(input->type());
    if (input->type().tensor_type().has_shape() &&
        !std::ranges::equal(declared, shape, [](const Size &fixed, const Size &size) {
          return fixed == kOpen || fixed == size;
        }))
      refuse("input \"", name, "\" has the shape ", toString(declared), ", which ", toString(shape),
             " contradicts; keep the sizes that the file fixes");
    auto &axes = *input->mutable_type()->mutable_tensor_type()->mutable_shape()->mutable_dim();
    for (int axis = 0; axis < std::ssize(shape); ++axis) {
      onnx::TensorShapeProto::Dimension &size = axis < axes.size() ? axes[axis] : *axes.Add();
      if (shape[axis].isFixed())
        size.set_dim_value(shape[axis].fixed());
    }
  }
}

static void expandOwnOperators(onnx::ModelProto &model, const ModelFile &file) {
  GraphWriter writer;
  for (const std::string &name : file.tensorNames())
    writer.reserve(name);
  bool isOpsetTooOld = file.census().opset < kLeastOpsetForExpansion;
  onnx::GraphProto &graph = *model.mutable_graph();
  StatePorts states(writer);
  for (onnx::NodeProto &node : *graph.mutable_node()) {
    // ONNX has no way to stop a gradient.
    if (node.domain() == kOwnDomain && node.op_type() == "Detach") {
      node.clear_domain();
      node.set_op_type("Identity");
    }
    const std::string &type = node.op_type();
    bool isRecurrent = type == "RNN" || type == "GRU" || type == "LSTM";
    if (node.domain() != kOwnDomain || node.output().empty() ||
        (!isRecurrent && type != "ReadState" && type != "WriteState")) {
      writer.append(std::move(node));
      continue;
    }
    atPlace(text("node \"", node.name(), "\" (", type, ")"), [&] {
      if (isOpsetTooOld)
        refuse("it needs opset ", kLeastOpsetForExpansion, " or later; export the model with that");
      writer.beginLayer(node.name());
      if (isRecurrent)
        writeStandardRecurrent(writer, node);
      else if (type == "ReadState")
        states.read(node);
      else
        states.write(node);
    });
  }
  onnx::ModelProto written = std::move(writer).finish().proto;
  graph.mutable_node()->Swap(written.mutable_graph()->mutable_node());
  graph.mutable_input()->MergeFrom(written.graph().input());
  graph.mutable_output()->MergeFrom(written.graph().output());
  auto &opsets = *model.mutable_opset_import();
  llvm::erase_if(opsets, [](const auto &opset) { return opset.domain() == kOwnDomain; });
}

/// Collects the operators that only benday and PopART have.
static void collectForeignOperators(const onnx::GraphProto &graph, std::set<std::string> &found) {
  for (const onnx::NodeProto &node : graph.node()) {
    if (node.domain() == kOwnDomain || node.domain() == "ai.graphcore")
      found.insert(text(node.domain(), ".", node.op_type()));
    for (const onnx::AttributeProto &attribute : node.attribute())
      if (attribute.has_g())
        collectForeignOperators(attribute.g(), found);
  }
}

/// Completes the types of the outputs, and gives each state the batch size that its layer has.
static void inferOutputs(onnx::ModelProto &model, int firstState) {
  onnx::GraphProto &graph = *model.mutable_graph();
  auto known = graph.value_info();
  onnx::shape_inference::InferShapes(
      model, onnx::OpSchemaRegistry::Instance(),
      onnx::ShapeInferenceOptions(/*check_type_val=*/true, /*strict_mode_val=*/1));
  *graph.mutable_value_info() = std::move(known);
  for (int input = firstState; input < graph.input_size(); ++input) {
    const onnx::ValueInfoProto &next =
        graph.output(graph.output_size() - graph.input_size() + input);
    *graph.mutable_input(input)->mutable_type() = next.type();
  }
  for (const auto *values : {&graph.input(), &graph.output()})
    for (const onnx::ValueInfoProto &value : *values)
      if (value.type().has_tensor_type() && !value.type().tensor_type().has_shape())
        refuse("the rank of \"", value.name(), "\" is unknown, and ONNX requires it; ",
               "give the inputs' shapes with --shape");
}

std::string serializeAsStandardOnnx(const ModelFile &file,
                                    const std::map<std::string, Sizes> &shapes) {
  ModelFile shaped = file.withShapes({});
  onnx::ModelProto model = shaped.selfContained();
  mergeOpsetImports(model);
  try {
    requireLayersRead(shaped);
    fixInputShapes(*model.mutable_graph(), shapes);
    int firstState = model.graph().input_size();
    expandOwnOperators(model, file);
    removeUnusedNodes(*model.mutable_graph());
    std::set<std::string> foreign;
    collectForeignOperators(model.graph(), foreign);
    if (!foreign.empty())
      refuse("there is no standard form here for ", llvm::join(foreign, ", "),
             "; build the model with ONNX's own operators");
    inferOutputs(model, firstState);
    onnx::checker::check_model(model, /*full_check=*/true);
  } catch (const Error &error) {
    refuse(file.label(), ": ", error.what());
  } catch (const std::runtime_error &error) {
    refuse(file.label(), ": the result would not pass ONNX's checker: ",
           llvm::StringRef(error.what()).trim().str(), "; repair the model, or its --shape");
  }
  return model.SerializeAsString();
}

} // namespace benday
