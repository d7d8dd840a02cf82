// What `carry=True` does to a graph: it decides whether chunks give what one whole run gives, and
// keeps the history of the windows that slide along time.
#pragma once

#include "../GraphImporter.h"
#include "TimeAxes.h"

namespace benday::importing {

/// What streaming needs of a graph. It holds for chunks of other lengths too.
struct StreamPlan {
  /// A convolution or padding, as the how-manieth of its node.
  using Site = std::pair<mlir::Location, int64_t>;
  struct History {
    Site site;
    int64_t axis;
    int64_t steps;
  };
  SmallVector<History> histories;
  /// The numbers that nodes apply to every step. They may not follow from a chunk's length.
  SmallVector<std::pair<mlir::Location, mlir::TypedAttr>> factors;
};

/// Refuses a graph whose `outputs` would depend on how a sequence is cut into chunks.
StreamPlan planStream(const StreamedGraph &graph, ArrayRef<Value> outputs);

/// Gives each causal window the steps of the previous chunk in place of its padding.
void carryHistories(GraphImporter &importer, const StreamPlan &plan);

/// If `op` slides a window along the run-time extent, gathers the window's elements into channels
/// so that it no longer does. `history`, if given, stands in for the padding in front.
void unrollAlongExtent(Builder &builder, ConvOp op, Tensor history = {});

/// `importModel` with `carryAll`.
ImportedGraph importStream(const ModelFile &model, const ImportOptions &options,
                           mlir::MLIRContext &context);

/// The convolutions and paddings of `block`, by their sites.
llvm::DenseMap<StreamPlan::Site, Operation *> sitesIn(mlir::Block &block);

} // namespace benday::importing
