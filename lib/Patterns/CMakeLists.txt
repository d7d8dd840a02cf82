benday_station(Patterns USES_MLIR HAS_PASSES SOURCES
  Arithmetic.cpp
  Identities.cpp
  PatternSet.cpp
  Views.cpp)
