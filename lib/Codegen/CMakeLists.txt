benday_station(Codegen USES_MLIR HAS_PASSES SOURCES
  Approximations.cpp
  CpuCheck.cpp
  EntryPoints.cpp
  FloatMode.cpp
  LoopNest.cpp
  LowerToLLVM.cpp
  MissingInstructions.cpp
  Object.cpp
  Prefetch.cpp
  TileEvaluator.cpp
  TrainingInterface.cpp
  Vectorize.cpp Weights.cpp)
