// What a compile is given: the file, the optimizer, the patterns and the other options.
#include "benday/Driver/Options.h"
#include "Bindings.h"
#include "benday/Formats/StoredTensors.h"
#include "benday/Support/Error.h"

#include <pybind11/stl/filesystem.h>

namespace benday {

std::uint64_t toSeed(py::handle seed) {
  try {
    return seed.attr("__index__")().cast<std::uint64_t>();
  } catch (const std::exception &) {
    refuse("a seed is an integer from 0 to 2**64 - 1, not ", py::repr(seed).cast<std::string>());
  }
}

static void setConstant(CompileOptions &options, const ModelFile &file, const std::string &name,
                        py::handle value) {
  Array &constant = options.constants[name]; // The model refuses a name that is no input's.
  for (const TensorInfo &input : file.inputs())
    if (input.name == name)
      constant = copyFromNumpy(
          convert(value, input.dtype, text(file.label(), ": constant \"", name, "\"")));
}

static void bindOptimizer(py::module_ &module) {
  using Rule = Optimizer::Rule;
  py::enum_<Rule>(module, "UpdateRule")
      .value("SGD", Rule::SGD)
      .value("Adam", Rule::Adam)
      .value("AdamNoBias", Rule::AdamNoBias)
      .value("Lamb", Rule::Lamb)
      .value("LambNoBias", Rule::LambNoBias)
      .value("AdaMax", Rule::AdaMax)
      .value("RMSProp", Rule::RMSProp)
      .value("CenteredRMSProp", Rule::CenteredRMSProp)
      .value("AdaGrad", Rule::AdaGrad)
      .value("AdaDelta", Rule::AdaDelta);

  py::class_<Optimizer>(module, "Optimizer")
      .def(py::init<Rule, bool>())
      .def("_set", [](Optimizer &self, const std::string &key, double value, bool isConstant,
                      const std::string &weight) { self.set(key, {value, isConstant}, weight); })
      .def("_settings",
           [](const Optimizer &self) {
             std::map<std::string, std::pair<double, bool>> settings;
             for (const auto &[key, setting] : self.commonSettings())
               settings[key] = {setting.value, setting.isConstant};
             return settings;
           })
      .def("_limit_norm", [](Optimizer &self, std::vector<std::string> weights, double maxNorm) {
        self.limitNorm({std::move(weights), maxNorm});
      });
}

static void bindPatterns(py::module_ &module) {
  using Level = PatternSet::Level;
  py::enum_<Level>(module, "PatternsLevel", "Each level has the patterns of those before it.")
      .value("NoPatterns", Level::NoPatterns)
      .value("Minimal", Level::Minimal)
      .value("Default", Level::Default)
      .value("All", Level::All);

  py::class_<PatternSet>(module, "PatternSet")
      .def(py::init<Level>())
      .def("_enable", &PatternSet::enable)
      .def("isPatternEnabled", &PatternSet::isEnabled, py::arg("name"))
      .def("enabled", &PatternSet::enabled, "The names of the patterns that are on.");
}

void bindOptions(py::module_ &module) {
  bindOptimizer(module);
  bindPatterns(module);

  py::class_<ModelFile>(module, "ModelFile")
      .def_static("read",
                  [](const std::filesystem::path &path, const std::string &signature) {
                    return ModelFile::read(path, signature);
                  })
      .def_static("parse", ModelFile::parse, py::arg("data"), py::arg("label") = "model")
      .def("label", &ModelFile::label)
      .def("serialize",
           [](const ModelFile &self, const std::map<std::string, Array> &initializers) {
             return py::bytes(self.serialize(initializers));
           })
      .def("with_shapes",
           [](const ModelFile &self, const std::map<std::string, Shape> &shapes) {
             return self.withShapes({shapes.begin(), shapes.end()});
           })
      .def("training_warnings", trainingWarnings)
      .def("stored_floats", [](const ModelFile &self) {
        std::vector<Array> arrays;
        for (const StoredTensor &stored : storedTensorsOf(self.proto()))
          arrays.push_back(stored.read(self));
        return arrays;
      });

  py::class_<CompileOptions>(module, "Options")
      // A value is compiled in until a call brings another.
      .def(py::init([] { return CompileOptions{.countsFromSmallInputs = false}; }))
      .def("set_shape", setShape)
      .def("set_bound", setBound)
      .def("set_precision", setPrecision)
      .def_readwrite("counts_from_data", &CompileOptions::countsFromData)
      .def("set_constant", setConstant)
      .def_readwrite("uint8", &CompileOptions::uint8)
      .def_readwrite("outputs", &CompileOptions::outputs)
      .def_readwrite("carry", &CompileOptions::carry)
      .def_readwrite("carry_all", &CompileOptions::carryAll)
      .def_readwrite("loadable_weights", &CompileOptions::loadableWeights)
      .def_readwrite("loss", &CompileOptions::loss)
      .def_readwrite("wrt", &CompileOptions::wrt)
      .def_readwrite("optimizer", &CompileOptions::optimizer)
      .def_readwrite("freeze", &CompileOptions::freeze)
      .def_readwrite("train", &CompileOptions::train)
      .def_readwrite("skip_non_finite", &CompileOptions::skipNonFinite)
      .def("set_seed", [](CompileOptions &self, py::handle seed) { self.seed = toSeed(seed); })
      .def("accumulate", [](CompileOptions &self, std::int64_t calls,
                            bool takesMean) { self.accumulation = {calls, takesMean}; })
      .def("set_ranks", [](CompileOptions &self, std::int64_t rank,
                           std::int64_t count) { self.ranks = {rank, count}; })
      .def_readwrite("results", &CompileOptions::results)
      .def_readwrite("variable_weights", &CompileOptions::variableWeights)
      .def_readwrite("patterns", &CompileOptions::patterns)
      .def_readwrite("threads", &CompileOptions::threads);
}

} // namespace benday
