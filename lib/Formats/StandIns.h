#pragma once

#include <functional>
#include <optional>
#include <set>
#include <string>
#include <vector>

namespace benday::formats {

class GraphWriter;

/// Writes the stand-ins of `UnreadLayers.h`.
class StandIns {
public:
  explicit StandIns(GraphWriter &graph) : graph(graph) {}

  /// Has `write` translate a layer that reads the tensors `inputs`. If the layer has `faults`, or
  /// reads a stand-in, or `write` refuses, this gives the stand-in for all of its results.
  std::optional<std::string> unlessWritten(std::vector<std::string> inputs,
                                           std::vector<std::string> faults,
                                           const std::function<void()> &write);
  bool contains(const std::string &tensor) const { return names.contains(tensor); }

private:
  GraphWriter &graph;
  std::set<std::string> names;
};

} // namespace benday::formats
