benday_station(Codegen USES_MLIR HAS_PASSES SOURCES
  EntryPoints.cpp
  LoopNest.cpp
  LowerToLLVM.cpp
  Object.cpp
  TileEvaluator.cpp
  Vectorize.cpp)
