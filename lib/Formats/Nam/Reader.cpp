#include "Reader.h"

#include "../ForeignFormats.h"
#include "Capture.h"
#include "benday/Support/Error.h"
#include "benday/Support/Files.h"

#include "llvm/ADT/StringRef.h"
#include "llvm/Support/VersionTuple.h"

#include <nlohmann/json.hpp>

#include <cfloat>

namespace benday::formats::nam {

static const Json &playedModel(const Json &model) {
  Options fields(model);
  llvm::VersionTuple version;
  if (version.tryParse(fields.word("version")) || version < llvm::VersionTuple(0, 5) ||
      version >= llvm::VersionTuple(0, 8))
    fields.refuseValue("version", "benday reads versions 0.5 to 0.7");
  if (fields.word("architecture") != "SlimmableContainer")
    // NOLINTNEXTLINE(bugprone-return-const-ref-from-parameter): the parsed file owns it.
    return model;
  const Json &sizes = model.at("config").at("submodels");
  if (!sizes.is_array() || sizes.empty())
    refuse("the container has no submodels; export the capture again");
  return playedModel(sizes.back().at("model"));
}

static std::vector<float> numbersIn(const Json &list) {
  std::vector<float> numbers;
  for (const Json &number : list) {
    if (!list.is_array() || !number.is_number() || std::abs(number.get<double>()) > FLT_MAX)
      refuse("weight ", numbers.size(), " is no float32; export the capture again");
    numbers.push_back(number);
  }
  return numbers;
}

Capture::Capture(GraphWriter &graph, const Json &given, const std::string &role)
    : graph(graph), model(playedModel(given)), architecture(model.at("architecture")),
      config(model.at("config")),
      numbers(std::make_shared<std::vector<float>>(numbersIn(model.at("weights")))),
      prefix(role.empty() ? "" : role + "/") {
  Shape shape{std::ssize(*numbers)};
  graph.beginLayer(role.empty() ? "capture" : role);
  std::string name =
      graph.weight("weights", {DType::Float32, shape, std::as_bytes(std::span(*numbers)), numbers});
  list = {&graph, name, DType::Float32, shape};
}

Tensor Capture::take(const Sizes &shape) {
  Size first = std::exchange(taken, taken + countOf(shape));
  Tensor part = node(
      "Slice", {list, constantInts(graph, {first.fixed()}), constantInts(graph, {taken.fixed()})},
      countOf(shape));
  return reshape(part, 0, shape);
}

void Capture::finish() {
  config.refuseUnread();
  if (taken != numbers->size())
    refuse("its ", architecture, " takes ", taken, " weights, but the list has ", numbers->size(),
           "; export or copy the capture again");
}

void Capture::beginLayer(const std::string &name) { graph.beginLayer(prefix + name); }

static TranslatedModel translate(const Json &file) {
  GraphWriter graph;
  Sizes shape{1, 1, kOpen};
  graph.reserve("x");
  graph.reserve("y");
  graph.input("x", DType::Float32, shape, {"", "", "steps"});
  Capture capture(graph, file, "");
  for (const char *key : {"in_channels", "out_channels"})
    if (capture.config.count(key, 1) != 1)
      capture.config.refuseValue(key, "benday plays one channel");

  Tensor x{&graph, "x", DType::Float32, shape}, y;
  if (capture.architecture == "WaveNet")
    y = runWaveNet(capture, {x, reshape(scalar(graph, 0), 0, {1, 1, 1})}).whole();
  else if (capture.architecture == "LSTM")
    y = runLstm(capture, x);
  else
    Options(capture.model).refuseValue("architecture", "benday reads WaveNet and LSTM");
  if (y.size(1) != 1)
    refuse("it gives ", y.size(1), " channels; benday plays one channel");
  graph.alias(y.name(), "y");
  graph.output("y", DType::Float32, shape);

  return std::move(graph).finish();
}

TranslatedModel translateCapture(std::string_view source) {
  static constexpr int kMostDepth = 64;
  try {
    return translate(Json::parse(source, [](int depth, auto, auto &) {
      if (depth > kMostDepth)
        refuse("it is nested more than ", kMostDepth, " levels deep, which no capture is");
      return true;
    }));
  } catch (const Json::exception &error) {
    refuse("the capture is cut off or damaged: ",
           llvm::StringRef(error.what()).split("] ").second.split("; last read").first.str(),
           "; export or copy it again");
  }
}

static std::optional<Reading> readIfCapture(const std::string &path, std::string_view extension) {
  if (extension != ".nam")
    return std::nullopt;
  std::string source = readFile(path);
  refuseLfsPointer(source, path);
  return atPlace(path, [&] { return translateCapture(source); });
}

Reader reader() { return {.format = "nam", .read = readIfCapture}; }

} // namespace benday::formats::nam
