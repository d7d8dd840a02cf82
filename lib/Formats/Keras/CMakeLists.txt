find_library(HDF5_LIBRARY hdf5 REQUIRED)

benday_station(Keras
  SOURCES Activations.cpp ArchivedModel.cpp ArithmeticOperations.cpp Attention.cpp Call.cpp Core.cpp
          Functional.cpp Hdf5.cpp Hdf5Model.cpp Keras1.cpp Layer.cpp Merging.cpp Models.cpp
          Normalization.cpp Operations.cpp Options.cpp Reader.cpp Recurrent.cpp RecurrentCell.cpp
          Shaping.cpp ShapingOperations.cpp TensorFlowOps.cpp Types.cpp
          Windows.cpp
  LINKS LLVM ONNX::onnx nlohmann_json::nlohmann_json ${HDF5_LIBRARY} ${ZIP_LIBRARY})
