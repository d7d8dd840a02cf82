benday_station(Session USES_MLIR SOURCES
  Model.cpp
  Parts.cpp
  Stream.cpp
  Trainer.cpp
  Variant.cpp)
