find_library(HDF5_LIBRARY hdf5 REQUIRED)

benday_station(Keras
  SOURCES Activations.cpp ArchivedModel.cpp ArithmeticOperations.cpp Attention.cpp Call.cpp
          Composites.cpp Contrast.cpp ConvolutionalCell.cpp Core.cpp Encoding.cpp Functional.cpp
          Hdf5.cpp Hdf5Model.cpp Images.cpp IndexingOperations.cpp Keras1.cpp Layer.cpp Merging.cpp
          Models.cpp NetworkOperations.cpp Normalization.cpp Operations.cpp Options.cpp
          Precision.cpp ProductOperations.cpp Reader.cpp Rearrange.cpp Recurrent.cpp
          RecurrentCell.cpp ReducingOperations.cpp Shaping.cpp ShapingOperations.cpp
          Spectrograms.cpp TensorFlowOps.cpp Types.cpp Windows.cpp
  LINKS LLVM ONNX::onnx nlohmann_json::nlohmann_json ${HDF5_LIBRARY} ${ZIP_LIBRARY})
