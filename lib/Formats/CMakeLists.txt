find_library(ZIP_LIBRARY zip REQUIRED)

benday_station(Formats
  SOURCES Builder.cpp GraphDraft.cpp GraphSize.cpp GraphWriter.cpp ModelFile.cpp NodeOrder.cpp
          Npz.cpp Operators.cpp PopartNodes.cpp RecurrentScan.cpp SessionModel.cpp StandardOnnx.cpp
          StandardRecurrent.cpp SavedState.cpp TensorData.cpp
          InferenceMode.cpp StoredTensors.cpp TorchExport.cpp WeightChoice.cpp WeightRoles.cpp
  LINKS LLVM ONNX::onnx ${ZIP_LIBRARY})
add_subdirectory(Keras)
add_subdirectory(Ncnn)
