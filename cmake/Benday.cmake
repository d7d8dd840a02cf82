# How the stations of lib/ are built: TableGen, one shared precompiled header, and ccache.

find_program(CCACHE ccache)
if(CCACHE)
  # These settings let ccache serve files that use a precompiled header.
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE} sloppiness=pch_defines,time_macros)
  add_compile_options("SHELL:-Xclang -fno-pch-timestamp")
endif()

include_directories(${PROJECT_SOURCE_DIR}/include)
include_directories(SYSTEM ${PROJECT_BINARY_DIR}/include ${MLIR_INCLUDE_DIRS})

# Generates include/benday/OUTPUT from include/benday/INPUT with the given mlir-tblgen flags.
function(benday_tablegen input output)
  set(source ${PROJECT_SOURCE_DIR}/include/benday/${input})
  set(result ${PROJECT_BINARY_DIR}/include/benday/${output})
  cmake_path(GET result PARENT_PATH folder)
  file(MAKE_DIRECTORY ${folder})
  add_custom_command(
    OUTPUT ${result}
    COMMAND mlir-tblgen ${ARGN} ${source} -I${PROJECT_SOURCE_DIR}/include -I${MLIR_INCLUDE_DIRS}
            -o ${result} -d ${result}.d --write-if-changed
    DEPENDS ${source}
    DEPFILE ${result}.d)
  string(MAKE_C_IDENTIFIER "generate_${output}" target)
  add_custom_target(${target} DEPENDS ${result})
  add_dependencies(BendayGenerated ${target})
endfunction()
add_custom_target(BendayGenerated)

# Declares one folder of lib/. USES_MLIR gives it the precompiled MLIR headers, and HAS_PASSES
# generates the declarations of its Passes.td.
function(benday_station name)
  cmake_parse_arguments(PARSE_ARGV 1 ARG "USES_MLIR;HAS_PASSES" "" "SOURCES;LINKS")
  add_library(Benday${name} OBJECT ${ARG_SOURCES})
  target_link_libraries(Benday${name} PRIVATE ${ARG_LINKS})
  if(ARG_HAS_PASSES)
    benday_tablegen(${name}/Passes.td ${name}/Passes.h.inc -gen-pass-decls -name ${name})
  endif()
  if(ARG_USES_MLIR)
    benday_use_mlir(Benday${name})
  endif()
  target_link_libraries(Benday PRIVATE Benday${name})
  # For Release.cmake.
  set_property(GLOBAL APPEND PROPERTY BENDAY_OBJECTS $<TARGET_OBJECTS:Benday${name}>)
  set_property(GLOBAL APPEND PROPERTY BENDAY_LINKS ${ARG_LINKS})
endfunction()

function(benday_use_mlir target)
  add_dependencies(${target} BendayGenerated)
  target_link_libraries(${target} PRIVATE MLIR LLVM)
  target_precompile_headers(${target} REUSE_FROM BendayPrecompiled)
endfunction()
