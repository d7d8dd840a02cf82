// What the architectures of a .nam file share.
#pragma once

#include "../Translation/JsonOptions.h"

#include <functional>

namespace benday::formats::nam {

/// One model of a file: its settings, and its flat list of weights.
class Capture {
public:
  /// `role` is "" for the model that is played. Of a container, this is the model in full size.
  Capture(GraphWriter &graph, const Json &model, const std::string &role);

  /// The next numbers of the list. They lie within it only if `finish` says so.
  Tensor take(const Sizes &shape);
  /// Refuses a list of another length than was taken, and settings that were not read.
  void finish();
  void beginLayer(const std::string &name);

  GraphWriter &graph;
  const Json &model;
  const std::string architecture;
  Options config;
  /// The graph sees changes to these.
  const std::shared_ptr<std::vector<float>> numbers;

private:
  std::string prefix;
  Tensor list;
  Size taken;
};

/// A tensor of [1, channels, steps], as its value in a long silence and its difference from that.
///
/// The format's player warms a model up with silence. The histories of the differences are then
/// zeros, whatever the weights, and what is silent follows from the weights alone.
struct Signal {
  Tensor change, silent;

  std::int64_t channels() const { return change.size(1).fixed(); }
  Tensor whole() const { return change + silent; }
};

Signal runWaveNet(Capture &capture, const Signal &x);
Tensor runLstm(Capture &capture, const Tensor &x);

using Activation = std::function<Tensor(const Tensor &)>;
/// `setting` is a name, or an object with a type and its parameters.
Activation activationFor(const Json &setting);

} // namespace benday::formats::nam
