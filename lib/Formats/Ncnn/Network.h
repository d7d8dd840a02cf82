#pragma once

#include "../Readers.h"
#include "Layer.h"

namespace benday::formats::ncnn {

/// A .param file and its weights. The shapes that it gives its inputs are only hints, to ncnn too.
class Network : public UnshapedModel {
public:
  static constexpr std::string_view kFormat = "ncnn";

  /// Refuses all unsupported layers in one list, and a .bin file that does not fit the layers.
  Network(const std::string &path, std::string layerText, WeightFile weightFile);

  TranslatedModel outline() const override;
  TranslatedModel translate(const std::map<std::string, Sizes> &shapes) const override;
  std::map<std::string, std::int64_t> layerCounts() const override;
  Source source() const override {
    std::string_view weightsPath = file.filePath();
    return {kFormat, layers, file.bytes(), file.bytes().empty() ? "" : weightsPath};
  }

private:
  struct Step {
    LayerText source;
    /// Null for an Input.
    Formula formula;
    std::vector<Record> records;
    std::map<std::string, Blob> weights;
  };

  void defineLayers();
  void connectBlobs();
  void findIdBlobs();
  void readWeights();
  DType dtypeOf(const std::string &blob) const;
  Sizes shapeOf(const std::string &input, const std::map<std::string, Sizes> &shapes) const;

  std::string path;
  std::string layers;
  WeightFile file;
  std::vector<Step> steps;
  std::vector<std::string> inputs;
  /// The shape of each input that the file gives one.
  std::map<std::string, Sizes> hints;
  /// The blobs that no layer reads.
  std::vector<std::string> outputs;
  /// ncnn's blobs have no types. Those that lead to an Embed hold int32, and the rest floats.
  std::set<std::string> idBlobs;
  /// Holds the weights, whose names are thus the same in every translation.
  GraphWriter withWeights;
};

} // namespace benday::formats::ncnn
