benday_station(Reports USES_MLIR LINKS ONNX::onnx SOURCES
  Drawing.cpp
  Listing.cpp
  Profile.cpp)
