#include "benday/Session/Variant.h"

#include "benday/Object/Link.h"
#include "benday/Storage/Cache.h"
#include "benday/Support/Error.h"
#include "benday/Support/ForkGuard.h"
#include "benday/Support/Limits.h"

#include "llvm/ADT/STLExtras.h"

#include <cstring>

namespace benday {

static Executable compileAndLoad(const ModelFile &file, const CompileOptions &options) {
  ForkGuard guard;
  CompiledObject object = compileThroughCache(file, options);
  return {linkSharedLibrary(std::move(object.bytes)), std::move(object.signature)};
}

Variant::Variant(const ModelFile &file, const CompileOptions &options,
                 const std::vector<std::string> &inputs)
    : label(file.label()), code(compileAndLoad(file, options)), isPrediction(options.onlyPredicts),
      parameters(inputs.size()) {
  for (auto [name, parameter] : llvm::zip(inputs, parameters))
    if (auto constant = options.constants.find(name); constant != options.constants.end())
      parameter = {constant->second.shape, constant->second};
  for (const TensorInfo &input : signature().inputs()) {
    positions.push_back(llvm::find(inputs, input.name) - inputs.begin());
    parameters.at(positions.back()).shape = input.shape;
  }

  for (const TensorInfo &output : signature().outputs())
    outputsAreKnown &= std::ranges::none_of(output.shape.symbols(), &Symbol::isFromData);
}

Variant::Variant(const CompiledObject &object)
    : code(linkSharedLibrary(object.bytes), object.signature) {
  for (const TensorInfo &input : signature().inputs()) {
    positions.push_back(parameters.size());
    parameters.push_back({.shape = input.shape});
  }
}

static Executable withWeights(const Executable &code, const std::map<std::string, Array> &weights) {
  std::vector<const void *> list;
  for (const TensorInfo &tensor : code.signature().loadable->tensors)
    list.push_back(weights.at(tensor.name).bytes.data());
  return code.withWeights(list.data());
}

Variant::Variant(const Variant &other, const std::map<std::string, Array> &weights)
    : label(other.label), code(withWeights(other.code, weights)), isPrediction(other.isPrediction),
      outputsAreKnown(other.outputsAreKnown), parameters(other.parameters),
      positions(other.positions) {}

std::vector<const Check *> Variant::findRequirements() const {
  std::vector<const Check *> found;
  for (const Check &check : signature().checks)
    if (check.slack)
      found.push_back(&check);
  return found;
}

const StateSlot *Variant::findRandomState() const {
  for (const StateSlot &slot : signature().states)
    if (slot.role == StateRole::Random)
      return &slot;
  return nullptr;
}

Variant::SymbolValues Variant::symbolValuesOf(Arguments arguments) const {
  const std::vector<Symbol> &symbols = signature().symbols;
  if (symbols.empty())
    return {};
  SymbolValues values(signature().givenSymbols());
  // The first axis that has a symbol gives it its value.
  for (std::size_t index = std::min(parameters.size(), arguments.size()); index-- > 0;)
    if (const std::optional<Sizes> &shape = parameters[index].shape)
      for (auto [compiled, size] : llvm::zip(*shape, arguments[index].shape))
        if (const Symbol *symbol = compiled.asSymbol())
          values[llvm::find(symbols, *symbol) - symbols.begin()] = size;
  return values;
}

bool Variant::hasShapesOf(Arguments arguments, const SymbolValues &values) const {
  for (auto [symbol, value] : llvm::zip(signature().symbols, values))
    if (value > symbol.bound)
      return false;
  auto fits = [&](const Size &compiled, std::int64_t size) {
    return size ==
           (compiled.isFixed() ? compiled.constant() : signature().valueOf(compiled, values));
  };
  for (auto [parameter, argument] : llvm::zip(parameters, arguments)) {
    if (parameter.shape && !std::ranges::equal(*parameter.shape, argument.shape, fits))
      return false;
    if (parameter.value && !std::equal(parameter.value->bytes.begin(), parameter.value->bytes.end(),
                                       static_cast<const std::byte *>(argument.data)))
      return false;
  }
  return true;
}

const Check *Variant::findUnmet(const SymbolValues &values) const {
  for (const Check *check : requirements)
    if (signature().valueOf(*check->slack, values) < 0)
      return check;
  return nullptr;
}

const Check *Variant::findUnmet(Arguments arguments) const {
  SymbolValues values = symbolValuesOf(arguments);
  return hasShapesOf(arguments, values) ? findUnmet(values) : nullptr;
}

bool Variant::accepts(Arguments arguments) const {
  SymbolValues values = symbolValuesOf(arguments);
  return hasShapesOf(arguments, values) && !findUnmet(values);
}

void Variant::run(
    Context &context, Arguments arguments,
    llvm::function_ref<std::span<void *const>(std::span<const std::int64_t>)> outputsFor) const {
  llvm::SmallVector<void *, 64> tensors;
  for (std::size_t position : positions)
    tensors.push_back(const_cast<void *>(arguments[position].data));
  SymbolValues values = symbolValuesOf(arguments);
  try {
    do {
      tensors.truncate(positions.size());
      llvm::append_range(tensors, outputsFor(context.reserve(values)));
    } while (!context.run(tensors.data()));
  } catch (Error &error) {
    if (!label.empty())
      error.prepend(label);
    throw;
  }
}

void Variant::runIn(Context &context, Arguments arguments, std::span<void *const> outputs) const {
  run(context, arguments, [&](auto) { return outputs; });
}

Variant::~Variant() {
  for (std::atomic<Context *> &slot : idleContexts)
    delete slot.load();
}

void Variant::withContext(Draw draw, llvm::function_ref<void(Context &)> work) const {
  std::unique_ptr<Context> context;
  for (auto slot = idleContexts.begin(); !context && slot != idleContexts.end(); ++slot)
    context.reset(slot->exchange(nullptr));
  if (!context)
    context = std::make_unique<Context>(code);
  else if (!signature().states.empty())
    context->restart();
  if (randomState)
    std::memcpy(context->bytesOf(*randomState).data(), &draw, sizeof draw);
  work(*context);
  for (std::atomic<Context *> &slot : idleContexts)
    if (Context *empty = nullptr; slot.compare_exchange_strong(empty, context.get())) {
      std::ignore = context.release();
      return;
    }
}

std::vector<Array> Variant::runToArrays(Context &context, Arguments arguments) const {
  std::vector<Array> results;
  std::vector<void *> outputs;
  run(context, arguments, [&](std::span<const std::int64_t> sizes) {
    results.clear();
    outputs.clear();
    for (const TensorInfo &output : signature().outputs()) {
      TensorInfo peak{output.name, output.dtype, signature().peakShape(output, sizes)};
      requireBoundedTensor(peak.dtype, peak.shape);
      // Not a vector, which would touch the pages that the call leaves unused.
      std::shared_ptr<void> storage(operator new(peak.mostBytes()),
                                    [](void *data) { operator delete(data); });
      outputs.push_back(storage.get());
      results.push_back({output.dtype, {}, {}, storage});
    }
    return std::span<void *const>(outputs);
  });
  for (auto [result, output, data] : llvm::zip(results, signature().outputs(), outputs)) {
    for (const Size &size : output.shape)
      result.shape.push_back(context.valueOf(size));
    result.bytes = {
        static_cast<const std::byte *>(data),
        static_cast<std::size_t>(elementCount(result.shape) * infoOf(result.dtype).bytes)};
  }
  return results;
}

std::vector<Array> Variant::runToArrays(Arguments arguments, Draw draw) const {
  std::vector<Array> results;
  withContext(draw, [&](Context &context) { results = runToArrays(context, arguments); });
  return results;
}

} // namespace benday
