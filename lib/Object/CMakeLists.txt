benday_station(Object USES_MLIR LINKS lldCommon lldELF SOURCES
  CpuCheck.cpp
  EntryPoints.cpp
  FloatMode.cpp
  Header.cpp
  Link.cpp
  MissingInstructions.cpp
  Object.cpp
  SavedLayout.cpp
  TrainingInterface.cpp
  Weights.cpp)
