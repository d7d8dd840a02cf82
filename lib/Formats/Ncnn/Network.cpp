#include "Network.h"

#include "../StandIns.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"

namespace benday::formats::ncnn {

static const LayerTable &layerTable() {
  static const LayerTable table = [] {
    LayerTable layers;
    for (auto add :
         {addActivationLayers, addArithmeticLayers, addAttentionLayers, addConvolutionLayers,
          addDetectionLayers, addInterpLayer, addMatrixLayers, addNormalizationLayers,
          addPatchLayers, addPoolingLayers, addPriorBoxLayer, addRecurrentLayers, addSamplingLayers,
          addShapingLayers, addSlicingLayers, addSpectrumLayers})
      add(layers);
    return layers;
  }();
  return table;
}

/// Empty if the layer gives none.
static Sizes hintedShape(Layer &input) {
  input.requireInputs(0, 0);
  // Language models list all their caches in one such layer.
  if (input.outputCount() != 1) {
    input.ignore({0, 1, 2, 11});
    return {};
  }
  if (Sizes shape = declaredSizes(input); !shape.empty())
    return shape;
  // The rank, then w, h, d and c. Older files have no d.
  Ints hint = input.integers(30);
  if (hint.size() == 4)
    hint.insert(hint.begin() + 3, 1);
  Sizes shape;
  if (hint.size() == 5 && hint[0] > 0)
    for (char letter : axisLetters(hint[0])) {
      std::int64_t size = hint[1 + std::string_view("whdc").find(letter)];
      shape.push_back(size > 0 ? size : kOpen);
    }
  return shape;
}

Network::Network(const std::string &path, std::string layerText, WeightFile weightFile)
    : path(path), layers(std::move(layerText)), file(std::move(weightFile)) {
  atPlace(path, [&] {
    for (LayerText &layer : parseParamFile(layers))
      steps.push_back({.source = std::move(layer)});
    defineLayers();
    connectBlobs();
    findIdBlobs();
    readWeights();
  });
}

void Network::defineLayers() {
  for (Step &step : steps) {
    Layer layer(step.source);
    try {
      if (auto entry = layerTable().find(step.source.type); entry != layerTable().end())
        step.formula = entry->second(layer);
      else if (!step.isInput())
        refuse("benday has no such type of layer; export the model without it");
      else if (Sizes shape = hintedShape(layer); !shape.empty())
        hints[step.source.outputs.front()] = shape;
      step.records = std::move(layer).finish();
    } catch (const Error &error) {
      step.faults = {text(step.source.description(), ": ", error.what())};
      if (step.isInput())
        refuse(step.faults.front());
    }
  }
}

void Network::connectBlobs() {
  std::map<std::string, bool> isRead;
  for (const Step &step : steps) {
    for (const std::string &name : step.source.inputs) {
      if (!isRead.contains(name))
        refuse(step.source.description(), ": no earlier layer writes the blob \"", name,
               "\"; check the name, and the order of the layers");
      isRead[name] = true;
    }
    for (const std::string &name : step.source.outputs) {
      if (!isRead.try_emplace(name, false).second)
        refuse(step.source.description(), ": the blob \"", name,
               "\" is written twice; give each blob a name of its own");
      withWeights.reserve(name);
      outputs.push_back(name);
      if (step.isInput())
        inputs.push_back(name);
    }
  }
  std::erase_if(outputs, [&](const std::string &name) { return isRead[name]; });
  if (outputs.empty())
    refuse("the model has no outputs; export it again");
}

void Network::findIdBlobs() {
  auto onlyMoves = [](const LayerText &layer) {
    return llvm::is_contained({"Concat", "DeepCopy", "ExpandDims", "Flatten", "Flip", "Input",
                               "Noop", "Permute", "Reshape", "Crop", "Slice", "Split", "Squeeze",
                               "Tile"},
                              layer.type);
  };
  auto holdsIds = [&](const std::string &name) { return idBlobs.contains(name); };
  // The further inputs of a Reshape or a Crop only lend their shapes.
  auto dataOf = [](const LayerText &layer) {
    bool lendsShapes = layer.type == "Reshape" || layer.type == "Crop";
    return std::span(layer.inputs).first(lendsShapes ? 1 : layer.inputs.size());
  };
  for (const Step &step : llvm::reverse(steps))
    if (step.faults.empty() &&
        (step.source.type == "Embed" || llvm::any_of(step.source.outputs, holdsIds)))
      for (const std::string &name : dataOf(step.source))
        idBlobs.insert(name);
  for (const Step &step : steps) {
    if (!step.faults.empty())
      continue;
    const LayerText &layer = step.source;
    bool readsIds = llvm::any_of(dataOf(layer), holdsIds);
    if (!onlyMoves(layer) &&
        (llvm::any_of(layer.outputs, holdsIds) || (readsIds && layer.type != "Embed")))
      refuse(layer.description(), ": it works on floats, but an Embed takes the same data as ",
             "int32 ids; give the Embed an input of its own");
    if (readsIds && onlyMoves(layer))
      idBlobs.insert(layer.outputs.begin(), layer.outputs.end());
  }
}

void Network::readWeightsOf(std::span<Step> part, WeightFile &from, GraphWriter &writer) {
  for (Step &step : part) {
    writer.beginLayer(step.source.name);
    atPlace(step.source.description(), [&] {
      for (const Record &record : step.records) {
        Array array = from.read(record);
        step.weights[record.role] = {nullptr, writer.weight(record.role, array), array.dtype,
                                     record.shape};
      }
    });
  }
}

void Network::readWeights() {
  auto unread = llvm::find_if(steps, [](const Step &step) { return !step.faults.empty(); });
  readWeightsOf({steps.begin(), unread}, file, withWeights);
  if (unread == steps.end())
    return file.requireEnd();

  // Nothing tells how long the weights of an unread layer are. But if the other layers use up the
  // file, it has none.
  std::span rest(unread, steps.end());
  Outcome complete = attempt([&] {
    GraphWriter writer = withWeights;
    readWeightsOf(rest, file, writer);
    file.requireEnd();
    return writer;
  });
  if (complete) {
    withWeights = std::move(complete.value());
    return;
  }
  for (Step &step : rest)
    if (step.faults.empty() && !step.records.empty())
      step.faults = unread->faults;
}

void Network::forEachReadLayer(GraphWriter &writer,
                               const std::function<void(const Step &)> &write) const {
  StandIns standIns(writer);
  std::map<std::string, std::string> standInOf;
  for (const Step &step : steps) {
    if (step.isInput())
      continue;
    std::vector<std::string> operands;
    for (const std::string &name : step.source.inputs)
      operands.push_back(standInOf[name]);
    writer.beginLayer(step.source.name);
    if (auto standIn = standIns.unlessWritten(operands, step.faults, [&] { write(step); }))
      for (const std::string &name : step.source.outputs)
        writer.alias(standInOf[name] = *standIn, name);
  }
}

DType Network::dtypeOf(const std::string &blob) const {
  return idBlobs.contains(blob) ? DType::Int32 : DType::Float32;
}

std::map<std::string, std::int64_t> Network::layerCounts() const {
  std::map<std::string, std::int64_t> counts;
  for (const Step &step : steps)
    ++counts[step.source.type];
  return counts;
}

TranslatedModel Network::outline() const {
  GraphWriter writer = withWeights;
  for (const std::string &name : inputs)
    writer.input(name, dtypeOf(name),
                 hints.contains(name) ? std::optional(hints.at(name)) : std::nullopt);
  forEachReadLayer(writer, [](const Step &) {});
  for (const std::string &name : outputs)
    writer.output(name, dtypeOf(name));
  return std::move(writer).finish();
}

bool Network::isCache(const std::string &blob) const {
  return llvm::any_of(steps, [&](const Step &step) {
    const LayerText &layer = step.source;
    return (layer.type == "MultiHeadAttention" || layer.type == "SDPA") && step.faults.empty() &&
           layer.outputs.size() > 1 && llvm::is_contained(std::span(layer.inputs).last(2), blob);
  });
}

Sizes Network::shapeOf(const std::string &input, const std::map<std::string, Sizes> &shapes) const {
  const auto &source = shapes.contains(input) ? shapes : hints;
  auto found = source.find(input);
  if (found == source.end() || llvm::is_contained(found->second, kOpen))
    refuse(path, ": the file leaves the shape of input \"", input, "\" open; give it with --shape ",
           input, "=... or shapes=, as c,h,w or the like with no batch axis");
  const Sizes &shape = found->second;
  auto isValid = [least = isCache(input) ? 0 : 1](const Size &size) {
    return !size.isFixed() || (size.fixed() >= least && size.fixed() <= INT32_MAX);
  };
  if (shape.empty() || shape.size() > 4 || !llvm::all_of(shape, isValid))
    refuse(path, ": input \"", input, "\" cannot have the shape ", toString(shape),
           "; give 1 to 4 positive sizes, with no batch axis");
  return shape;
}

static bool isListOfDetections(const Blob &x) { return llvm::is_contained(x.shape, kOpen); }

static void requireKnownSizes(const LayerText &layer, const Blobs &operands) {
  // The pools of a region take the first box of their second input.
  bool poolsRegion = llvm::is_contained({"PSROIPooling", "ROIAlign", "ROIPooling"}, layer.type);
  for (auto [index, operand] : llvm::enumerate(operands))
    if (isListOfDetections(operand) && layer.type != "Split" && layer.type != "Noop" &&
        !(poolsRegion && index == 1))
      refuse(layer.description(), ": the data decides how many boxes \"", layer.inputs[index],
             "\" holds; take that blob as an output, and work on it outside the model");
}

static void requireCountable(const Blob &x) {
  axisLetters(x.rank());
  if (isListOfDetections(x))
    return;
  // ncnn counts in an int. So do we, and then no sum or product of two sizes overflows.
  if (countOf(x.shape).least() > INT32_MAX ||
      llvm::any_of(x.shape, [](const Size &size) { return size.most() < 1; }))
    refuse("a blob would have the shape ", toString(x.shape), ", which is empty or too large");
}

TranslatedModel Network::translate(const std::map<std::string, Sizes> &shapes) const {
  for (const std::string &name : llvm::make_first_range(shapes))
    if (!llvm::is_contained(inputs, name))
      refuse(path, ": there is no input \"", name, "\"; the inputs are \"",
             llvm::join(inputs, "\", \""), "\"");
  GraphWriter writer = withWeights;
  std::map<std::string, Blob> blobs;
  for (const std::string &name : inputs) {
    blobs[name] = {&writer, name, dtypeOf(name), shapeOf(name, shapes)};
    writer.input(name, dtypeOf(name), blobs[name].shape);
  }
  forEachReadLayer(writer, [&](const Step &step) {
    const LayerText &layer = step.source;
    Blobs operands, results;
    for (const std::string &name : layer.inputs)
      operands.push_back(blobs.at(name));
    requireKnownSizes(layer, operands);
    Graph graph(writer, step.weights);
    try {
      results = step.formula(graph, operands);
      for (auto [name, result] : llvm::zip(layer.outputs, results))
        requireCountable(result);
    } catch (Error &error) {
      error.prepend(layer.description());
      if (error.need.kind == Need::FixedSizes) {
        error.prepend(path);
        throw;
      }
      refuse(llvm::StringRef(error.what()).split("; check the shapes").first.str(),
             "; check the shapes of the inputs, which have no batch axis");
    }
    for (auto [name, result] : llvm::zip(layer.outputs, results)) {
      writer.alias(result.name(), name);
      blobs[name] = {&writer, name, dtypeOf(name), result.shape};
    }
  });
  for (const std::string &name : outputs)
    writer.output(name, dtypeOf(name),
                  blobs.contains(name) ? std::optional(blobs[name].shape) : std::nullopt);
  return std::move(writer).finish();
}

} // namespace benday::formats::ncnn
