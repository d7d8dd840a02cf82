#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace benday::formats {

class GraphWriter;

/// One direction of a recurrent layer that ONNX's RNN, GRU and LSTM cannot express. The tensors are
/// those operators' float32 inputs without the axis of directions, and "" where they are absent.
struct RecurrentScan {
  /// "RNN", "GRU" or "LSTM".
  std::string type;
  std::int64_t hiddenSize = 0;
  /// [T, B, I].
  std::string x;
  std::string w, r, bias, peepholes, projection;
  /// [T, B]. A masked step keeps the states.
  std::string mask;
  /// h, and for an LSTM c.
  std::vector<std::string> initialStates;
  /// Each writes its nodes, and returns their result.
  std::vector<std::function<std::string(const std::string &)>> activations;
  bool isReversed = false;
  bool resetsAfterProduct = false;
  bool couplesInputAndForget = false;
  /// Whether a masked step gives the previous output rather than zeros.
  bool repeatsOutput = false;

  /// Writes the layer as a Scan. Returns the outputs [T, B, P], and then the last states.
  std::vector<std::string> write(GraphWriter &graph) const;
};

} // namespace benday::formats
