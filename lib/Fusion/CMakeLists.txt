benday_station(Fusion USES_MLIR HAS_PASSES SOURCES
  Constness.cpp
  Decompose.cpp
  Fuse.cpp
  Gates.cpp
  NarrowFactors.cpp
  Prune.cpp
  SingleStep.cpp
  SinkViews.cpp
  SplitSums.cpp
  Winograd.cpp)
