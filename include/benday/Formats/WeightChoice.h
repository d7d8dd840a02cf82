// Which of a model's tensors a trainer changes. ONNX does not say: exporters make initializers of
// exponents and epsilons, and some put every weight into a Constant node.
#pragma once

#include "benday/Formats/ModelFile.h"

#include <optional>

namespace benday {

/// All by `StoredTensor::name`, in the order of the file.
struct WeightChoice {
  std::vector<std::string> trained;
  /// Initializers that the loss depends on, but that are no weights. They are state all the same,
  /// so that a checkpoint loads whether or not its run trained them.
  std::vector<std::string> held;
  /// Constant nodes that the loss depends on and that seem to be no weights, in a file that does
  /// not keep its weights in initializers alone.
  std::vector<std::string> doubtful;
  /// The running statistics of the batch norms that are in training mode.
  std::vector<std::string> statistics;

  /// The held and the doubtful ones, which the user should hear of.
  std::vector<std::string> left() const;
};

/// Chooses among the tensors that `loss`, a tensor, depends on. `train` and `freeze` are globs that
/// override the choice. Without `train`, it is PopART's: every initializer, and nothing else.
WeightChoice chooseWeights(const ModelFile &file, const std::string &loss,
                           const std::optional<std::vector<std::string>> &train,
                           const std::vector<std::string> &freeze);

/// What a user should know about the choice before training, a sentence or two for each matter.
std::vector<std::string> warningsAbout(const ModelFile &file, const WeightChoice &choice);

} // namespace benday
