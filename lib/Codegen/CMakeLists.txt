benday_station(Codegen USES_MLIR HAS_PASSES SOURCES
  Approximations.cpp
  Dots.cpp
  FoldedEdge.cpp
  Formulas.cpp
  LoopNest.cpp
  LowerToLLVM.cpp
  Prefetch.cpp
  Shuffles.cpp
  TileEvaluator.cpp
  Vectorize.cpp
  WidenBfloats.cpp)
