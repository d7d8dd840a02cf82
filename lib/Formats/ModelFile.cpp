#include "benday/Formats/ModelFile.h"

#include "ForeignFormats.h"
#include "GraphSize.h"
#include "LocalFunctions.h"
#include "NodeOrder.h"
#include "Readers.h"
#include "TensorData.h"
#include "benday/Formats/Opsets.h"
#include "benday/Formats/StoredTensors.h"
#include "benday/Support/Files.h"
#include "benday/Support/ForkGuard.h"
#include "benday/Support/Resources.h"

#include "GraphWalk.h"
#include "google/protobuf/io/zero_copy_stream_impl_lite.h"
#include "onnx/defs/parser.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/BLAKE3.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/SHA256.h"

#include <filesystem>

namespace benday {

using namespace formats;

/// Protobuf counts a message's bytes in an int.
constexpr std::size_t kMaxModelBytes = std::numeric_limits<int>::max();

// Protobuf crashes on destroying a message that a failed allocation has left half built. So there
// is a check for room before each that is parsed or copied.
constexpr std::int64_t kBytesPerNode = 1024;

/// Weights stay as large as they are. A node grows some fifteenfold, but their number is limited.
static void requireRoomToParse(std::string_view source, const std::string &label) {
  constexpr std::int64_t kMostForNodes = 384 << 20;
  std::int64_t bytes = std::ssize(source);
  requireRoom("reading " + label, bytes + std::min(15 * bytes, kMostForNodes));
}

static onnx::ModelProto copyOf(const onnx::ModelProto &model, const std::string &label) {
  requireRoom("copying " + label, static_cast<std::int64_t>(model.ByteSizeLong()) +
                                      model.graph().node_size() * kBytesPerNode);
  return model;
}

static std::shared_ptr<onnx::ModelProto> parseBinary(std::string_view bytes,
                                                     const std::string &label) {
  if (bytes.empty())
    refuse(label, ": the file is empty; export or copy the model again");
  if (bytes.size() <= kMaxModelBytes)
    requireRoomToParse(bytes, label);
  auto model = std::make_shared<onnx::ModelProto>();
  // A file that is cut between two fields parses, but lacks the graph or the opsets that follow it.
  if (bytes.size() <= kMaxModelBytes && model->ParseFromString(bytes) && model->has_graph() &&
      (model->ir_version() < 3 || !model->opset_import().empty()))
    return model;
  refuseForeignFormat(bytes, label);
  if (bytes.size() > kMaxModelBytes)
    refuse(label, ": one ONNX file cannot hold over 2 GB; save the model with external data, and "
                  "pass its path");
  refuse(label, ": the file is cut off, damaged or not an ONNX model; "
                "export or copy the model again");
}

static std::shared_ptr<onnx::ModelProto> parseText(const std::string &source,
                                                   const std::string &label) {
  auto model = std::make_shared<onnx::ModelProto>();
  refuseLfsPointer(source, label);
  requireShallowText(source, label);
  requireRoomToParse(source, label);
  std::string problem;
  try {
    if (auto status = onnx::OnnxParser::Parse(*model, source.c_str()); !status.IsOK())
      problem = status.ErrorMessage();
  } catch (const std::logic_error &) {
    problem = "a number is out of range";
  } catch (const std::runtime_error &error) {
    problem = error.what();
  }
  if (!problem.empty())
    refuse(label, ": the file is not in ONNX's text syntax: ", problem);
  return model;
}

ModelFile::ModelFile(const std::shared_ptr<onnx::ModelProto> &given, std::string label)
    : fileLabel(std::move(label)), original(given), model(given) {
  requireRoom("reading " + fileLabel, given->graph().node_size() * kBytesPerNode);
  requireBoundedGraph(*given, fileLabel);
  sortNodes(*given->mutable_graph(), fileLabel);
  if (model->functions().empty())
    return;
  auto inlined = std::make_shared<onnx::ModelProto>(copyOf(*model, fileLabel));
  inlineLocalFunctions(*inlined, fileLabel);
  sortNodes(*inlined->mutable_graph(), fileLabel);
  model = std::move(inlined);
}

ModelFile::ModelFile(TranslatedModel translated, std::string label)
    : ModelFile(std::make_shared<onnx::ModelProto>(std::move(translated.proto)), std::move(label)) {
  weights = std::make_shared<std::map<std::string, Array>>(std::move(translated.weights));
}

ModelFile::ModelFile(std::shared_ptr<const UnshapedModel> layers, std::string label)
    : ModelFile(layers->outline(), std::move(label)) {
  unshaped = std::move(layers);
}

ModelFile ModelFile::read(const std::string &path, const std::string &signature) {
  ForkGuard guard;
  requireRoomToRead(path);
  refuseForeignFolder(path);
  std::string extension = llvm::sys::path::extension(path).lower();
  for (const Reader &reader : readers()) {
    std::optional<Reading> reading;
    if (signature.empty())
      reading = reader.read(path, extension);
    else if (reader.readSignature)
      reading = reader.readSignature(path, extension, signature);
    if (!reading)
      continue;
    if (auto *layers = std::get_if<std::shared_ptr<const UnshapedModel>>(&*reading))
      return {*layers, path};
    ModelFile file(std::get<TranslatedModel>(std::move(*reading)), path);
    file.sourceDigest = llvm::toStringRef(
        llvm::SHA256::hash(llvm::arrayRefFromStringRef(readFile(path) + signature)));
    return file;
  }
  if (!signature.empty())
    refuse(path, ": only a .tflite file has signatures; do not ask for one");
  // A file that is too large for ONNX is only mapped, to say what it is. It may not fit the memory.
  if (std::uint64_t size = 0; !llvm::sys::fs::file_size(path, size) && size > kMaxModelBytes)
    if (auto mapped =
            llvm::MemoryBuffer::getFile(path, /*IsText=*/false, /*RequiresNullTerminator=*/false))
      parseBinary((*mapped)->getBuffer(), path);
  std::string bytes = readFile(path);
  bool isText = extension == ".onnxtxt" && !bytes.empty();
  ModelFile file(isText ? parseText(bytes, path) : parseBinary(bytes, path), path);
  file.absolutePath = std::filesystem::absolute(path);
  return file;
}

ModelFile::Contents ModelFile::contents() const {
  if (!unshaped)
    return {.onnx = serialize(), .sourceDigest = sourceDigest, .format = "onnx"};
  UnshapedModel::Source source = unshaped->source();
  return {.layers = std::string(source.layers),
          .weights = std::string(source.weights),
          .format = std::string(source.format)};
}

ModelFile ModelFile::restore(const Contents &contents, const std::string &label) {
  if (contents.onnx.empty()) {
    auto reader = std::ranges::find(readers(), contents.format, &Reader::format);
    if (reader == readers().end() || !reader->restore)
      refuse(label, ": this benday cannot read the format \"", contents.format, "\"; upgrade it");
    return {reader->restore(label, contents.layers, contents.weights), label};
  }
  ModelFile file = parse(contents.onnx, label);
  file.sourceDigest = contents.sourceDigest;
  return file;
}

ModelFile ModelFile::parse(std::string_view bytes, std::string label) {
  auto model = parseBinary(bytes, label);
  return {model, std::move(label)};
}

ModelFile ModelFile::withShapes(const std::map<std::string, Sizes> &shapes) const {
  if (!awaitsShapes())
    return *this;
  return {unshaped->translate(shapes), fileLabel};
}

bool ModelFile::isAlwaysCarried() const {
  return llvm::any_of(model->metadata_props(),
                      [](const auto &entry) { return entry.key() == GraphWriter::kCarriedKey; });
}

static const onnx::TypeProto &withoutOptional(const onnx::TypeProto &type) {
  // NOLINTNEXTLINE(bugprone-return-const-ref-from-parameter): the model owns its types.
  return type.has_optional_type() ? type.optional_type().elem_type() : type;
}

/// The type of the tensors in a value, which may be an optional, a sequence or both.
static const onnx::TypeProto &innerTensorType(const onnx::TypeProto &type) {
  const onnx::TypeProto &held = withoutOptional(type);
  return held.has_sequence_type() ? held.sequence_type().elem_type() : held;
}

std::vector<TensorInfo> ModelFile::inputs() const {
  std::set<std::string_view> initialized;
  for (const auto &tensor : model->graph().initializer())
    initialized.insert(tensor.name());
  for (const auto &tensor : model->graph().sparse_initializer())
    initialized.insert(tensor.values().name());

  std::vector<TensorInfo> result;
  for (const auto &input : model->graph().input()) {
    if (initialized.contains(input.name()))
      continue;
    atPlace(text(fileLabel, ": input \"", input.name(), "\""), [&] {
      const onnx::TypeProto &tensor = innerTensorType(input.type());
      if (!tensor.has_tensor_type())
        refuse("it is not a tensor, nor a sequence of them; export the model with such inputs");
      result.push_back({input.name(), dtypeFromOnnx(tensor.tensor_type().elem_type()),
                        declaredShape(input.type())});
    });
  }
  return result;
}

bool ModelFile::lacksRank(const std::string &input) const {
  return std::ranges::any_of(model->graph().input(), [&](const onnx::ValueInfoProto &value) {
    return value.name() == input && !value.type().tensor_type().has_shape();
  });
}

bool ModelFile::isSequence(const std::string &input) const {
  return std::ranges::any_of(model->graph().input(), [&](const onnx::ValueInfoProto &value) {
    return value.name() == input && withoutOptional(value.type()).has_sequence_type();
  });
}

bool ModelFile::isOptional(const std::string &input) const {
  return std::ranges::any_of(model->graph().input(), [&](const onnx::ValueInfoProto &value) {
    return value.name() == input && value.type().has_optional_type();
  });
}

std::vector<std::string> ModelFile::axisNames(const std::string &input) const {
  std::vector<std::string> names;
  for (const auto &value : model->graph().input())
    if (value.name() == input)
      for (const auto &axis : value.type().tensor_type().shape().dim())
        names.push_back(axis.dim_param());
  return names;
}

std::vector<TensorInfo> ModelFile::outputs() const {
  std::vector<TensorInfo> result;
  for (const auto &output : model->graph().output()) {
    // The declared type is a hint as well, so one that is missing or foreign is no fault.
    const DTypeInfo *info = findDType(innerTensorType(output.type()).tensor_type().elem_type());
    result.push_back(
        {output.name(), info ? info->dtype : DType::Float32, declaredShape(output.type())});
  }
  return result;
}

Array ModelFile::arrayOf(const onnx::TensorProto &tensor) const {
  if (weights && tensor.data_location() == onnx::TensorProto::EXTERNAL)
    return weights->at(tensor.name());
  return atPlace(text("tensor \"", tensor.name(), "\""),
                 [&] { return readTensor(tensor, model, absolutePath); });
}

std::set<std::string> ModelFile::tensorNames() const {
  std::set<std::string> names;
  for (const auto &input : model->graph().input())
    names.insert(input.name());
  for (const auto &initializer : model->graph().initializer())
    names.insert(initializer.name());
  for (const auto &node : model->graph().node())
    names.insert(node.output().begin(), node.output().end());
  return names;
}

bool ModelFile::computes(const std::string &tensor) const {
  bool isFound = false;
  forEachNode(model->graph(), [&](const onnx::NodeProto &node) {
    isFound |= llvm::is_contained(node.output(), tensor);
  });
  return isFound;
}

ModelFile ModelFile::edited(const std::function<void(onnx::ModelProto &)> &edit) const {
  auto copy = std::make_shared<onnx::ModelProto>(copyOf(*original, fileLabel));
  edit(*copy);
  ModelFile file(copy, fileLabel);
  file.absolutePath = absolutePath;
  file.weights = weights;
  return file;
}

using NodeList = google::protobuf::RepeatedPtrField<onnx::NodeProto>;
using TensorList = std::vector<const onnx::TensorProto *>;

static void collectTensors(const onnx::GraphProto &graph, TensorList &tensors);

static void collectTensors(const onnx::SparseTensorProto &sparse, TensorList &tensors) {
  tensors.insert(tensors.end(), {&sparse.values(), &sparse.indices()});
}

/// Collects the tensors that `nodes` hold in their attributes and subgraphs.
static void collectTensors(const NodeList &nodes, TensorList &tensors) {
  for (const onnx::NodeProto &node : nodes)
    for (const onnx::AttributeProto &attribute : node.attribute()) {
      tensors.push_back(&attribute.t());
      collectTensors(attribute.sparse_tensor(), tensors);
      collectTensors(attribute.g(), tensors);
    }
}

static void collectTensors(const onnx::GraphProto &graph, TensorList &tensors) {
  for (const onnx::TensorProto &tensor : graph.initializer())
    tensors.push_back(&tensor);
  for (const onnx::SparseTensorProto &sparse : graph.sparse_initializer())
    collectTensors(sparse, tensors);
  collectTensors(graph.node(), tensors);
}

static TensorList externalTensorsOf(const onnx::ModelProto &model) {
  TensorList tensors;
  collectTensors(model.graph(), tensors);
  for (const onnx::FunctionProto &function : model.functions())
    collectTensors(function.node(), tensors);
  std::erase_if(tensors, [](const onnx::TensorProto *tensor) {
    return tensor->data_location() != onnx::TensorProto::EXTERNAL;
  });
  return tensors;
}

std::set<std::string> ModelFile::dataFiles() const {
  std::set<std::string> files;
  if (unshaped && !unshaped->source().weightsPath.empty())
    files.emplace(unshaped->source().weightsPath);
  for (const onnx::TensorProto *tensor : externalTensorsOf(*original))
    for (const auto &entry : tensor->external_data())
      if (entry.key() == "location")
        files.insert(std::filesystem::path(absolutePath).parent_path() / entry.value());
  return files;
}

std::string ModelFile::digest() const {
  struct Hasher : google::protobuf::io::CopyingOutputStream {
    bool Write(const void *data, int size) override {
      hash.update(llvm::StringRef(static_cast<const char *>(data), size));
      return true;
    }
    void add(std::string_view part) {
      hash.update(text(part.size(), ":"));
      hash.update(part);
    }
    llvm::BLAKE3 hash;
  } hasher;

  hasher.add(sourceDigest);
  if (unshaped) {
    hasher.add(unshaped->source().layers);
    hasher.add(unshaped->source().weights);
  } else {
    if (original->ByteSizeLong() > kMaxModelBytes)
      refuse(fileLabel, ": the model is over 2 GB; save it as ONNX with external data");
    for (const onnx::TensorProto *tensor : externalTensorsOf(*original)) {
      Array array = arrayOf(*tensor);
      hasher.add({reinterpret_cast<const char *>(array.bytes.data()), array.bytes.size()});
    }
    google::protobuf::io::CopyingOutputStreamAdaptor stream(&hasher, /*block_size=*/1 << 16);
    std::ignore = original->SerializeToZeroCopyStream(&stream);
  }
  return llvm::toHex(hasher.hash.final());
}

onnx::ModelProto ModelFile::selfContained(const std::map<std::string, Array> &initializers) const {
  ModelFile shaped = withShapes({});
  // A Constant within a function has a value, and a name, for each call of that.
  std::set<std::string> ownNames;
  for (const StoredTensor &stored : storedTensorsOf(*shaped.original))
    ownNames.insert(stored.name);
  bool needsInlining = llvm::any_of(storedTensorsOf(*shaped.model), [&](const StoredTensor &each) {
    return initializers.contains(each.name) && !ownNames.contains(each.name);
  });
  onnx::ModelProto copy = copyOf(needsInlining ? *shaped.model : *shaped.original, fileLabel);
  if (needsInlining && !unpinOpsets(copy))
    refuse(fileLabel,
           ": a function holds a trained weight, but cannot be written out since it uses "
           "another opset than the model; use save_checkpoint, or export with one opset");
  replaceStoredTensors(copy, initializers);
  for (onnx::TensorProto &tensor : *copy.mutable_graph()->mutable_initializer())
    if (auto found = initializers.find(tensor.name()); found != initializers.end())
      writeTensor(tensor, found->second);
  for (const onnx::TensorProto *tensor : externalTensorsOf(copy))
    writeTensor(const_cast<onnx::TensorProto &>(*tensor), arrayOf(*tensor));
  if (copy.ByteSizeLong() > kMaxModelBytes)
    refuse(fileLabel, ": the model is over 2 GB, which one ONNX file cannot hold; "
                      "store its weights as arrays instead");
  return copy;
}

std::string ModelFile::serialize(const std::map<std::string, Array> &initializers) const {
  return selfContained(initializers).SerializeAsString();
}

ModelFile::Census ModelFile::census() const {
  Census census;
  if (unshaped)
    census.operators = unshaped->layerCounts();
  auto isStandard = [](const std::string &domain) { return domain.empty() || domain == "ai.onnx"; };
  for (const auto &opset : model->opset_import())
    if (isStandard(opset.domain()))
      census.opset = std::max(census.opset, opset.version());

  auto countWeight = [&](const onnx::TensorProto &tensor) {
    ++census.weightTensors;
    census.weightElements += elementCount(dimsOf(tensor));
  };
  std::vector<const onnx::GraphProto *> graphs = {&model->graph()};
  while (!graphs.empty()) {
    const onnx::GraphProto *graph = graphs.back();
    graphs.pop_back();
    std::ranges::for_each(graph->initializer(), countWeight);
    for (const auto &node : graph->node()) {
      ++census.operators[(isStandard(node.domain()) ? "" : node.domain() + ".") + node.op_type()];
      for (const auto &attribute : node.attribute()) {
        if (attribute.has_g())
          graphs.push_back(&attribute.g());
        // Some exporters write weights as Constant nodes.
        if (attribute.has_t() && attribute.t().data_type() == onnx::TensorProto::FLOAT &&
            !attribute.t().dims().empty() && node.op_type() == "Constant")
          countWeight(attribute.t());
      }
    }
  }
  return census;
}

} // namespace benday
