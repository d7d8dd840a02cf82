#pragma once

#include "../Readers.h"
#include "Layer.h"

namespace benday::formats::ncnn {

/// A .param file and its weights. The shapes that it gives its inputs are only hints, to ncnn too.
class Network : public UnshapedModel {
public:
  static constexpr std::string_view kFormat = "ncnn";

  /// Refuses a .bin file that does not fit the layers.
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
    /// Null for an Input, and may be for a layer with `faults`.
    Formula formula;
    std::vector<std::string> faults;
    std::vector<Record> records;
    std::map<std::string, Blob> weights;

    bool isInput() const { return source.type == "Input"; }
  };

  void defineLayers();
  void connectBlobs();
  void findIdBlobs();
  void readWeights();
  void readWeightsOf(std::span<Step> part, WeightFile &from, GraphWriter &writer);
  /// Has `write` translate each layer that can be read, and gives the other blobs stand-ins.
  void forEachReadLayer(GraphWriter &writer, const std::function<void(const Step &)> &write) const;
  DType dtypeOf(const std::string &blob) const;
  /// Whether it holds the past keys or values of an attention, of which there may be none.
  bool isCache(const std::string &blob) const;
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
