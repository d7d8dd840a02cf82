#pragma once

#include "../GraphWriter.h"
#include "Layer.h"

namespace benday::ncnn {

/// A .param file and its weights. What a layer does depends on the shapes of its inputs, which the
/// file need not give, so it is translated anew for each choice of them.
class Network {
public:
  /// Refuses all unsupported layers in one list, and a .bin file that does not fit the layers.
  Network(const std::string &path, std::string layerText, WeightFile weightFile);

  const std::string &layerText() const { return layers; }
  const WeightFile &weightFile() const { return file; }

  /// A model without nodes: the inputs as the file declares them, the outputs and the weights.
  TranslatedModel outline() const;
  /// `shapes` overrule the file's, which are only hints to ncnn too.
  TranslatedModel translate(const std::map<std::string, Shape> &shapes) const;
  /// How many layers there are of each type.
  std::map<std::string, std::int64_t> layerCounts() const;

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
  Shape shapeOf(const std::string &input, const std::map<std::string, Shape> &shapes) const;

  std::string path;
  std::string layers;
  WeightFile file;
  std::vector<Step> steps;
  std::vector<std::string> inputs;
  /// The shape of each input that the file gives one.
  std::map<std::string, Shape> hints;
  /// The blobs that no layer reads.
  std::vector<std::string> outputs;
  /// ncnn's blobs have no types. Those that lead to an Embed hold int32, and the rest floats.
  std::set<std::string> idBlobs;
  /// Holds the weights, whose names are thus the same in every translation.
  GraphWriter withWeights;
};

} // namespace benday::ncnn
