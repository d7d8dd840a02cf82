benday_station(Patterns USES_MLIR HAS_PASSES SOURCES
  PatternSet.cpp
  PreUniRepl.cpp
  Slice2SliceSubsample.cpp)
