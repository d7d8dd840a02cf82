benday_station(Object USES_MLIR LINKS lldCommon lldELF SOURCES
  CpuCheck.cpp
  EntryPoints.cpp
  FloatMode.cpp
  Header.cpp
  Link.cpp
  LinkRoutines.cpp
  MissingInstructions.cpp
  Object.cpp
  SavedLayout.cpp
  StreamInterface.cpp
  TrainingInterface.cpp
  WeightInterface.cpp
  Weights.cpp)

# WebAssembly's front end stands for any target: it adds nothing of its own to the bitcode.
foreach(bits 32 64)
  add_custom_command(
    OUTPUT Routines${bits}.bc.inc
    COMMAND ${CMAKE_C_COMPILER} --target=wasm${bits} -std=c23 -ffreestanding -Os -Wall -Wextra -emit-llvm
            -c -I${PROJECT_SOURCE_DIR}/include ${CMAKE_CURRENT_SOURCE_DIR}/Routines.c -o Routines${bits}.bc
    COMMAND ${CMAKE_COMMAND} -DFILE=Routines${bits}.bc -P ${PROJECT_SOURCE_DIR}/cmake/Embed.cmake
    DEPENDS Routines.c ${PROJECT_SOURCE_DIR}/include/benday/Support/Status.h)
  target_sources(BendayObject PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/Routines${bits}.bc.inc)
endforeach()
target_include_directories(BendayObject SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
