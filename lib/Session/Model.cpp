#include "benday/Session/Model.h"

#include "Parts.h"
#include "Variants.h"
#include "benday/Autodiff/Training.h"
#include "benday/Driver/Options.h"
#include "benday/Formats/UnreadLayers.h"
#include "benday/Object/Header.h"
#include "benday/Support/ForkGuard.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"

namespace benday {

using namespace session;

static std::vector<Port> toPorts(const std::vector<TensorInfo> &tensors) {
  std::vector<Port> ports;
  for (const TensorInfo &tensor : tensors)
    ports.push_back({tensor.name, tensor.dtype, tensor.shape});
  return ports;
}

/// The port of that name, or one of which nothing else is known.
static Port portNamed(const std::vector<Port> &ports, const std::string &name) {
  auto found = std::ranges::find(ports, name, &Port::name);
  return found == ports.end() ? Port{.name = name} : *found;
}

/// The compiler checks this too, but perhaps not before the first call.
static void checkInputNames(const ModelFile &model, const CompileOptions &options) {
  std::vector<TensorInfo> inputs = model.inputs();
  auto check = [&](const auto &names, const char *purpose) {
    for (const std::string &name : names)
      if (std::ranges::count(inputs, name, &TensorInfo::name) == 0)
        refuse(model.label(), ": there is no input \"", name, "\" ", purpose, "; the inputs are ",
               quotedNames(inputs));
  };
  check(llvm::make_first_range(options.shapes), "to give a shape");
  check(llvm::make_first_range(options.constants), "to make constant");
  check(llvm::make_second_range(options.carry), "to carry state into");
  check(options.uint8, "to take as uint8");
}

Model::Model(ModelFile file, CompileOptions chosen)
    : source(std::move(file)), options(std::move(chosen)) {
  options.carryAll |= source.isAlwaysCarried();
  options.hidesState = true;
  checkInputNames(source, options);
  atPlace(source.label(), [&] { requireLayersRead(source, options.outputs); });
  spreadSymbols(source, options);
  declareInputs();
  prepareParts();
  variants = std::make_unique<Variants>(source, options, inputPorts, graphInputs);

  bool isDecided = llvm::all_of(std::span(inputPorts).first(graphInputs), [](const Port &input) {
    return input.shape && !llvm::is_contained(*input.shape, kOpen);
  });
  if (isDecided) {
    Outcome variant = variants->compileAsGiven();
    if (parts && variant.needs(Need::Parts)) {
      isInParts = true;
      partsReason = variant.refusal().what();
    }
    // A call will bring the values and the sizes.
    if (!variant.needs(Need::Values) && !variant.needs(Need::FixedSizes) &&
        !(parts && variant.needs(Need::Parts))) {
      only = variant.value();
      outputPorts = toPorts(only->signature().outputs());
      if (inputPorts.size() > graphInputs)
        inputPorts.back() = toPorts(only->signature().inputs()).back();
      return;
    }
  }
  checkStreaming(source, options);
  // Chosen outputs may well stop short of the unsupported operators.
  if (auto lines = unsupportedOperators(source); !lines.empty() && options.outputs.empty())
    refuse(source.label(),
           ": these operators are not supported; export the model without them, or choose "
           "outputs that do not need them:\n  ",
           llvm::join(lines, "\n  "));
  declareOutputs();
}

Model::~Model() = default;

ModelFile Model::shapedFile() const { return shapedFor(source, variants->latestOptions()); }

std::int64_t Model::delay() const {
  if (!options.carryAll || !options.loss.empty())
    return 0;
  return only ? only->signature().delay : streamDelay(source, variants->latestOptions());
}

bool Model::hasTarget() const {
  return isBuiltInLoss(options.loss) && (!options.onlyPredicts || options.predictsLoss);
}

void Model::declareInputs() {
  std::set<std::string> idle = inputsOfLossAlone(source, options);
  // Only importing tells which inputs the chosen results need.
  for (Port &input : toPorts(options.results ? outline(source, options).inputs : source.inputs())) {
    if (options.constants.contains(input.name) || idle.contains(input.name) ||
        llvm::is_contained(llvm::make_second_range(options.carry), input.name))
      continue;
    if (auto given = options.shapes.find(input.name); given != options.shapes.end())
      input.shape = given->second;
    else if (source.lacksRank(input.name))
      input.shape.reset();
    if (llvm::is_contained(options.uint8, input.name))
      input.dtype = DType::UInt8;
    inputPorts.push_back(std::move(input));
  }
  graphInputs = inputPorts.size();
  if (!hasTarget())
    return;
  std::vector<TensorInfo> declared = source.outputs();
  DType predicted = declared.empty() ? DType::Float32 : declared.front().dtype;
  inputPorts.push_back(
      {"target", options.loss == "cross-entropy" ? DType::Int64 : predicted, std::nullopt});
}

std::vector<std::string> Model::inputNames() const {
  std::vector<std::string> names;
  for (const Port &input : inputPorts)
    names.push_back(input.name);
  return names;
}

void Model::prepareParts() {
  bool isPlain = options.loss.empty() && options.carry.empty() && !options.carryAll &&
                 !options.results && !options.variableWeights;
  if (isPlain)
    parts = std::make_shared<Parts>(source, options, inputNames());
  isInParts = llvm::any_of(inputPorts, [&](const Port &input) {
    return source.isSequence(input.name) || source.isOptional(input.name);
  });
  // The compiler words the refusal.
  if (isInParts && !isPlain)
    outline(source, options);
}

void Model::declareOutputs() {
  std::vector<Port> declared = toPorts(source.outputs());
  for (const auto &entry : options.carry)
    if (options.outputs.empty() && !portNamed(declared, entry.first).dtype)
      refuse(source.label(), ": there is no output \"", entry.first,
             "\" to carry; the outputs are ", quotedNames(declared));

  if (hasTarget())
    outputPorts.push_back({"loss", std::nullopt, Sizes()});
  if (options.outputs.empty())
    llvm::append_range(outputPorts, declared);
  for (const std::string &name : options.outputs)
    outputPorts.push_back(portNamed(declared, name));
  std::erase_if(outputPorts, [&](const Port &port) { return options.carry.contains(port.name); });
  for (const std::string &name : options.wrt) {
    outputPorts.push_back(portNamed(inputPorts, name));
    outputPorts.back().name = kGradientPrefix.str() + name;
  }
}

void Model::checkInputs(std::size_t count) const {
  if (count < inputPorts.size())
    refuse(source.label(), ": input \"", inputPorts[count].name,
           "\" is missing; pass these, in order: ", quotedNames(inputPorts));
  if (count > inputPorts.size())
    refuse(source.label(), ": the call passes ", count, " arrays, but the model takes ",
           inputPorts.size(), ": ", quotedNames(inputPorts));
}

void Model::checkInputs(const std::vector<std::string> &names) const {
  std::vector<std::string> faults;
  for (const Port &input : inputPorts)
    if (!llvm::is_contained(names, input.name))
      faults.push_back(text("input \"", input.name, "\" is missing"));
  for (const std::string &name : names)
    if (!portNamed(inputPorts, name).dtype)
      faults.push_back(text("there is no input \"", name, "\""));
  if (!faults.empty())
    refuse(source.label(), ": ", llvm::join(faults, ", and "),
           "; pass exactly these: ", quotedNames(inputPorts));
}

void Model::checkShapes(Arguments arguments) const {
  std::map<Symbol, std::int64_t> values;
  for (auto [input, argument] : llvm::zip(inputPorts, arguments)) {
    if (!input.shape)
      continue;
    auto refuseShape = [&](const auto &...reason) {
      refuse(source.label(), ": input \"", input.name, "\" has the shape ",
             toString(argument.shape), ", but ", reason...);
    };
    auto fits = [](const Size &wanted, std::int64_t size) {
      return !wanted.isFixed() || wanted == size;
    };
    if (!std::ranges::equal(*input.shape, argument.shape, fits))
      refuseShape("the model takes ", describeType({"", *input.dtype, *input.shape}),
                  "; pass an array of that shape");
    for (auto [wanted, size] : llvm::zip(*input.shape, argument.shape)) {
      const Symbol *symbol = wanted.asSymbol();
      if (!symbol)
        continue;
      if (size > symbol->bound)
        refuseShape("\"", symbol->name, "\" is at most ", symbol->bound,
                    "; split the input, or compile with a higher bound");
      if (values.try_emplace(*symbol, size).first->second != size)
        refuseShape("an earlier axis makes \"", symbol->name, "\" ", values[*symbol],
                    "; give them one size");
    }
  }
}

SharedVariant Model::findVariant(Arguments arguments) const { return variants->find(arguments); }

SharedVariant Model::variantFor(Arguments arguments, const Error *failure) const {
  checkInputs(arguments.size());
  checkShapes(arguments);
  ForkGuard guard;
  std::scoped_lock lock(compileMutex);
  SharedVariant variant = failure ? nullptr : findVariant(arguments.first(graphInputs));
  if (!variant) {
    Outcome made = variants->compileFor(arguments, /*exactly=*/failure != nullptr);
    if (made.needs(Need::Parts) && parts) {
      partsReason = failure ? failure->what() : made.refusal().what();
      isInParts = isInParts || !failure;
      return nullptr;
    }
    if (!made && failure)
      throw Error(failure->what());
    variant = made.value();
    warn(failure ? failure->what() : variants->obstacle());
  }
  // All that can still differ is the target, whose shape follows from the other inputs.
  if (!variant->accepts(arguments))
    refuse(source.label(), ": input \"", inputPorts.back().name, "\" has the shape ",
           toString(arguments.back().shape), ", but the other inputs call for ",
           describeType(variant->signature().inputs().back()));
  return variant;
}

std::int64_t Model::compilations() const {
  return variants->compilations() + (parts ? parts->compilations() : 0);
}

void Model::warn(const std::string &reason) const {
  if (reason.empty() || hasWarned.exchange(true))
    return;
  warning =
      reason + "\nSo it is compiled anew for each shape or value of this kind, which is slow.";
  hasWarning = true;
}

std::string Model::takeWarning() const {
  return hasWarning && hasWarning.exchange(false) ? warning : "";
}

std::vector<Datum> Model::runInParts(const std::vector<Datum> &data,
                                     const CompileRunner &runCompile) const {
  checkInputs(data.size());
  std::vector<Argument> arguments;
  for (auto [input, datum] : llvm::zip(inputPorts, data)) {
    bool isSequence = source.isSequence(input.name);
    if (std::holds_alternative<std::monostate>(datum)
            ? !source.isOptional(input.name)
            : std::holds_alternative<Array>(datum) == isSequence)
      refuse(source.label(), ": input \"", input.name, "\" is ",
             isSequence ? "a sequence; pass a list of arrays from Python"
                        : "a tensor; pass an array");
    const auto *array = std::get_if<Array>(&datum);
    arguments.push_back(array ? Argument{array->shape} : Argument());
  }
  checkShapes(arguments);
  return parts->run(data, nextDraw(), [&](auto compile) {
    bool isAgain = parts->compilations() > 0;
    std::vector<Datum> results = runCompile ? runCompile(std::move(compile)) : compile();
    ForkGuard guard;
    std::scoped_lock lock(compileMutex);
    if (isAgain)
      warn(partsReason.empty() ? source.label() + ": an input is a sequence or an optional"
                               : partsReason);
    return results;
  });
}

std::vector<Array> Model::run(const std::vector<Array> &arrays) const {
  checkInputs(arrays.size());
  std::vector<Array> aligned;
  for (auto [input, array] : llvm::zip(inputPorts, arrays)) {
    if (array.dtype != input.dtype)
      refuse(source.label(), ": input \"", input.name, "\" is ", infoOf(array.dtype).name,
             ", but the model takes ", infoOf(*input.dtype).name, "; convert it");
    aligned.push_back(Array::copyOf(array.dtype, array.shape, array.bytes.data()));
  }
  std::vector<Argument> arguments;
  for (const Array &array : aligned)
    arguments.push_back({array.shape, array.bytes.data()});

  if (SharedVariant variant = isInParts ? nullptr : variantFor(arguments)) {
    Outcome results = attempt([&] { return variant->runToArrays(arguments, drawFor(*variant)); });
    if (!results.needs(Need::FixedSizes))
      return results.value();
    variant = variantFor(arguments, &results.refusal());
    if (variant)
      return variant->runToArrays(arguments, drawFor(*variant));
  }
  std::vector<Array> results;
  for (const Datum &datum : runInParts({aligned.begin(), aligned.end()})) {
    if (!std::holds_alternative<Array>(datum))
      refuse(source.label(), ": output \"", outputPorts[results.size()].name,
             "\" is not a tensor; call the model from Python");
    results.push_back(std::get<Array>(datum));
  }
  return results;
}

} // namespace benday
