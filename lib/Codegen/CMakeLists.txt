benday_station(Codegen USES_MLIR HAS_PASSES SOURCES
  CpuCheck.cpp
  EntryPoints.cpp
  LoopNest.cpp
  LowerToLLVM.cpp
  MissingInstructions.cpp
  Object.cpp
  TileEvaluator.cpp
  TrainingInterface.cpp
  Vectorize.cpp Weights.cpp)
