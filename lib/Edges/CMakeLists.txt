benday_station(Edges USES_MLIR HAS_PASSES SOURCES
  Ports.cpp
  Streaming/Attention.cpp
  Streaming/Axes.cpp
  Streaming/CarriedStates.cpp
  Streaming/Chunks.cpp
  Streaming/Histories.cpp
  Streaming/InputAxes.cpp
  Streaming/Positions.cpp
  Streaming/Reuse.cpp
  Streaming/Spans.cpp
  Streaming/StepLoops.cpp
  Streaming/StreamPlan.cpp
  Streaming/TimeAxes.cpp
  Streaming/TimeChoice.cpp)
