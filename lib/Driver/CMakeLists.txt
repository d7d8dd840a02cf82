benday_station(Driver USES_MLIR
  SOURCES Anchors.cpp Compiler.cpp Header.cpp Link.cpp Listing.cpp Model.cpp Options.cpp Pipeline.cpp Profile.cpp
          Stream.cpp Trainer.cpp Variant.cpp
  LINKS ONNX::onnx lldCommon lldELF ${CMAKE_DL_LIBS})
