// The graph builder and the operator schemas, from which Python derives its methods.
#include "benday/Formats/Builder.h"

#include "Bindings.h"
#include "benday/Driver/Compiler.h"
#include "benday/Support/Files.h"

#include <pybind11/stl/filesystem.h>

namespace benday {

using popart::Builder;

static void bindSchemas(py::module_ &module) {
  py::class_<AttributeSchema>(module, "AttributeSchema")
      .def_readonly("name", &AttributeSchema::name)
      .def_readonly("kind", &AttributeSchema::kind)
      .def_readonly("required", &AttributeSchema::isRequired)
      .def_readonly("default", &AttributeSchema::defaultValue);
  py::class_<InputSchema>(module, "InputSchema")
      .def_readonly("name", &InputSchema::name)
      .def_readonly("optional", &InputSchema::isOptional)
      .def_readonly("types", &InputSchema::types);
  py::class_<OperatorSchema>(module, "OperatorSchema")
      .def_readonly("type", &OperatorSchema::type)
      .def_readonly("inputs", &OperatorSchema::inputs)
      .def_readonly("version", &OperatorSchema::version)
      .def_readonly("outputs", &OperatorSchema::outputs)
      .def_readonly("attributes", &OperatorSchema::attributes)
      .def_readonly("output_count", &OperatorSchema::outputCount);
  module.def("operator_schemas", operatorSchemas);
  module.def("newest_opset", newestOpset);
  module.def("onnx_type_code",
             [](const py::dtype &dtype) { return static_cast<int>(fromNumpy(dtype)); });
}

static std::vector<TensorInfo> importedOutputs(const ModelFile &model) {
  return outline(model, {.countsFromData = false}).outputs;
}

static AttributeValue toAttribute(py::handle value) {
  // An array would pass for a list as well.
  return py::isinstance<py::array>(value) ? copyFromNumpy(value) : value.cast<AttributeValue>();
}

static std::vector<std::string> addNode(Builder &builder, const std::string &domain,
                                        const std::string &type,
                                        const std::vector<std::string> &inputs, int outputCount,
                                        const py::dict &attributes, const std::string &name) {
  NodeSpec spec{
      .domain = domain, .type = type, .inputs = inputs, .outputCount = outputCount, .name = name};
  for (auto [key, value] : attributes) {
    if (py::isinstance<Builder>(value))
      spec.graphs[py::str(key)] = value.cast<const Builder *>();
    else
      spec.attributes[py::str(key)] = toAttribute(value);
  }
  return builder.addNode(spec);
}

void bindBuilder(py::module_ &module) {
  bindSchemas(module);
  module.attr("DEFAULT_OPSET") = Builder::kDefaultOpset;
  py::class_<Builder>(module, "Builder")
      .def(py::init([] { return Builder(importedOutputs); }))
      .def(py::init([](const ModelFile &file) { return Builder(file, importedOutputs); }))
      .def("create_child", &Builder::createChild)
      .def("use_opset", &Builder::useOpset)
      .def("opset", &Builder::opset)
      .def("add_input",
           [](Builder &self, const std::string &name, const py::dtype &dtype, const Shape &shape) {
             return self.addInput(name, fromNumpy(dtype), shape);
           })
      .def("add_initializer", &Builder::addInitializer)
      .def("add_untyped_input", &Builder::addUntypedInput)
      .def("add_input_from_parent", &Builder::addInputFromParent)
      .def("add_node", addNode)
      .def("add_attribute",
           [](Builder &self, const std::set<std::string> &outputs, const std::string &name,
              py::handle value) { self.addAttribute(outputs, name, toAttribute(value)); })
      .def("remove_attribute", &Builder::removeAttribute)
      .def("add_output", &Builder::addOutput)
      .def("push_name_scope", &Builder::pushNameScope)
      .def("pop_name_scope", &Builder::popNameScope)
      .def("set_graph_name", &Builder::setGraphName)
      .def("dtype_of",
           [](const Builder &self, const std::string &id) {
             std::optional<DType> dtype = self.dtypeOf(id);
             return dtype ? std::optional(infoOf(*dtype).name) : std::nullopt;
           })
      .def("shape_of", &Builder::shapeOf)
      .def("input_ids", &Builder::inputIds)
      .def("output_ids", &Builder::outputIds)
      .def("value_ids", &Builder::valueIds)
      .def("initializer_ids", &Builder::initializerIds)
      .def("serialize", [](const Builder &self) { return py::bytes(self.serialize()); })
      .def("save", [](const Builder &self, const std::filesystem::path &path) {
        writeFiles({{path, self.serialize()}});
      });
}

} // namespace benday
