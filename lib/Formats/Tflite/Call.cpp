#include "Call.h"

#include "llvm/ADT/STLExtras.h"

namespace benday::formats::tflite {

const Entry *OperatorTable::find(const Operator &op) const {
  auto found = entries.find(op.isCustom ? "custom " + op.type : op.type);
  return found == entries.end() ? nullptr : &found->second;
}

const Entry *findEntry(const Operator &op) {
  static const OperatorTable table = [] {
    OperatorTable ops;
    for (auto add :
         {addActivationOperators, addArithmeticOperators, addControlFlowOperators,
          addDetectionOperators, addIndexingOperators, addMatrixOperators, addRecurrentOperators,
          addReductionOperators, addResizingOperators, addShapingOperators, addSignalOperators,
          addSlicingOperators, addWindowOperators})
      add(ops);
    return ops;
  }();
  return table.find(op);
}

Call::Call(Translation &translation, const Subgraph &subgraph, const Operator &op, Values inputs)
    : translation(translation), graph(translation.graph), subgraph(subgraph), op(op), options(op),
      inputs(std::move(inputs)) {}

Values Call::run() {
  const Entry &entry = *findEntry(op);
  if (entry.moves && llvm::any_of(inputs, [](const Value &x) { return bool(x.imaginary); }))
    part = &Value::tensor;
  Values results = entry.write(*this);
  if (part) {
    part = &Value::imaginary;
    for (auto [result, second] : llvm::zip(results, entry.write(*this)))
      result.imaginary = second.tensor;
  }
  for (std::size_t index = inputsAskedFor; index < inputs.size(); ++index)
    if (op.inputs[index] >= 0)
      refuse("it has ", inputs.size(), " inputs, and benday knows the meaning of ", inputsAskedFor,
             "; convert the model again");
  return results;
}

bool Call::has(std::size_t index) {
  inputsAskedFor = std::max(inputsAskedFor, index + 1);
  return index < inputs.size() && op.inputs[index] >= 0;
}

const FileTensor &Call::declared(std::size_t index) {
  if (!has(index))
    refuseDamage(text("it lacks input ", index));
  return subgraph.tensors[op.inputs[index]];
}

const FileTensor &Call::output(std::size_t index) const {
  if (index >= outputCount())
    refuseDamage(text("it lacks output ", index));
  return subgraph.tensors[op.outputs[index]];
}

const Value &Call::value(std::size_t index) {
  if (const FileTensor &tensor = declared(index); tensor.isVariable)
    inputs[index] = translation.stateOf(translation.nameOf(tensor), tensor, tensor.shape);
  return inputs[index];
}

Values Call::values(std::size_t first) {
  Values all;
  for (std::size_t index = first; index < inputs.size(); ++index)
    all.push_back(value(index));
  return all;
}

Tensor Call::input(std::size_t index) {
  const Value &given = value(index);
  if (given.imaginary && !part)
    refuse("it does not take complex numbers here; convert the model with their two parts");
  Tensor x = given.imaginary ? given.*part : translation.tensorOf(given);
  // Hardly any of ONNX's operators takes integers of 4 bits.
  return infoOf(x.dtype).bits < 8 ? cast(x, DType::Int8) : x;
}

Tensor Call::number(std::size_t index) {
  return output().quantization ? real(index)
                               : dequantize(input(index), declared(index).quantization);
}

Tensor Call::real(std::size_t index, const Tensor &stored) {
  Tensor x = dequantize(stored, declared(index).quantization);
  if (!isFloat(x.dtype))
    refuse("tensor \"", declared(index).name, "\" is ", infoOf(x.dtype).name,
           " without a scale, where real numbers are needed; convert the model again");
  return x;
}

Tensor Call::weight(std::size_t index) {
  if (!value(index).constant)
    return real(index);
  Tensor stored = translation.tensorOf(value(index), /*isWeight=*/true);
  Quantization quantization = declared(index).quantization;
  // Beside floats, the first converters called signed weights uint8, and LiteRT still reads them
  // so.
  if (stored.dtype == DType::UInt8 && quantization && isFloat(output().dtype())) {
    std::ranges::fill(quantization.zeroPoints, 0);
    return dequantize(cast(stored, DType::Int8), quantization);
  }
  return real(index, stored);
}

Tensor Call::bias(std::size_t index, std::size_t x, std::size_t weights) {
  if (!has(index))
    return {};
  Tensor stored = translation.tensorOf(value(index), /*isWeight=*/true);
  if (isFloat(stored.dtype))
    return real(index, stored);
  // LiteRT adds it to the sums as it is, whatever scale the file gives it.
  requireRank(stored, 1, 1);
  return dequantize(stored, productOf(declared(x).quantization, declared(weights).quantization));
}

template <typename Integer>
static Ints elementsOf(const Array &array) {
  Ints values;
  for (std::size_t at = 0; at < array.bytes.size(); at += sizeof(Integer)) {
    Integer value = 0;
    std::memcpy(&value, &array.bytes[at], sizeof value);
    values.push_back(value);
  }
  return values;
}

static void requireIntegers(const FileTensor &tensor) {
  if (!llvm::is_contained({DType::Int16, DType::Int32, DType::Int64}, tensor.dtype()))
    refuseDamage(text("tensor \"", tensor.name, "\" is ", infoOf(tensor.dtype()).name,
                      ", where indices or sizes are needed"));
}

std::optional<Ints> Call::knownInts(std::size_t index) {
  const FileTensor *constant = value(index).constant;
  if (!constant)
    return std::nullopt;
  requireIntegers(*constant);
  Array array = translation.file.arrayOf(*constant);
  Ints values = array.dtype == DType::Int16   ? elementsOf<std::int16_t>(array)
                : array.dtype == DType::Int32 ? elementsOf<std::int32_t>(array)
                                              : elementsOf<std::int64_t>(array);
  // No axis is this long, and sums of a few such numbers do not overflow.
  constexpr std::int64_t kFar = std::int64_t{1} << 40;
  for (std::int64_t &value : values)
    value = std::clamp(value, -kFar, kFar);
  return values;
}

Ints Call::ints(std::size_t index) {
  if (std::optional<Ints> known = knownInts(index))
    return *known;
  refuse("its input \"", declared(index).name, "\" is computed, and only a constant is supported ",
         "there; convert the model with fixed shapes");
}

std::int64_t Call::integer(std::size_t index) {
  Ints values = ints(index);
  if (values.size() != 1)
    refuseDamage(text("its input ", index, " has ", values.size(), " elements, but should have 1"));
  return values.front();
}

Tensor Call::indices(std::size_t index) {
  requireIntegers(declared(index));
  return cast(input(index), DType::Int64);
}

Tensor Call::index(std::size_t index) {
  Tensor x = indices(index);
  return regroup(x, 0, x.rank(), {});
}

Tensor Call::state(std::size_t index, const Tensor &x, std::int64_t batchAxis, const Size &width) {
  const FileTensor &tensor = declared(index);
  Size batch = x.size(batchAxis);
  if (!tensor.isVariable)
    refuseDamage(text("its state \"", tensor.name, "\" is no variable"));
  if (width.isOpen() || width == 0 || !exactQuotient(elementCount(tensor.shape), width))
    refuseDamage(text("its state \"", tensor.name, "\" has the shape ", toString(tensor.shape),
                      ", but should have rows of ", width));
  return translation.stateOf(translation.nameOf(tensor), tensor, {batch, width},
                             batch.isOpen() ? lengthOf(x, batchAxis) : Tensor());
}

void Call::updateState(std::size_t index, const Tensor &next) {
  translation.variables.values.at(translation.nameOf(declared(index))) = next;
}

/// LiteRT applies a fused tanh in some kernels, and drops it in others.
static Activation fusedActivation(const BuiltinOptions &options) {
  return static_cast<Activation>(options.choice("activation", static_cast<int>(Activation::Tanh)));
}

Tensor Call::activated(const Tensor &y) const { return activate(y, fusedActivation(options)); }

Tensor Call::activatedAsStored(const Tensor &y) const {
  return fusedActivation(options) == Activation::None
             ? y
             : activated(dequantize(y, output().quantization));
}

} // namespace benday::formats::tflite
