# The library, the command and the Python module as they are shipped. They are linked again from the
# same objects, but only for an install, so that a developer's build does not wait for them.

set(release ${PROJECT_BINARY_DIR}/release)
set(toolchain $ENV{CONDA_PREFIX})
find_program(PATCHELF patchelf REQUIRED)
find_package(Python REQUIRED COMPONENTS Interpreter)

# The toolchain's targets for these archives would link the shared LLVM. lld needs no order.
file(GLOB archives ${toolchain}/lib/libLLVM*.a ${toolchain}/lib/libMLIR*.a ${toolchain}/lib/liblld*.a)

# Gives TARGET the file NAME, and puts what it uses of LLVM inside, where nothing else can see it.
function(benday_release_copy target name)
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME ${name} EXCLUDE_FROM_ALL ON LINKER_LANGUAGE CXX SKIP_BUILD_RPATH ON
    LIBRARY_OUTPUT_DIRECTORY ${release} RUNTIME_OUTPUT_DIRECTORY ${release})
  target_link_libraries(${target} PRIVATE ${archives} z zstd Threads::Threads ${CMAKE_DL_LIBS})
  target_link_options(${target} PRIVATE
    LINKER:--gc-sections,--strip-all,--as-needed,--exclude-libs=ALL,--build-id=sha1)
endfunction()

get_property(objects GLOBAL PROPERTY BENDAY_OBJECTS)
get_property(links GLOBAL PROPERTY BENDAY_LINKS)
list(FILTER links EXCLUDE REGEX "^(LLVM|lld)")
add_library(BendayRelease SHARED ${objects})
benday_release_copy(BendayRelease benday)
# A user's project may have other targets of these names.
target_link_libraries(BendayRelease PRIVATE "$<BUILD_LOCAL_INTERFACE:${links};protobuf::libprotobuf>")

file(CONFIGURE OUTPUT ${release}/exports CONTENT "{ global: *6benday*; local: *; };")
target_link_options(BendayRelease PRIVATE LINKER:--version-script=${release}/exports,--no-undefined)

# lld starts every back end, which would link them all. Starting one of ours again does no harm.
set(unused_back_ends ${LLVM_TARGETS_TO_BUILD})
list(REMOVE_ITEM unused_back_ends AArch64 ARM RISCV WebAssembly X86)
foreach(back_end ${unused_back_ends})
  foreach(part TargetInfo Target TargetMC AsmPrinter AsmParser)
    target_link_options(BendayRelease PRIVATE
      LINKER:--wrap=LLVMInitialize${back_end}${part}
      LINKER:--defsym=__wrap_LLVMInitialize${back_end}${part}=LLVMInitializeX86${part})
  endforeach()
endforeach()

add_custom_command(TARGET BendayRelease POST_BUILD
  COMMAND ${Python_EXECUTABLE} ${PROJECT_SOURCE_DIR}/utils/bundle.py $<TARGET_FILE:BendayRelease>
          ${toolchain}
  VERBATIM)
set_property(TARGET BendayRelease PROPERTY LINK_DEPENDS
  ${PROJECT_SOURCE_DIR}/utils/bundle.py ${PROJECT_SOURCE_DIR}/utils/licences.py)

# The same for one that loads the library from FOLDER, which is relative to its own.
function(benday_release_client target name folder)
  benday_release_copy(${target} ${name})
  target_link_libraries(${target} PRIVATE BendayRelease)
  target_link_options(${target} PRIVATE LINKER:--allow-shlib-undefined)
  # The compiler adds the toolchain's folder to every link.
  add_custom_command(TARGET ${target} POST_BUILD
    COMMAND ${PATCHELF} --set-rpath "$ORIGIN/${folder}" $<TARGET_FILE:${target}>
    VERBATIM)
endfunction()

add_executable(BendayReleaseCommand $<TARGET_OBJECTS:benday>)
if(SKBUILD)
  benday_release_client(BendayReleaseCommand benday .)
  add_library(BendayReleasePython MODULE $<TARGET_OBJECTS:BendayPython>)
  benday_release_client(BendayReleasePython _native .)
  pybind11_extension(BendayReleasePython)
  add_dependencies(BendayReleaseCommand BendayReleasePython)
else()
  benday_release_client(BendayReleaseCommand benday ../${CMAKE_INSTALL_LIBDIR})
endif()
