#include "Translation.h"

#include "../GraphWriter.h"
#include "Call.h"
#include "benday/Support/Error.h"
#include "benday/Support/Limits.h"
#include "benday/Support/Resources.h"

#include "llvm/ADT/STLExtras.h"

namespace benday::formats::tflite {

Translation::Translation(const File &file, const Signature &signature, GraphWriter &graph)
    : file(file), main(file.subgraph(signature.subgraph)), graph(graph), variables(graph),
      survey(file, signature.subgraph), standIns(graph) {
  auto name = [&](const FileTensor &tensor, const std::string &wanted) {
    if (!names.contains(&tensor) && !tensor.isHandle())
      names[&tensor] = claimName(wanted.empty() ? "tensor" : wanted);
  };
  // Of namesakes, an input or output keeps the name.
  for (const auto &port : llvm::concat<const Signature::Port>(signature.inputs, signature.outputs))
    name(main.tensors[port.tensor], port.name);
  for (const FileTensor &tensor : main.tensors)
    name(tensor, tensor.name);
  for (const Subgraph &subgraph : file.subgraphs)
    for (const FileTensor &tensor : subgraph.tensors) {
      name(tensor, tensor.name);
      // A handle leaves its name to its variable.
      names.try_emplace(&tensor, tensor.name);
    }
}

std::string Translation::claimName(const std::string &wanted) {
  std::string name = wanted;
  while (!graph.reserve(name))
    name = text(wanted, ":", ++namesakes[wanted]);
  return name;
}

void Translation::publish(const FileTensor &tensor, const std::string &stored,
                          const std::string &name) {
  graph.alias(stored, name);
  annotate(graph, name, tensor.quantization, tensor.dtype());
  publicNames.insert(name);
}

const std::string &Translation::variableNamed(const std::string &container,
                                              const std::string &sharedName) {
  auto [entry, isNew] = variableNames.try_emplace({container, sharedName});
  if (isNew)
    entry->second = claimName(sharedName.empty() ? "variable" : sharedName);
  return entry->second;
}

Tensor Translation::tensorOf(const Value &value, bool isWeight) {
  if (!value.variable.empty())
    refuse("it takes the handle of the variable \"", value.variable, "\" for numbers; convert ",
           "the model again");
  if (!value.constant)
    return value.tensor;
  if (auto found = weights.find(value.constant); found != weights.end() && !isInitializing)
    return found->second;
  Array array = file.arrayOf(*value.constant);
  bool isReal = isFloat(array.dtype) || value.constant->quantization;
  isWeight |= isReal && elementCount(array.shape) > 1;
  constexpr std::int64_t kMostSmallElements = 64;
  if (!isWeight && elementCount(array.shape) <= kMostSmallElements)
    return constant(graph, array);
  if (!isWeight || isInitializing)
    return {&graph, graph.frozenWeight(array), array.dtype, array.shape};
  graph.namedWeight(nameOf(*value.constant), array);
  return weights[value.constant] = {&graph, nameOf(*value.constant), array.dtype, array.shape};
}

Tensor Translation::stateOf(const std::string &name, const FileTensor &declared, const Sizes &shape,
                            const Tensor &rows) {
  if (!variables.values.contains(name)) {
    auto zero = static_cast<double>(declared.quantization.zeroPoint());
    variables.carry(name, declared.dtype(), shape,
                    zero == 0 ? Tensor() : scalar(graph, zero, declared.dtype()), rows);
  }
  return variables.values.at(name);
}

Value Translation::valueOf(const FileTensor &tensor, const Value &written) {
  if (written || tensor.isVariable)
    return written;
  if (!tensor.isConstant())
    refuseDamage(text("tensor \"", tensor.name, "\" has no data, and nothing writes it earlier"));
  if (tensor.isComplex()) {
    Array array = file.arrayOf(tensor);
    Tensor parts{&graph, graph.frozenWeight(array), array.dtype, array.shape};
    return {pick(parts, -1, 0), pick(parts, -1, 1)};
  }
  Value value;
  value.constant = &tensor;
  return value;
}

/// Gives a result the type that the file declares, which rounds real numbers to integers.
static Value asDeclared(Value result, const FileTensor &declared) {
  if (declared.isHandle() != !result.variable.empty() ||
      declared.isComplex() != static_cast<bool>(result.imaginary))
    refuseDamage(text("tensor \"", declared.name, "\" has a type that it cannot give"));
  if (declared.isHandle())
    return result;
  DType dtype = declared.dtype();
  Tensor &y = result.tensor;
  if (y && isFloat(y.dtype) && (isFloat(dtype) || declared.quantization))
    y = quantize(y, declared.quantization, dtype);
  if (DType given = y ? y.dtype : result.constant->dtype(); given != dtype)
    refuse("it gives ", infoOf(given).name, ", but tensor \"", declared.name, "\" is ",
           infoOf(dtype).name, isFloat(given) ? " without a scale" : "",
           "; convert the model again");
  if (y) {
    Sizes least = y.shape;
    std::ranges::replace(least, kOpen, Size(1));
    requireBoundedTensor(dtype, least);
  }
  return result;
}

static void requireUnwritten(const Subgraph &subgraph, const Operator &op, const Values &values) {
  for (std::int64_t index : op.outputs)
    if (const FileTensor &declared = subgraph.tensors[index];
        values[index] || declared.isVariable || llvm::count(op.outputs, index) > 1)
      refuseDamage(text("it writes tensor \"", declared.name, "\", which has a value already"));
}

void Translation::runOperator(const Subgraph &subgraph, const Operator &op, Values &values) {
  Values inputs;
  for (std::int64_t index : op.inputs)
    inputs.push_back(index < 0 ? Value() : valueOf(subgraph.tensors[index], values[index]));
  Values results = Call(*this, subgraph, op, std::move(inputs)).run();
  if (results.size() != op.outputs.size())
    refuseDamage(text("it gives ", results.size(), " outputs, but lists ", op.outputs.size()));
  for (auto [index, result] : llvm::zip(op.outputs, results))
    result = asDeclared(result, subgraph.tensors[index]);
  for (auto [index, result] : llvm::zip(op.outputs, results)) {
    const FileTensor &declared = subgraph.tensors[index];
    const Value &value = values[index] = result;
    if (&subgraph == &main && value.tensor && !value.imaginary)
      publish(declared, value.tensor.name(), nameOf(declared));
  }
}

void Translation::runOrStandIn(const Operator &op, Values &values,
                               const std::function<void()> &write) {
  std::vector<std::string> inputs;
  for (std::int64_t index : op.inputs)
    if (index >= 0)
      inputs.push_back(values[index].tensor.stored);
  std::optional<std::string> standIn = standIns.unlessWritten(inputs, survey.faults[&op], write);
  for (std::int64_t index : standIn ? op.outputs : Ints()) {
    const FileTensor &declared = main.tensors[index];
    Outcome dtype = attempt([&] { return declared.dtype(); });
    values[index] =
        Tensor{&graph, *standIn, dtype ? dtype.value() : DType::Float32, declared.signature};
    if (publicNames.insert(nameOf(declared)).second)
      graph.alias(*standIn, nameOf(declared));
  }
}

Values Translation::run(const Subgraph &subgraph, const Values &arguments) {
  if (arguments.size() != subgraph.inputs.size())
    refuseDamage(text("its subgraph takes ", subgraph.inputs.size(), " inputs, but is given ",
                      arguments.size()));
  Values values(subgraph.tensors.size());
  for (auto [index, argument] : llvm::zip(subgraph.inputs, arguments))
    values[index] = argument;
  std::string caller = graph.currentLayer();
  for (auto [place, op] : llvm::enumerate(subgraph.operators)) {
    // Protobuf cannot recover from a failed allocation.
    if (constexpr std::size_t kOperatorsPerCheck = 256; (place + 1) % kOperatorsPerCheck == 0)
      requireRoom("translating the model");
    std::string name = op.outputs.empty() ? op.type : nameOf(subgraph.tensors[op.outputs.front()]);
    graph.beginLayer(name);
    std::string description = text("operator ", place, " (", op.type,
                                   op.outputs.empty() ? "" : text(", for \"", name, "\""), ")");
    atPlace(description, [&] { requireUnwritten(subgraph, op, values); });
    auto write = [&] { atPlace(description, [&] { runOperator(subgraph, op, values); }); };
    if (&subgraph == &main && survey.areSeparable)
      runOrStandIn(op, values, write);
    else
      write();
  }
  graph.beginLayer(caller);
  Values results;
  for (std::int64_t index : subgraph.outputs) {
    const FileTensor &output = subgraph.tensors[index];
    results.push_back(output.isVariable ? stateOf(nameOf(output), output, output.shape)
                                        : valueOf(output, values[index]));
  }
  return results;
}

} // namespace benday::formats::tflite
