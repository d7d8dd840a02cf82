find_library(ZIP_LIBRARY zip REQUIRED)

benday_station(Formats LINKS LLVM ONNX::onnx ${ZIP_LIBRARY} SOURCES
  Builder.cpp
  ForeignFormats.cpp
  GraphDraft.cpp
  GraphSize.cpp
  GraphWriter.cpp
  InferenceMode.cpp
  LocalFunctions.cpp
  ModelFile.cpp
  NodeOrder.cpp
  Npz.cpp
  Operators.cpp
  Opsets.cpp
  PopartNodes.cpp
  RecurrentScan.cpp
  SavedState.cpp
  SessionModel.cpp
  StandardOnnx.cpp
  StandardRecurrent.cpp
  StoredTensors.cpp
  TensorData.cpp
  TorchExport.cpp
  WeightChoice.cpp
  WeightRoles.cpp)
add_subdirectory(Keras)
add_subdirectory(Ncnn)
