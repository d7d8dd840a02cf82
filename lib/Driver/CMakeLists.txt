benday_station(Driver USES_MLIR SOURCES
  ChosenResults.cpp
  Companion.cpp
  Compiler.cpp
  Graph.cpp
  Options.cpp
  Pipeline.cpp
  Progress.cpp)
