cmake_minimum_required(VERSION 3.28)
if(SKBUILD AND NOT EXISTS "$ENV{CONDA_PREFIX}/lib/cmake/mlir")
  # The leading space keeps CMake from wrapping the line.
  message(FATAL_ERROR " benday needs its toolchain: clone it, and run pip as `utils/env --no-build pip install .`")
endif()
project(benday VERSION 0.1.0 LANGUAGES C CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_FIND_PACKAGE_TARGETS_GLOBAL ON)
set(CMAKE_LINKER_TYPE LLD)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

# A compile spends its time inside MLIR and LLVM, so more than -O1 here only slows the build.
if(NOT CMAKE_BUILD_TYPE)
  add_compile_options(-O1)
endif()
add_compile_options(-Wall -Wextra -Wno-unused-parameter -Wno-missing-designated-field-initializers)

list(APPEND CMAKE_PREFIX_PATH $ENV{CONDA_PREFIX})
# The compiler's own folder has only a static libstdc++, and a private copy of that crashes in a
# process that loads the shared one too.
add_link_options(-L$ENV{CONDA_PREFIX}/lib)
find_package(MLIR REQUIRED CONFIG)
find_package(LLD REQUIRED CONFIG)
find_package(Protobuf REQUIRED CONFIG) # ONNX's package file expects this to come first.
find_package(ONNX REQUIRED CONFIG)
find_package(Threads REQUIRED)
find_library(ZIP_LIBRARY zip REQUIRED)

include(cmake/Benday.cmake)

option(BENDAY_FUZZ "Build only the fuzzers, as utils/fuzz does" OFF)
if(BENDAY_FUZZ)
  # Large units and no optimisation keep this build to minutes.
  set(CMAKE_UNITY_BUILD ON)
  set(CMAKE_UNITY_BUILD_BATCH_SIZE 14)
  add_compile_options(-O0 -gline-tables-only -fsanitize=fuzzer-no-link,address,undefined
                      -fno-sanitize=vptr,function -fno-sanitize-recover=all)
  add_subdirectory(lib EXCLUDE_FROM_ALL)
  add_subdirectory(test/Fuzz)
  return()
endif()

add_subdirectory(lib)
add_subdirectory(tools)
add_subdirectory(python)

include(cmake/Install.cmake)
