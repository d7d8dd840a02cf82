#include "Call.h"

#include "Destinations.h"
#include "Interruptible.h"

#include "llvm/ADT/STLExtras.h"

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

static Few<std::int64_t> shapeAt(const Variant::SymbolValues &sizes, const Signature &signature,
                                 const TensorInfo &output) {
  Few<std::int64_t> shape;
  for (const Size &size : output.shape)
    shape.push_back(size.isFixed() ? size.constant() : signature.valueOf(size, sizes));
  return shape;
}

/// A stream must refuse before its state moves on, so it cannot wait to see what the data decides.
static void checkBeforeStep(const Destinations &out, const Variant::SymbolValues &sizes,
                            const Signature &signature) {
  auto isFromData = [](const Size &size) { return size.hasSymbolFrom(Symbol::Source::Data); };
  for (auto [index, output] : llvm::enumerate(signature.outputs())) {
    if (!out.has(index))
      continue;
    if (llvm::any_of(output.shape, isFromData))
      out.refuseOutput(index, " cannot be used by a stream or trainer, since the data decides "
                              "the output's shape; pass None for it");
    out.check(index, output.dtype, shapeAt(sizes, signature, output));
  }
}

static py::list callVariant(const Model &model, Stream *stream, const SharedVariant &variant,
                            std::span<const py::array> inputs, Arguments arguments,
                            const Destinations &out) {
  const Signature &signature = variant->signature();
  Variant::SymbolValues sizes = variant->symbolValuesOf(arguments);
  auto withContext = [&](llvm::function_ref<void(Context &)> work) {
    GilRelease release;
    stream ? stream->withContext(variant, work)
           : variant->withContext(model.drawFor(*variant), work);
  };
  if (!variant->knowsOutputSizes()) {
    if (stream)
      checkBeforeStep(out, sizes, signature);
    std::vector<Array> results;
    withContext([&](Context &context) { results = variant->runToArrays(context, arguments); });
    return py::cast(results);
  }

  py::list results(signature.outputs().size());
  Few<void *> outputs;
  for (const TensorInfo &output : signature.outputs()) {
    std::size_t index = outputs.size();
    Few<std::int64_t> shape = shapeAt(sizes, signature, output);
    py::object result;
    if (out.has(index)) {
      out.check(index, output.dtype, shape);
      result = out.directFor(index, inputs);
    }
    if (!result)
      result = newArray(output.dtype, shape);
    outputs.push_back(py::detail::array_proxy(result.ptr())->data);
    PyList_SET_ITEM(results.ptr(), index, result.release().ptr());
  }
  withContext([&](Context &context) { variant->runIn(context, arguments, outputs); });
  return results;
}

static py::list callWhole(const Model &model, Stream *stream, std::span<PyObject *const> values,
                          const Destinations &out) {
  Few<py::array> arrays;
  Few<Argument> arguments;
  for (const Port &input : model.inputs()) {
    const py::array &array = arrays.emplace_back(arrayFor(model, input, values[arrays.size()]));
    arguments.push_back({shapeOf(array), array.data()});
  }
  SharedVariant variant = model.findVariant(arguments);
  auto call = [&] { return callVariant(model, stream, variant, arrays, arguments, out); };
  if (!variant)
    variant = compileVariant(model, arguments, nullptr);
  if (variant) {
    Outcome results = attempt(call);
    if (!results.needs(Need::FixedSizes))
      return std::move(results.value());
    variant = compileVariant(model, arguments, &results.refusal());
  }
  return variant ? call() : callInParts(model, values);
}

py::list callByPosition(const Model &model, Stream *stream, std::span<PyObject *const> values,
                        py::handle out) {
  model.checkInputs(values.size());
  Destinations destinations(model, out);
  // A model in parts carries nothing, so a stream's call is the model's.
  return destinations.deliver(model.runsInParts() ? callInParts(model, values)
                                                  : callWhole(model, stream, values, destinations));
}

py::list callByName(const Model &model, Stream *stream, py::handle mapping, py::handle out) {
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
  return callByPosition(model, stream, values, out);
}

} // namespace benday
