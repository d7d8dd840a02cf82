find_package(nlohmann_json REQUIRED CONFIG)

benday_station(Formats LINKS LLVM ONNX::onnx nlohmann_json::nlohmann_json SOURCES
  Declarations.cpp
  Fingerprint.cpp
  ForeignFormats.cpp
  GraphSize.cpp
  GraphWriter.cpp
  LocalFunctions.cpp
  Messages.cpp
  ModelFile.cpp
  NodeOrder.cpp
  Operators.cpp
  Opsets.cpp
  PortQuantization.cpp
  Readers.cpp
  StoredTensors.cpp
  TensorData.cpp
  UnreadLayers.cpp
  Builder/Builder.cpp
  Builder/GraphDraft.cpp
  Builder/PopartNodes.cpp
  Builder/SessionModel.cpp
  Export/InferenceMode.cpp
  Export/RecurrentScan.cpp
  Export/StandardOnnx.cpp
  Export/StandardRecurrent.cpp
  Export/StandardStates.cpp
  Translation/JsonOptions.cpp
  Translation/Tensor.cpp
  Translation/TensorViews.cpp
  Weights/LoadableWeights.cpp
  Weights/TorchExport.cpp
  Weights/WeightChoice.cpp
  Weights/WeightRoles.cpp)
add_subdirectory(Keras)
add_subdirectory(Nam)
add_subdirectory(Ncnn)
add_subdirectory(Tflite)

# Tensors and weights are built from their leading fields.
foreach(station Formats Keras Tflite)
  target_compile_options(Benday${station} PRIVATE -Wno-missing-field-initializers)
endforeach()
