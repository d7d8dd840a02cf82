// What the stand-in for ONNX Runtime needs beyond a model.
#include "Call.h"
#include "Interruptible.h"
#include "benday/Driver/OpenOutline.h"
#include "benday/Formats/Declarations.h"
#include "benday/Support/Files.h"

#include <pybind11/stl/filesystem.h>

namespace benday {

/// ONNX Runtime converts no array, so None is the answer unless each has its input's type.
static py::object callIfTypesMatch(const Model &model, const py::tuple &arrays) {
  model.checkInputs(arrays.size());
  std::span values(&PyTuple_GET_ITEM(arrays.ptr(), 0), arrays.size());
  const auto &numpy = py::detail::npy_api::get();
  for (std::size_t index = 0; index < values.size(); ++index)
    if (!numpy.PyArray_Check_(values[index]) ||
        !numpy.PyArray_EquivTypes_(py::detail::array_proxy(values[index])->descr,
                                   toNumpy(*model.inputs()[index].dtype).ptr()))
      return py::none();
  return callByPosition(model, nullptr, values, {});
}

/// The type of each output, and of each axis its size, the name of an input's axis, or None.
static py::list describeOutputs(const ModelFile &file, const CompileOptions &options) {
  py::list outputs;
  Outline known = interruptibly([&] { return outlineWithOpenAxes(file, options); });
  for (const TensorInfo &output : known.outputs) {
    py::list axes;
    for (const Size &size : output.shape)
      if (size.isFixed())
        axes.append(size.fixed());
      else if (const Symbol *symbol = size.asSymbol(); symbol && !symbol->isFromData())
        axes.append(symbol->name);
      else
        axes.append(py::none());
    outputs.append(py::make_tuple(nameOfTensorType(output.dtype), axes));
  }
  return outputs;
}

static void bindDeclarations(py::module_ &module) {
  py::class_<DeclaredAxis>(module, "DeclaredAxis")
      .def_readonly("size", &DeclaredAxis::size)
      .def_readonly("name", &DeclaredAxis::name)
      .def_readonly("denotation", &DeclaredAxis::denotation);
  py::class_<DeclaredValue>(module, "DeclaredValue")
      .def_readonly("name", &DeclaredValue::name)
      .def_readonly("type", &DeclaredValue::type)
      .def_readonly("shape", &DeclaredValue::shape)
      .def_readonly("has_default", &DeclaredValue::hasDefault)
      .def_readonly("keys", &DeclaredValue::keys);
  py::class_<Declarations>(module, "Declarations")
      .def(py::init(&declarationsOf))
      .def_readonly("inputs", &Declarations::inputs)
      .def_readonly("outputs", &Declarations::outputs)
      .def_readonly("ir_version", &Declarations::irVersion)
      .def_readonly("model_version", &Declarations::modelVersion)
      .def("texts",
           [](const Declarations &self) {
             return py::make_tuple(toText(self.producer), toText(self.domain),
                                   toText(self.description), toText(self.graphName),
                                   toText(self.graphDescription));
           })
      .def("metadata", [](const Declarations &self) {
        py::dict metadata;
        for (const auto &[key, value] : self.metadata)
          metadata[toText(key)] = toText(value);
        return metadata;
      });
}

void bindOnnxRuntime(py::module_ &module) {
  bindDeclarations(module);
  module.def("call_if_types_match", callIfTypesMatch);
  module.def("imported_outputs", describeOutputs);
  module.def("with_looser_inputs", withLooserInputs);
  module.def("with_initializers", withInitializers);
  module.def("save_model", [](const ModelFile &file, const std::filesystem::path &path) {
    writeFiles({{path, file.serialize()}});
  });
  module.def("dtype_of_code", [](std::int64_t code) { return toNumpy(dtypeFromOnnx(code)); });
  module.def("name_of_tensor_type",
             [](const py::dtype &dtype) { return nameOfTensorType(fromNumpy(dtype)); });
}

} // namespace benday
