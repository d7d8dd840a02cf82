benday_station(Planning USES_MLIR HAS_PASSES SOURCES
  Arena.cpp
  Bands.cpp
  Kernel.cpp
  KernelPlanner.cpp
  KernelQueue.cpp
  Loops.cpp
  LowerToLinalg.cpp
  Outline.cpp
  Placement.cpp
  Plan.cpp
  PlanMemory.cpp
  Program.cpp
  ScanLoops.cpp
  Scheduler.cpp
  Tiling.cpp
  View.cpp)
