#include "Reader.h"

#include "../ForeignFormats.h"
#include "Call.h"
#include "Containers.h"
#include "Models.h"
#include "benday/Support/Error.h"
#include "benday/Support/Files.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringRef.h"

#include <nlohmann/json.hpp>

namespace benday::formats::keras {

Version parseVersion(const std::string &number, const std::string &backend) {
  Version version{.isTheano = backend == "theano"};
  llvm::StringRef rest = number;
  if (rest.consumeInteger(10, version.major) || !rest.consume_front(".") ||
      rest.consumeInteger(10, version.minor) || version.major < 1 || version.major > 3)
    refuse("its keras_version is \"", number, "\", and what some layers compute depends on that; ",
           "save the model with Keras 1, 2 or 3");
  version.isStandalone = !version.isAtLeast(2, 4) && !rest.contains("tf");
  return version;
}

/// `name`, or if that is taken "name:1", "name:2" and so on.
static std::string claimName(Translation &translation, const std::string &name) {
  std::string unique = name;
  for (int count = 1; !translation.publicNames.insert(unique).second; ++count)
    unique = text(name, ":", count);
  translation.graph.reserve(unique);
  return unique;
}

static Tensor declareInput(Translation &translation, const TensorInfo &input) {
  std::string name = claimName(translation, input.name);
  std::vector<std::string> axisNames{"batch"};
  while (axisNames.size() < input.shape.size())
    axisNames.push_back(text(name, "_", axisNames.size()));
  translation.graph.input(name, input.dtype, input.shape, axisNames);
  return {&translation.graph, name, input.dtype, input.shape};
}

static TranslatedModel translateModel(const StoredModel &model) {
  GraphWriter graph;
  Translation translation{.graph = graph, .version = model.version, .root = &model.root};
  for (const Layer &layer : model.root.parts)
    graph.reserve(layer.name);
  Tensors inputs;
  for (const TensorInfo &input : declaredInputs(model.root))
    inputs.push_back(declareInput(translation, input));
  std::vector<std::string> names;
  for (const std::string &layer : outputLayers(model.root))
    names.push_back(claimName(translation, layer));

  Tensors outputs = translate(translation, model.root, Arguments::of(inputs));
  for (std::size_t index = 0; index < outputs.size(); ++index) {
    if (index == names.size())
      names.push_back(claimName(translation, names.front()));
    graph.alias(outputs[index].name(), names[index]);
    bool isRead = !translation.standIns.contains(outputs[index].stored);
    graph.output(names[index], outputs[index].dtype,
                 isRead ? std::optional(outputs[index].shape) : std::nullopt);
  }
  TranslatedModel result = std::move(graph).finish();
  // Such as the masks that no layer asked for.
  removeUnusedNodes(*result.proto.mutable_graph(), translation.publicNames);
  return result;
}

static TranslatedModel readModel(const std::string &path) {
  std::string bytes = readFile(path);
  bool isArchive = bytes.starts_with("PK");
  bool isHdf5 = !isArchive && llvm::StringRef(bytes).contains("\x89HDF\r\n\x1a\n");
  if (!isArchive && !isHdf5)
    refuseForeignFormat(bytes, path);
  try {
    if (bytes.empty())
      refuse("the file is empty; save or copy the model again");
    // Before version 2.12, Keras wrote HDF5 to a path that ended in .keras.
    if (isArchive)
      return translateModel(readArchivedModel(std::move(bytes)));
    if (!isHdf5)
      refuse("the file is neither HDF5 nor a zip archive; write it with Keras's model.save");
    return translateModel(readHdf5Model(bytes));
  } catch (const Json::exception &error) {
    refuse(path, ": the model's config is damaged: ",
           llvm::StringRef(error.what()).split("] ").second.split("; last read").first.str(),
           "; save the model again");
  } catch (Error &error) {
    error.prepend(path);
    throw;
  }
}

static std::optional<Reading> readIfKeras(const std::string &path, std::string_view extension) {
  if (!llvm::is_contained({".h5", ".hdf5", ".keras"}, extension))
    return std::nullopt;
  return readModel(path);
}

Reader reader() { return {.format = "keras", .read = readIfKeras}; }

} // namespace benday::formats::keras
