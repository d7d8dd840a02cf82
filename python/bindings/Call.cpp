#include "Call.h"

#include "Interruptible.h"

namespace benday {

/// Holds the tensors of all but the largest signatures without the heap.
template <typename Element>
using Few = llvm::SmallVector<Element, 32>;

static bool isUsableAsIs(py::handle value, DType dtype) {
  using Numpy = py::detail::npy_api;
  constexpr int kDense = Numpy::NPY_ARRAY_C_CONTIGUOUS_ | Numpy::NPY_ARRAY_ALIGNED_;
  if (!py::isinstance<py::array>(value))
    return false;
  const auto *array = py::detail::array_proxy(value.ptr());
  return array->descr == toNumpy(dtype).ptr() && (array->flags & kDense) == kDense;
}

static void passOnWarning(const Model &model) {
  if (std::string warning = model.takeWarning();
      !warning.empty() && PyErr_WarnEx(PyExc_UserWarning, warning.c_str(), 1) != 0)
    throw py::error_already_set();
}

static SharedVariant compileVariant(const Model &model, Arguments arguments, const Error *failure) {
  SharedVariant variant = interruptibly([&] { return model.variantFor(arguments, failure); });
  passOnWarning(model);
  return variant;
}

static py::array arrayFor(const Model &model, const Port &input, py::handle value) {
  if (isUsableAsIs(value, *input.dtype))
    return py::reinterpret_borrow<py::array>(value);
  return convert(value, *input.dtype, model.file().label() + ": input \"" + input.name + '"');
}

/// Here a list stands for a sequence, and None for an optional without a value.
static py::list callInParts(const Model &model, std::span<PyObject *const> values) {
  std::vector<py::array> owners;
  std::vector<Datum> data;
  for (const Port &input : model.inputs()) {
    auto borrow = [&](py::handle value) {
      const py::array &array = owners.emplace_back(arrayFor(model, input, value));
      return Array{
          *input.dtype,
          {array.shape(), array.shape() + array.ndim()},
          {static_cast<const std::byte *>(array.data()), static_cast<std::size_t>(array.nbytes())},
          nullptr};
    };
    py::handle value = values[data.size()];
    if (value.is_none()) {
      data.emplace_back(std::monostate());
    } else if (model.file().isSequence(input.name) &&
               (py::isinstance<py::list>(value) || py::isinstance<py::tuple>(value))) {
      std::vector<Array> elements;
      for (py::handle element : value)
        elements.push_back(borrow(element));
      data.emplace_back(std::move(elements));
    } else {
      data.emplace_back(borrow(value));
    }
  }
  {
    GilRelease release;
    data = model.runInParts(data, [&](auto compile) {
      return release.suspend([&] { return interruptibly(std::move(compile)); });
    });
  }
  passOnWarning(model);
  return py::cast(data);
}

static py::list callVariant(const Model &model, Stream *stream, const SharedVariant &variant,
                            Arguments arguments) {
  auto withContext = [&](llvm::function_ref<void(Context &)> work) {
    GilRelease release;
    stream ? stream->withContext(variant, work)
           : variant->withContext(model.drawFor(*variant), work);
  };
  if (!variant->knowsOutputSizes()) {
    std::vector<Array> results;
    withContext([&](Context &context) { results = variant->runToArrays(context, arguments); });
    return py::cast(results);
  }

  const Signature &signature = variant->signature();
  Variant::SymbolValues sizes = variant->symbolValuesOf(arguments);
  py::list results(signature.outputs().size());
  Few<void *> outputs;
  for (const TensorInfo &output : signature.outputs()) {
    Few<std::int64_t> shape;
    for (const Size &size : output.shape)
      shape.push_back(size.isFixed() ? size.constant() : signature.valueOf(size, sizes));
    py::array result = newArray(output.dtype, shape);
    void *data = result.mutable_data();
    PyList_SET_ITEM(results.ptr(), outputs.size(), result.release().ptr());
    outputs.push_back(data);
  }
  withContext([&](Context &context) { variant->runIn(context, arguments, outputs); });
  return results;
}

static py::list callWhole(const Model &model, Stream *stream, std::span<PyObject *const> values) {
  Few<py::array> arrays;
  Few<Argument> arguments;
  for (const Port &input : model.inputs()) {
    const py::array &array = arrays.emplace_back(arrayFor(model, input, values[arrays.size()]));
    arguments.push_back({{array.shape(), array.shape() + array.ndim()}, array.data()});
  }
  SharedVariant variant = model.findVariant(arguments);
  if (!variant)
    variant = compileVariant(model, arguments, nullptr);
  if (variant) {
    Outcome results = attempt([&] { return callVariant(model, stream, variant, arguments); });
    if (!results.needs(Need::FixedSizes))
      return std::move(results.value());
    variant = compileVariant(model, arguments, &results.refusal());
  }
  return variant ? callVariant(model, stream, variant, arguments) : callInParts(model, values);
}

py::list callByPosition(const Model &model, Stream *stream, std::span<PyObject *const> values) {
  model.checkInputs(values.size());
  // A model in parts carries nothing, so a stream's call is the model's.
  return model.runsInParts() ? callInParts(model, values) : callWhole(model, stream, values);
}

py::list callByName(const Model &model, Stream *stream, py::handle mapping) {
  if (!PyDict_Check(mapping.ptr()) && !py::hasattr(mapping, "keys"))
    refuse(model.file().label(), ": run takes a dict from input names to arrays; "
                                 "to pass arrays in order, call the model itself");
  py::dict feeds(py::reinterpret_borrow<py::object>(mapping));
  Few<py::object> owners;
  Few<PyObject *> values;
  for (const Port &input : model.inputs())
    if (py::str name(input.name); feeds.contains(name))
      values.push_back(owners.emplace_back(feeds[name]).ptr());

  if (values.size() != model.inputs().size() || values.size() != feeds.size()) {
    std::vector<std::string> names;
    for (auto feed : feeds)
      names.push_back(py::str(feed.first));
    model.checkInputs(names);
  }
  return callByPosition(model, stream, values);
}

} // namespace benday
