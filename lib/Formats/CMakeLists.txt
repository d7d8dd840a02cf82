find_library(ZIP_LIBRARY zip REQUIRED)

benday_station(Formats
  SOURCES Builder.cpp GraphDraft.cpp GraphWriter.cpp ModelFile.cpp Npz.cpp Operators.cpp
          PopartNodes.cpp SessionModel.cpp TensorData.cpp
  LINKS LLVM ONNX::onnx ${ZIP_LIBRARY})
add_subdirectory(Ncnn)
