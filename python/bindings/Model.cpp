// Models, streams and trainers.
#include "Call.h"
#include "Interruptible.h"
#include "benday/Formats/LoadableWeights.h"
#include "benday/Formats/PortQuantization.h"
#include "benday/Session/Trainer.h"
#include "benday/Storage/SavedState.h"
#include "benday/Storage/Snapshot.h"
#include "benday/Support/Files.h"

#include "llvm/ADT/StringRef.h"

#include <pybind11/stl/filesystem.h>

namespace benday {

// NOLINTNEXTLINE(bugprone-return-const-ref-from-parameter): Python owns the model.
static const Model &modelOf(const Model &model) { return model; }
static const Model &modelOf(const Stream &stream) { return stream.model(); }
static Stream *streamOf(const Model & /*model*/) { return nullptr; }
static Stream *streamOf(Stream &stream) { return &stream; }

/// As `py::cast`, which would look the type up by its name each time.
template <typename Callee>
static Callee &calleeIn(py::handle self) {
  static const py::detail::type_info *type = py::detail::get_type_info(typeid(Callee));
  py::detail::type_caster_generic caster(type);
  return caster.load(self, /*convert=*/false) ? *static_cast<Callee *>(caster.value)
                                              : self.cast<Callee &>();
}

/// `__call__` as a slot of the type, which spares a call pybind11's dispatcher.
template <typename Callee>
static PyObject *callSlot(PyObject *self, PyObject *args, PyObject *keywords) {
  try {
    auto &callee = calleeIn<Callee>(self);
    static PyObject *outKeyword = PyUnicode_InternFromString("out");
    PyObject *out = keywords ? PyDict_GetItem(keywords, outKeyword) : nullptr;
    if (keywords && PyDict_Size(keywords) > (out ? 1 : 0))
      refuse(modelOf(callee).file().label(),
             ": a call takes its arrays in order; use run({name: array}) to name them");
    std::span values(&PyTuple_GET_ITEM(args, 0), PyTuple_GET_SIZE(args));
    return callByPosition(modelOf(callee), streamOf(callee), values, out).release().ptr();
  } catch (const std::exception &) { // Not `...`: Python ends daemon threads by unwinding them.
    py::detail::try_translate_exceptions();
    return nullptr;
  }
}

static py::object describeAxis(const Size &size) {
  if (size.isOpen() || size.hasSymbolFrom(Symbol::Source::Data))
    return py::none();
  if (size.isFixed())
    return py::int_(size.fixed());
  return py::str(
      formulaOf(size, [](const Symbol &symbol) { return text(symbol.name, ":", symbol.bound); }));
}

static py::list describePorts(const Model &model, const std::vector<Port> &ports) {
  py::object portClass = py::module_::import("benday._arrays").attr("Port");
  PortQuantizations quantizations = quantizationsOf(model.file());
  py::list result;
  for (const Port &port : ports) {
    py::object quantization = py::none();
    if (auto found = quantizations.find(port.name); found != quantizations.end())
      quantization = py::make_tuple(found->second.scale, found->second.zeroPoint);
    py::list axes;
    for (const Size &size : port.shape.value_or(Sizes()))
      axes.append(describeAxis(size));
    result.append(
        callPython(portClass, port.name, port.shape ? py::object(py::tuple(axes)) : py::none(),
                   port.dtype ? py::object(toNumpy(*port.dtype)) : py::none(), quantization));
  }
  return result;
}

/// Binds what models, streams and trainers have in common.
template <typename Callee>
static auto bindCallee(py::module_ &module, const char *name, const char *doc) {
  auto setSlot = [](PyHeapTypeObject *type) { type->ht_type.tp_call = callSlot<Callee>; };
  py::class_<Callee, std::shared_ptr<Callee>> callee(module, name, doc,
                                                     py::custom_type_setup(setSlot));
  callee.attr("__module__") = "benday";
  return callee
      .def(
          "run",
          [](Callee &self, py::handle inputs, py::handle out) {
            return callByName(modelOf(self), streamOf(self), inputs, out);
          },
          py::arg("inputs"), py::kw_only(), py::arg("out") = py::none(),
          "Like a call, with the inputs as {name: array}.")
      .def_property_readonly(
          "compilations", [](const Callee &self) { return modelOf(self).compilations(); },
          "How often the model has made or loaded code.")
      .def_property_readonly(
          "delay", [](const Callee &self) { return modelOf(self).delay(); },
          "By how many steps a stream's first output lags behind that of one whole run.")
      .def_property_readonly(
          "inputs",
          [](const Callee &self) { return describePorts(modelOf(self), modelOf(self).inputs()); },
          "The name, shape and dtype of each array that a call takes.")
      .def_property_readonly(
          "outputs",
          [](const Callee &self) { return describePorts(modelOf(self), modelOf(self).outputs()); },
          "The name, shape and dtype of each array that a call returns.");
}

/// Binds what streams and trainers have in common.
template <typename Callee>
static auto bindStream(py::module_ &module, const char *name, const char *doc) {
  return bindCallee<Callee>(module, name, doc)
      .def(py::init<std::shared_ptr<Model>>())
      .def("__reduce__",
           [](py::handle self) {
             auto &callee = self.cast<Callee &>();
             auto model = std::const_pointer_cast<Model>(callee.sharedModel());
             return py::make_tuple(py::module_::import("benday._pickling").attr("restore_stream"),
                                   py::make_tuple(py::type::of(self), model, callee.state()));
           })
      .def("reset", &Callee::reset, WithoutGil(),
           "Returns the carried tensors to their initial state.")
      .def_property_readonly(
          "state", &Callee::state,
          "A copy of the carried tensors, and of a trainer's weights and optimizer state.")
      .def(
          "set_state", [](Callee &self, const NamedArrays &arrays) { self.setState(arrays); },
          py::arg("arrays"), "Replaces the named parts of `state`.")
      .def(
          "save_checkpoint",
          [](const Callee &self, const std::filesystem::path &path) { self.saveCheckpoint(path); },
          py::arg("path"), WithoutGil(), "Writes all of `state`, so that a run can be resumed.")
      .def(
          "load_checkpoint",
          [](Callee &self, const std::filesystem::path &path) { self.loadCheckpoint(path); },
          py::arg("path"), WithoutGil(), "Goes on from where `save_checkpoint` was called.");
}

template <bool withLoss>
static py::list predict(Trainer &trainer, const py::args &arrays, py::handle out) {
  const Model *predictor = trainer.findPredictor(withLoss);
  if (!predictor)
    predictor = interruptibly([&] { return &trainer.predictor(withLoss); });
  std::vector<PyObject *> values;
  for (py::handle array : arrays)
    values.push_back(array.ptr());
  // All inputs of the file will do too, though only the loss reads some of them.
  const std::vector<Port> &all = trainer.model().inputs();
  if (values.size() == all.size() && !trainer.model().hasTarget())
    for (std::size_t index = all.size(); index-- > 0;)
      if (std::ranges::count(predictor->inputs(), all[index].name, &Port::name) == 0)
        values.erase(values.begin() + static_cast<std::ptrdiff_t>(index));
  return callByPosition(*predictor, &trainer, values, out);
}

static std::shared_ptr<Model> withWeights(const Model &model, py::handle other) {
  if (py::hasattr(other, "keys")) {
    std::map<std::string, DType> types;
    for (const LoadableWeight &weight : weightsOf(model.file()))
      types[weight.name] = weight.array.dtype;
    NamedArrays arrays;
    for (auto [key, value] : py::dict(py::reinterpret_borrow<py::object>(other))) {
      std::string name = py::str(key);
      // The model refuses a name that is no weight's.
      arrays[name] =
          types.contains(name)
              ? copyFromNumpy(convert(value, types[name],
                                      text(model.file().label(), ": weight \"", name, "\"")))
              : Array();
    }
    return model.withWeights(arrays);
  }
  if (py::isinstance<py::str>(other) || py::hasattr(other, "__fspath__"))
    if (std::string path = other.cast<std::filesystem::path>();
        llvm::StringRef(path).ends_with_insensitive(".weights"))
      return model.withWeights(readWeights(path, model.file()));
  return model.withWeightsOf(
      callPython(py::module_::import("benday._arguments").attr("read_model"), other)
          .cast<ModelFile>());
}

void bindModel(py::module_ &module) {
  bindStream<Stream>(module, "Stream", "Calls of a model that carry state from one to the next.");

  bindCallee<Model>(module, "Model",
                    "A compiled network. Call it with its inputs in order, from any thread, for a "
                    "list of its outputs.")
      .def(
          "stream",
          [](const std::shared_ptr<Model> &self, py::handle seed) {
            return std::make_shared<Stream>(self, seed.is_none() ? std::nullopt
                                                                 : std::optional(toSeed(seed)));
          },
          py::kw_only(), py::arg("seed") = py::none(),
          "A new stream, whose carried tensors are in their initial state. `seed` starts its "
          "random numbers in place of the model's.")
      .def("with_weights", withWeights, py::arg("other"),
           "A new model with this one's code, and the weights of a model of the same architecture, "
           "of a .weights file or of a dict. It needs `loadable_weights`.")
      .def("__reduce__", [](const Model &self) {
        return py::make_tuple(
            py::module_::import("benday._pickling").attr("restore_model"),
            py::make_tuple(py::bytes(snapshotOf(self.file(), self.compileOptions()))));
      });

  bindStream<Trainer>(
      module, "Trainer",
      "A call is one training step, and returns the outputs from before the update.")
      .def_property_readonly(
          "weights",
          [](const Trainer &self) {
            py::dict weights;
            for (const auto &[name, array] : self.weights())
              weights[py::str(name)] = array;
            return weights;
          },
          "A copy of each trained weight and floating-point initializer as it is now, by name.")
      .def_property_readonly("trained", &Trainer::trained,
                             "The names of the weights that a step changes.")
      .def("predict", predict<false>, py::arg("out") = py::none(),
           "The model's own outputs as in inference, with the current weights and no loss.")
      .def("evaluate", predict<true>, py::arg("out") = py::none(),
           "Takes and returns what a step does, but runs as in inference and changes no weight.")
      .def(
          "save",
          [](const Trainer &self, const std::filesystem::path &path, bool training) {
            self.save(path, training);
          },
          py::arg("path"), py::kw_only(), py::arg("training") = false, WithoutGil(),
          "Writes the model as ONNX, with the trained weights. It is for inference, without "
          "dropout and with running statistics, unless `training` keeps the graph as it came.")
      .def("_skips_non_finite",
           [](const Trainer &self) { return self.model().compileOptions().skipNonFinite; })
      .def("set_optimizer", &Trainer::setOptimizer, py::arg("optimizer"), WithoutGil(),
           "Takes over the values of `optimizer` that are not constant, without a compile.")
      .def("_loss", [](const Trainer &self) { return self.model().compileOptions().loss; })
      .def("_has_target", [](const Trainer &self) { return self.model().hasTarget(); })
      .def("_file", [](const Trainer &self) { return self.model().file(); })
      .def("_options", [](const Trainer &self) { return self.model().compileOptions(); })
      .def("_exchanged",
           [](py::handle self) {
             auto [dtype, bytes] = self.cast<Trainer &>().exchanged();
             return py::array(toNumpy(dtype), {std::ssize(bytes) / infoOf(dtype).bytes}, {},
                              bytes.data(), self);
           })
      .def("_update", &Trainer::update, WithoutGil());

  module.def("compile", [](const ModelFile &file, const CompileOptions &options) {
    return interruptibly([&] { return std::make_shared<Model>(file, options); });
  });
  module.def(
      "restore_model",
      [](std::string_view snapshot) {
        auto [file, options] = readSnapshot(snapshot);
        return std::make_shared<Model>(file, options);
      },
      WithoutGil());
  module.def(
      "convert",
      [](const ModelFile &file, const CompileOptions &options, const std::filesystem::path &state,
         const std::filesystem::path &path) {
        bool wantsWeights = llvm::StringRef(path.native()).ends_with_insensitive(".weights");
        writeFiles({{path, wantsWeights ? convertToWeights(file, state)
                                        : convertToOnnx(file, options, state)}});
      },
      WithoutGil());
}

} // namespace benday
