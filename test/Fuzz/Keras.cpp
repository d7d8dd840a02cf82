// The input is a letter that chooses one of the archives of seeds.py, a digit that chooses Keras's
// version, and a config to put in the place of the archive's own.
#include "Fuzzer.h"
#include "Zip.h"

#include "benday/Formats/ModelFile.h"
#include "benday/Support/Files.h"

#include <nlohmann/json.hpp>

#include <random>

using Json = nlohmann::json;

void benday::readInput(std::string_view bytes) {
  if (bytes.size() < 2 || bytes[0] < 'a' || bytes[0] > 'z')
    return;
  ScratchArchive archive(".keras", readFile(text("archives/", bytes[0], ".keras")));
  std::string metadata = text(R"({"keras_version": ")", bytes[1], R"(.15.0"})");
  archive.put({{"metadata.json", metadata}, {"config.json", bytes.substr(2)}});
  ModelFile::read(archive.path).census();
}

static void collectValues(Json &value, std::vector<Json *> &values) {
  values.push_back(&value);
  if (value.is_structured())
    for (Json &item : value)
      collectValues(item, values);
}

/// Drops a part of one value, or puts an odd value or another of the config's in its place.
static void mutate(Json &config, std::minstd_rand &random) {
  static const Json kOddValues = Json::parse(R"([null, true, false, -2147483647, -3, -1, 0, 1, 2, 3,
      0.5, 1e30, 65536, 2147483647, "", "same", "causal", "channels_first", [], [[]], [null], {}])");
  std::vector<Json *> values;
  collectValues(config, values);
  auto any = [&](const auto &choices) -> auto & { return choices[random() % choices.size()]; };
  Json &target = *any(values);
  if (target.is_structured() && !target.empty() && random() % 2)
    target.erase(std::next(target.begin(), std::int64_t(random() % target.size())));
  else if (target.is_array() && !target.empty() && random() % 2)
    target.push_back(Json(any(target)));
  else
    target = Json(random() % 3 ? any(kOddValues) : *any(values));
}

extern "C" std::size_t LLVMFuzzerMutate(std::uint8_t *data, std::size_t size, std::size_t most);

/// Most changes to the bytes leave no JSON, and so never reach a layer.
extern "C" std::size_t LLVMFuzzerCustomMutator(std::uint8_t *data, std::size_t size,
                                               std::size_t most, unsigned seed) {
  std::minstd_rand random(seed);
  std::size_t prefix = std::min<std::size_t>(size, 2);
  Json config = Json::parse(data + prefix, data + size, nullptr, /*allow_exceptions=*/false);
  if (config.is_discarded() || random() % 4 == 0)
    return LLVMFuzzerMutate(data, size, most);
  mutate(config, random);
  return prefix + config.dump().copy(reinterpret_cast<char *>(data) + prefix, most - prefix);
}
