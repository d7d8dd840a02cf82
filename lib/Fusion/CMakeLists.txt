benday_station(Fusion USES_MLIR HAS_PASSES SOURCES
  Activations.cpp
  Constness.cpp
  Decompose.cpp
  DotProducts.cpp
  FoldScales.cpp
  Fuse.cpp
  Gates.cpp
  HoistScales.cpp
  MoveNarrow.cpp
  Narrow.cpp
  NarrowFactors.cpp
  Products.cpp
  Prune.cpp
  SingleStep.cpp
  SinkViews.cpp
  SplitSums.cpp
  Winograd.cpp)
