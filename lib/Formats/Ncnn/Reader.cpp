#include "Reader.h"

#include "../ForeignFormats.h"
#include "Network.h"
#include "benday/Support/Files.h"

#include <filesystem>

namespace benday::formats::ncnn {

static std::optional<Reading> readIfNcnn(const std::string &path, std::string_view extension) {
  if (extension == ".param") {
    std::string layers = readFile(path);
    refuseLfsPointer(layers, path);
    return std::make_shared<const Network>(path, layers, WeightFile(path));
  }
  std::string layers = std::filesystem::path(path).replace_extension(".param");
  if (std::error_code absent; extension == ".bin" && std::filesystem::exists(layers, absent))
    refuse(path, ": the file holds only the weights of an ncnn model; give ", layers);
  return std::nullopt;
}

static std::shared_ptr<const UnshapedModel> restore(const std::string &label, std::string layers,
                                                    std::string weights) {
  return std::make_shared<Network>(label, std::move(layers), WeightFile(label, std::move(weights)));
}

Reader reader() { return {.format = Network::kFormat, .read = readIfNcnn, .restore = restore}; }

} // namespace benday::formats::ncnn
