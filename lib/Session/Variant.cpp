#include "benday/Session/Variant.h"

#include "benday/Object/Link.h"
#include "benday/Storage/Cache.h"
#include "benday/Support/Error.h"
#include "benday/Support/ForkGuard.h"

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
}

Variant::Variant(const CompiledObject &object)
    : code(linkSharedLibrary(object.bytes), object.signature) {
  for (const TensorInfo &input : signature().inputs()) {
    positions.push_back(parameters.size());
    parameters.push_back({.shape = input.shape});
  }
}

const StateSlot *Variant::findRandomState() const {
  for (const StateSlot &slot : signature().states)
    if (slot.role == StateRole::Random)
      return &slot;
  return nullptr;
}

Variant::SymbolValues Variant::symbolValuesOf(Arguments arguments) const {
  const std::vector<Symbol> &symbols = signature().symbols;
  SymbolValues values(symbols.size());
  if (!symbols.empty())
    for (auto [parameter, argument] : llvm::zip(parameters, arguments))
      if (parameter.shape)
        for (auto [compiled, size] : llvm::zip(*parameter.shape, argument.shape))
          if (const Symbol *symbol = compiled.asSymbol())
            values[llvm::find(symbols, *symbol) - symbols.begin()] = size;
  return values;
}

bool Variant::accepts(Arguments arguments) const {
  SymbolValues values = symbolValuesOf(arguments);
  for (auto [symbol, value] : llvm::zip(signature().symbols, values))
    if (value > symbol.bound)
      return false;
  auto fits = [&](const Size &compiled, std::int64_t size) {
    return size == signature().valueOf(compiled, values);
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

void Variant::runIn(Context &context, Arguments arguments, std::span<void *const> outputs) const {
  llvm::SmallVector<void *, 64> tensors;
  for (std::size_t position : positions)
    tensors.push_back(const_cast<void *>(arguments[position].data));
  tensors.append(outputs.begin(), outputs.end());
  try {
    context.run(symbolValuesOf(arguments), tensors.data());
  } catch (Error &error) {
    if (!label.empty())
      error.prepend(label);
    throw;
  }
}

Variant::~Variant() {
  for (std::atomic<Context *> &slot : idleContexts)
    delete slot.load();
}

void Variant::run(Arguments arguments, std::span<void *const> outputs, Draw draw) const {
  std::unique_ptr<Context> context;
  for (auto slot = idleContexts.begin(); !context && slot != idleContexts.end(); ++slot)
    context.reset(slot->exchange(nullptr));
  if (!context)
    context = std::make_unique<Context>(code);
  else if (!signature().states.empty())
    context->restart();
  if (randomState)
    std::memcpy(context->bytesOf(*randomState).data(), &draw, sizeof draw);
  runIn(*context, arguments, outputs);
  for (std::atomic<Context *> &slot : idleContexts)
    if (Context *empty = nullptr; slot.compare_exchange_strong(empty, context.get())) {
      std::ignore = context.release();
      return;
    }
}

std::vector<Array> Variant::runToArrays(Arguments arguments, Draw draw) const {
  std::vector<Array> results;
  std::vector<void *> outputs;
  SymbolValues values = symbolValuesOf(arguments);
  for (TensorInfo output : signature().outputs()) {
    for (Size &size : output.shape)
      size = signature().valueOf(size, values);
    auto storage = std::make_shared<std::vector<std::byte>>(output.mostBytes());
    outputs.push_back(storage->data());
    results.push_back({output.dtype, output.shape.fixed(), *storage, storage});
  }
  run(arguments, outputs, draw);
  return results;
}

} // namespace benday
