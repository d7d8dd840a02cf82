benday_tablegen(Planning/PlanOps.td Planning/PlanDialect.h.inc -gen-dialect-decls -dialect=plan)
benday_tablegen(Planning/PlanOps.td Planning/PlanDialect.cpp.inc -gen-dialect-defs -dialect=plan)
benday_tablegen(Planning/PlanOps.td Planning/PlanAttributes.h.inc -gen-attrdef-decls -attrdefs-dialect=plan)
benday_tablegen(Planning/PlanOps.td Planning/PlanAttributes.cpp.inc -gen-attrdef-defs -attrdefs-dialect=plan)
benday_tablegen(Planning/PlanOps.td Planning/PlanOps.h.inc -gen-op-decls)
benday_tablegen(Planning/PlanOps.td Planning/PlanOps.cpp.inc -gen-op-defs)

benday_station(Planning USES_MLIR HAS_PASSES SOURCES
  Arena.cpp
  BandLoops.cpp
  Bands.cpp
  Halos.cpp
  Kernel.cpp
  Loops.cpp
  NestWriter.cpp
  Outline.cpp
  Pack.cpp
  Passes.cpp
  Place.cpp
  Placement.cpp
  Plan.cpp
  PlanMemory.cpp
  PlanOps.cpp
  Program.cpp
  Rings.cpp
  ScanLoops.cpp
  ShareKernels.cpp
  Skew.cpp
  SplitOffPrepare.cpp
  Stages.cpp
  Tile.cpp
  Tiling.cpp
  View.cpp)
