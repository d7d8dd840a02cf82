benday_station(Driver USES_MLIR
  SOURCES Anchors.cpp Archive.cpp Cache.cpp Companion.cpp Compiler.cpp Drawing.cpp
          Header.cpp Link.cpp Listing.cpp Model.cpp Options.cpp Parts.cpp Pipeline.cpp
          Profile.cpp Progress.cpp Snapshot.cpp Stream.cpp Trainer.cpp Variant.cpp
  LINKS ONNX::onnx lldCommon lldELF ${CMAKE_DL_LIBS})
