benday_station(Import USES_MLIR LINKS ONNX::onnx ONNX::onnx_proto SOURCES
  Evaluation.cpp
  GraphAnalysis.cpp
  GraphImporter.cpp
  Node.cpp
  OperatorTable.cpp)
