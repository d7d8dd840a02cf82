benday_station(Driver USES_MLIR
  SOURCES Compiler.cpp Header.cpp Link.cpp Model.cpp Options.cpp Pipeline.cpp Stream.cpp Variant.cpp
  LINKS lldCommon lldELF ${CMAKE_DL_LIBS})
