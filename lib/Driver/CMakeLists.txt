benday_station(Driver USES_MLIR SOURCES
  ChosenResults.cpp
  Compiler.cpp
  Graph.cpp
  Levels.cpp
  OpenOutline.cpp
  Options.cpp
  Pipeline.cpp
  Programs.cpp
  Progress.cpp
  StreamTrials.cpp)
