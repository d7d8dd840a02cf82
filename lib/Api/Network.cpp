#include "benday/Network.h"

#include "ElementType.h"
#include "InputShapes.h"
#include "benday/Driver/Options.h"
#include "benday/Formats/PortQuantization.h"
#include "benday/Session/Stream.h"
#include "benday/Support/Error.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/xxhash.h"

#include <atomic>

namespace benday {

using namespace api;

/// The position of an input or output, which is refused if there is none.
template <typename Ports>
static std::size_t locate(const ModelFile &file, const char *kind, const Ports &ports,
                          std::size_t index) {
  if (index >= ports.size())
    refuse(file.label(), ": there is no ", kind, " ", index, "; counting from 0, the ", kind,
           "s are ", quotedNames(ports));
  return index;
}

template <typename Ports>
static std::size_t locate(const ModelFile &file, const char *kind, const Ports &ports,
                          const std::string &name) {
  auto found = llvm::find_if(ports, [&](const auto &port) { return port.name == name; });
  if (found == ports.end())
    refuse(file.label(), ": there is no ", kind, " \"", name, "\"; the ", kind, "s are ",
           quotedNames(ports));
  return found - ports.begin();
}

template <typename Key>
static TensorInfo fileInput(const ModelFile &file, const Key &key) {
  std::vector<TensorInfo> inputs = file.inputs();
  return inputs[locate(file, "input", inputs, key)];
}

struct Network::Settings {
  ModelFile file;
  CompileOptions options;
};

struct Network::Running {
  Running(const std::shared_ptr<const Model> &model, std::uint64_t seed)
      : model(model), seed(seed), stream(model, seed) {
    PortQuantizations quantizations = quantizationsOf(model->file());
    auto allocate = [&](const Port &port) {
      auto *tensor =
          new Tensor(model->file().label(), port.name, port.shape.value_or(Sizes()).most(),
                     elementTypeFor(port.dtype.value_or(DType::Float32)));
      if (auto found = quantizations.find(port.name); found != quantizations.end())
        tensor->meaning = {found->second.scale, found->second.zeroPoint};
      return tensor;
    };
    for (const Port &port : model->inputs()) {
      const Tensor &input = *inputs.emplace_back(allocate(port));
      arguments.push_back({input.shape(), input.untypedData()});
    }
    for (const Port &port : model->outputs())
      results.push_back(outputs.emplace_back(allocate(port))->untypedData());
  }

  /// Streams serve other threads, which must not repeat this one's random numbers.
  std::uint64_t seedOfNextStream() {
    std::uint64_t count = ++streamCount;
    std::array key{seed, count};
    return llvm::xxh3_64bits({reinterpret_cast<const std::uint8_t *>(key.data()), sizeof key});
  }

  std::shared_ptr<const Model> model;
  std::uint64_t seed;
  std::atomic<std::uint64_t> streamCount = 0;
  Stream stream;
  std::vector<std::unique_ptr<Tensor>> inputs, outputs;
  std::vector<Argument> arguments;
  std::vector<void *> results;
};

Network::Network(std::unique_ptr<Settings> settings) : chosen(std::move(settings)) {}
Network::Network(const std::filesystem::path &path) : Network(path, "") {}
Network::Network(const std::filesystem::path &path, const std::string &signature)
    : Network(std::make_unique<Settings>(Settings{.file = ModelFile::read(path, signature)})) {}
Network::Network(Network &&other) noexcept = default;
Network &Network::operator=(Network &&other) noexcept = default;
Network::~Network() = default;

Network::Settings &Network::settings() const {
  if (!chosen)
    refuse("this benday::Network has been moved from; use the one that it was moved to");
  return *chosen;
}

Network::Running &Network::running() const {
  if (!compiled)
    refuse(settings().file.label(), ": the network is not compiled yet; call compile() first");
  return *compiled;
}

void Network::setInputUInt8(std::size_t index) {
  setInputUInt8(fileInput(settings().file, index).name);
}

void Network::setInputUInt8(const std::string &name) {
  settings().options.uint8.push_back(fileInput(settings().file, name).name);
}

void Network::setInputShape(std::size_t index, const Shape &shape) {
  setInputShape(fileInput(settings().file, index).name, shape);
}

void Network::setInputShape(const std::string &name, const Shape &shape) {
  auto &[file, options] = settings();
  if (llvm::any_of(shape, [](std::int64_t size) { return size < 0; }))
    refuse(file.label(), ": input \"", name, "\" cannot have the shape ", toString(shape),
           "; give every size");
  options.shapes[fileInput(file, name).name] = shape;
}

void Network::setInputAxes(std::size_t index, const std::vector<std::string> &axes) {
  setInputAxes(fileInput(settings().file, index).name, axes);
}

void Network::setInputAxes(const std::string &name, const std::vector<std::string> &axes) {
  auto &[file, options] = settings();
  std::string input = fileInput(file, name).name;
  CompileOptions changed = options;
  atPlace(file.label(), [&] { setShape(changed, input, axes); });
  options = changed;
}

void Network::setBound(const std::string &size, std::int64_t bound) {
  auto &[file, options] = settings();
  CompileOptions changed = options;
  atPlace(file.label(), [&] { benday::setBound(changed, size, bound); });
  options = changed;
}

void Network::setConstant(const std::string &input, detail::ElementType type, const void *values,
                          std::size_t count) {
  auto &[file, options] = settings();
  TensorInfo tensor = fileInput(file, input);
  if (options.shapes.contains(input))
    tensor.shape = options.shapes[input];
  if (nameOf(type) != infoOf(tensor.dtype).name || llvm::is_contained(tensor.shape, kOpen) ||
      std::cmp_not_equal(count, elementCount(tensor.shape.fixed())))
    refuse(file.label(), ": input \"", input, "\" is ", infoOf(tensor.dtype).name, " ",
           toString(tensor.shape), ", but its constant is ", count, " of ", nameOf(type),
           "; give values that fit, after setInputShape if the shape is open");
  options.constants[input] = Array::copyOf(tensor.dtype, tensor.shape.fixed(), values);
}

void Network::setOutputs(const std::vector<std::string> &names) {
  settings().options.outputs = names;
}

void Network::carry(const std::string &output, const std::string &input) {
  settings().options.carry[output] = fileInput(settings().file, input).name;
}

void Network::carryAll() { settings().options.carryAll = true; }

void Network::setThreads(int count) {
  if (count < 1)
    refuse(settings().file.label(), ": setThreads takes a count of at least 1, not ", count);
  settings().options.threads = count;
}

void Network::setPrecision(const std::string &name) {
  benday::setPrecision(settings().options, name);
}

void Network::setSeed(std::uint64_t seed) { settings().options.seed = seed; }

void Network::compile() {
  auto [file, options] = settings();
  fixInputShapes(file, options);
  auto model = std::make_shared<const Model>(file, options);
  if (!model->onlyVariant()) {
    // A model leaves it to a call to bring the values that decide a shape. Find out which they are.
    Outcome known = attempt([&] { return outline(file, options); });
    if (known.needs(Need::Values))
      refuse(file.label(), ": a shape depends on the values of input \"",
             llvm::join(known.refusal().need.names, "\", \""), "\"; fix them with setConstant");
    known.value();
    refuse(file.label(),
           ": its shapes do not follow from those of its inputs; call it from Python");
  }
  // The tensors have room for every size at its bound.
  atPlace(file.label(), [&] { return model->onlyVariant()->signature().mostContextBytes(); });
  compiled = std::make_unique<Running>(model, options.seed);
}

bool Network::isCompiled() const { return compiled != nullptr; }
std::size_t Network::inputCount() const { return running().inputs.size(); }
std::size_t Network::outputCount() const { return running().outputs.size(); }

Tensor &Network::input(std::size_t index) const {
  return *running().inputs[locate(settings().file, "input", running().model->inputs(), index)];
}

Tensor &Network::input(const std::string &name) const {
  return input(locate(settings().file, "input", running().model->inputs(), name));
}

Tensor &Network::output(std::size_t index) const {
  return *running().outputs[locate(settings().file, "output", running().model->outputs(), index)];
}

Tensor &Network::output(const std::string &name) const {
  return output(locate(settings().file, "output", running().model->outputs(), name));
}

void Network::setSize(const std::string &size, std::int64_t value) {
  Running &state = running();
  const Signature &signature = state.model->onlyVariant()->signature();
  auto given = std::span(signature.symbols).first(signature.givenSymbols());
  const Symbol &symbol = given[locate(settings().file, "size", given, size)];
  if (value < 0 || value > symbol.bound)
    refuse(settings().file.label(), ": the size \"", size, "\" cannot be ", value,
           "; give one from 0 to ", symbol.bound, ", or compile with a higher bound");
  for (auto [port, tensor] : llvm::zip(state.model->inputs(), state.inputs))
    for (auto [axis, length] : llvm::enumerate(*port.shape))
      if (length == Size(symbol))
        tensor->resize(axis, value);
}

void Network::run() {
  Running &state = running();
  const SharedVariant &variant = state.model->onlyVariant();
  state.stream.withContext(variant, [&](Context &context) {
    variant->runIn(context, state.arguments, state.results);
    if (!variant->signature().symbols.empty())
      for (auto [output, tensor] : llvm::zip(variant->signature().outputs(), state.outputs))
        for (auto [axis, size] : llvm::enumerate(output.shape))
          tensor->resize(axis, context.valueOf(size));
  });
}

void Network::reset() { running().stream.reset(); }

std::int64_t Network::delay() const { return running().model->delay(); }

Network Network::stream() const {
  Network other(std::make_unique<Settings>(settings()));
  other.compiled = std::make_unique<Running>(running().model, running().seedOfNextStream());
  return other;
}

} // namespace benday
