benday_station(Edges USES_MLIR HAS_PASSES SOURCES
  Ports.cpp
  Streaming/Histories.cpp
  Streaming/InputAxes.cpp
  Streaming/StreamPlan.cpp
  Streaming/TimeAxes.cpp
  Streaming/TimeChoice.cpp)
