benday_station(Planning USES_MLIR HAS_PASSES SOURCES
  Constness.cpp
  Decompose.cpp
  Fuse.cpp
  Kernel.cpp
  KernelPlanner.cpp
  LowerToLinalg.cpp
  Outline.cpp
  Placement.cpp
  Plan.cpp
  PlanMemory.cpp
  Program.cpp
  Prune.cpp
  ScanLoops.cpp
  SinkViews.cpp
  Tiling.cpp
  View.cpp)
