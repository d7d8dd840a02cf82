#pragma once

namespace benday {

/// How a training step changes the weights: w -= learningRate * (gradient + weightDecay * w).
struct Optimizer {
  double learningRate = 0.1;
  double weightDecay = 0;
};

} // namespace benday
