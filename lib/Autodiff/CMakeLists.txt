benday_station(Autodiff USES_MLIR HAS_PASSES SOURCES
  Backward.cpp
  ControlRules.cpp
  ElementwiseRules.cpp
  Exchange.cpp
  LayerRules.cpp
  MovementRules.cpp
  Optimizer.cpp
  Skipping.cpp
  Slopes.cpp
  Training.cpp
  Updates.cpp)
