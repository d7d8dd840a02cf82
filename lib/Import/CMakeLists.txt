benday_station(Import USES_MLIR LINKS ONNX::onnx SOURCES
  Evaluation.cpp
  GraphAnalysis.cpp
  GraphImporter.cpp
  Node.cpp
  OperatorTable.cpp)
