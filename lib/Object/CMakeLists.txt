benday_station(Object USES_MLIR LINKS lldCommon lldELF lldWasm SOURCES
  CpuCheck.cpp
  EntryPoints.cpp
  FloatMode.cpp
  Footprint.cpp
  Header.cpp
  JavaScript.cpp
  Levels.cpp
  Link.cpp
  LinkRoutines.cpp
  MissingInstructions.cpp
  Object.cpp
  SavedLayout.cpp
  ShareAddresses.cpp
  Statuses.cpp
  StreamInterface.cpp
  TrainingInterface.cpp
  WeightInterface.cpp
  Weights.cpp)

# Makes FILE.inc, the bytes of FILE as the elements of an array.
function(benday_embed file)
  add_custom_command(
    OUTPUT ${file}.inc
    COMMAND ${CMAKE_COMMAND} -DFILE=${file} -P ${PROJECT_SOURCE_DIR}/cmake/Embed.cmake
    DEPENDS ${CMAKE_CURRENT_BINARY_DIR}/${file})
  target_sources(BendayObject PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/${file}.inc)
endfunction()

# WebAssembly's front end stands for any target: it adds nothing of its own to the bitcode.
function(benday_embed_bitcode stem bits optimization)
  add_custom_command(
    OUTPUT ${stem}${bits}.bc
    COMMAND ${CMAKE_C_COMPILER} --target=wasm${bits} -std=c23 -ffreestanding -ffp-contract=off
            ${optimization} -Wall -Wextra -emit-llvm -c -I${PROJECT_SOURCE_DIR}/include
            ${CMAKE_CURRENT_SOURCE_DIR}/${stem}.c -o ${stem}${bits}.bc
    DEPENDS ${stem}.c ${PROJECT_SOURCE_DIR}/include/benday/Support/Status.h)
  benday_embed(${stem}${bits}.bc)
endfunction()

benday_embed_bitcode(Routines 32 -Os)
benday_embed_bitcode(Routines 64 -Os)
benday_embed_bitcode(Library 32 -Os)
benday_embed_bitcode(LibraryMath 32 -O2)
configure_file(Loader.mjs Loader.mjs COPYONLY)
benday_embed(Loader.mjs)
target_include_directories(BendayObject SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
