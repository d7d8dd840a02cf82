find_library(ZIP_LIBRARY zip REQUIRED)

benday_station(Formats
  SOURCES ModelFile.cpp Npz.cpp TensorData.cpp
  LINKS LLVM ONNX::onnx ONNX::onnx_proto ${ZIP_LIBRARY})
