#pragma once

#include "benday/Dialect/Ops.h"

namespace benday {

/// Which values follow from constants alone, and so are computed once, by `@prepare`.
class Constness {
public:
  explicit Constness(Operation *function);

  bool operator()(Value value) const { return constants.contains(value); }
  bool operator()(Operation *op) const {
    return op->getNumResults() > 0 && constants.contains(op->getResult(0));
  }

private:
  llvm::DenseSet<Value> constants;
};

} // namespace benday
