// The .keras format: a zip archive with the config, and an HDF5 file whose groups mirror the
// layers.

#include "Containers.h"
#include "Hdf5.h"

#include "benday/Support/Error.h"

#include "llvm/ADT/StringExtras.h"

#include <nlohmann/json.hpp>
#include <zip.h>

namespace benday::formats::keras {

namespace {

class Archive {
public:
  explicit Archive(std::string bytes) : contents(std::move(bytes)) {
    zip_source_t *source = zip_source_buffer_create(contents.data(), contents.size(), 0, nullptr);
    archive.reset(zip_open_from_source(source, ZIP_RDONLY, nullptr));
    if (archive)
      return;
    zip_source_free(source);
    refuse("the archive is cut off or damaged; save or copy the model again");
  }

  std::string read(const char *name) const {
    std::unique_ptr<zip_file_t, decltype(&zip_fclose)> member(zip_fopen(archive.get(), name, 0),
                                                              zip_fclose);
    if (!member)
      refuse("cannot read ", name, " in the archive: ", zip_strerror(archive.get()),
             "; write the file with model.save");
    std::string bytes;
    std::vector<char> chunk(1 << 16);
    while (zip_int64_t count = zip_fread(member.get(), chunk.data(), chunk.size())) {
      if (count < 0 || bytes.size() > kMaxInflation * contents.size())
        refuse(name, " in the archive is damaged; save or copy the model again");
      bytes.append(chunk.data(), count);
    }
    return bytes;
  }

  /// The vocabularies of lookup layers, by the paths of those layers.
  std::map<std::string, std::string> vocabularies() const {
    std::map<std::string, std::string> found;
    for (zip_int64_t index = 0; index < zip_get_num_entries(archive.get(), 0); ++index) {
      const char *name = zip_get_name(archive.get(), index, 0);
      if (llvm::StringRef path = name;
          path.consume_front("assets/") && path.consume_back("vocabulary.txt"))
        found[path.str()] = read(name);
    }
    return found;
  }

private:
  /// As much as deflate can reach.
  static constexpr std::size_t kMaxInflation = 1032;

  std::string contents;
  std::unique_ptr<zip_t, decltype(&zip_discard)> archive{nullptr, zip_discard};
};

/// As Keras does it: "Conv2DTranspose" gives "conv2d_transpose", and "PReLU" gives "p_re_lu".
std::string snakeCase(const std::string &name) {
  std::string result;
  for (std::size_t i = 0; i < name.size(); ++i) {
    if (i > 0 && llvm::isUpper(name[i]) &&
        (llvm::isLower(name[i - 1]) || llvm::isLower(name[i + 1])))
      result += '_';
    result += llvm::toLower(name[i]);
  }
  return result;
}

class WeightLoader {
public:
  WeightLoader(std::string_view bytes, std::map<std::string, std::string> vocabularies,
               const Version &version)
      : file(bytes), vocabularies(std::move(vocabularies)), version(version) {
    if (version.major == 2 && version.minor < 15 && !file.has("layers"))
      layersGroup = "_layer_checkpoint_dependencies";
  }

  void load(Layer &layer, const std::string &path) {
    loadOwn(layer, path);
    layer.vocabulary = std::move(vocabularies[path]);
    std::map<std::string, int> counts;
    for (Layer &part : layer.parts) {
      if (!part.group.empty()) {
        load(part, text(path, part.group, "/"));
        continue;
      }
      // A group is named after the class, and numbered in the order of the config.
      std::string key = snakeCase(part.className);
      int &count = counts[key];
      std::string group = text(path, layer.isModel() ? layersGroup : "cell/cells", "/", key,
                               count == 0 ? "" : text("_", count), "/");
      if (version.major == 2 && version.minor >= 14 && isRepeat(part)) {
        load(part, kNowhere);
        continue;
      }
      // Only the file tells whether a layer that is not read has weights.
      bool isWeighted = hasWeights(part) || (!part.faults.empty() && file.has(group + "vars/0"));
      count += version.major == 2 && version.minor < 14 && isWeighted ? 2 : 1;
      load(part, group);
    }
  }

private:
  static constexpr const char *kNowhere = "nowhere/";

  static bool hasWeights(const Layer &layer) {
    return !layer.weights.empty() || std::ranges::any_of(layer.parts, hasWeights);
  }

  bool isRepeat(const Layer &layer) { return !seen.insert(layer.className + layer.name).second; }

  /// The group of variables, or "". Some versions put "_" before a part's name, and on Windows
  /// some join the path with backslashes.
  std::string findVariables(const std::string &path, const std::string &group) const {
    for (std::string candidate :
         {group.empty() ? path : text(path, group, "/"), text(path, "_", group, "/")}) {
      if (file.has(candidate + "vars"))
        return candidate + "vars";
      std::replace(candidate.begin(), candidate.end() - 1, '/', '\\');
      if (file.has(candidate + "vars"))
        return candidate + "vars";
    }
    return "";
  }

  void loadOwn(Layer &layer, const std::string &path) {
    if (std::ranges::all_of(layer.weights, &Weight::isUnused) || !layer.faults.empty())
      return;
    auto refuseWeights = [&](const char *cause) {
      refuse("layer \"", layer.name, "\" (", layer.className, "): ", cause);
    };
    // A layer that lies in several models is stored at the first place only.
    std::vector<const Layer *> &namesakes = loaded[layer.className + layer.name];
    if (findVariables(path, layer.weights.front().group).empty()) {
      if (namesakes.empty() || namesakes.front()->weights.size() != layer.weights.size())
        refuseWeights("the file has no weights for it; build the model before saving it");
      if (namesakes.size() > 1)
        refuseWeights("it is shared, but several layers have its name; give each its own");
      layer.weights = namesakes.front()->weights;
      return;
    }
    std::map<std::string, int> counts;
    for (Weight &weight : layer.weights) {
      std::string variables = findVariables(path, weight.group);
      weight.array = file.floats(text(variables, "/", counts[variables]++));
    }
    for (const auto &[variables, count] : counts)
      if (file.has(text(variables, "/", count)))
        refuseWeights("the file has more weights for it than its options call for; "
                      "save the model again, without quantization");
    namesakes.push_back(&layer);
  }

  Hdf5File file;
  std::map<std::string, std::string> vocabularies;
  const Version &version;
  const char *layersGroup = "layers";
  std::set<std::string> seen;
  std::map<std::string, std::vector<const Layer *>> loaded;
};

} // namespace

StoredModel readArchivedModel(std::string bytes) {
  auto archive = std::make_unique<Archive>(std::move(bytes));
  Json metadata = parseJson(archive->read("metadata.json"));
  StoredModel model{parseVersion(metadata.value("keras_version", ""), ""),
                    std::make_shared<Json>(parseJson(archive->read("config.json")))};
  model.root = parseModel(*model.config, model.version);
  std::string weights = archive->read("model.weights.h5");
  auto vocabularies = archive->vocabularies();
  archive.reset(); // HDF5 is about to make two more copies.
  WeightLoader loader(weights, std::move(vocabularies), model.version);
  loader.load(model.root, "");
  return model;
}

} // namespace benday::formats::keras
