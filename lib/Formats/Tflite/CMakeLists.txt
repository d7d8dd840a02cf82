find_package(flatbuffers REQUIRED CONFIG)

benday_station(Tflite
  SOURCES Activations.cpp Arithmetic.cpp Axes.cpp Builtins.cpp Call.cpp ControlFlow.cpp
          Detection.cpp File.cpp Indexing.cpp Matrices.cpp Quantization.cpp Reader.cpp
          Recurrent.cpp Reductions.cpp Resizing.cpp Shaping.cpp Signals.cpp Slicing.cpp
          Sparsity.cpp Survey.cpp Table.cpp Translation.cpp Variables.cpp Windows.cpp
  LINKS LLVM ONNX::onnx flatbuffers::flatbuffers)
