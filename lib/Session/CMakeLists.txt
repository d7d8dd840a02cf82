benday_station(Session USES_MLIR SOURCES
  GrowingState.cpp
  Model.cpp
  OtherWeights.cpp
  Parts.cpp
  Stream.cpp
  Trainer.cpp
  Variant.cpp
  Variants.cpp)
