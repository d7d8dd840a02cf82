# What is installed: a wheel's files, or else the command, the library and its one header. The CMake
# package comes with both, and lies in the build folder too.

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

# CMake looks here beside each bin/ on the PATH.
set(package_folder share/cmake/benday)
set(package_files ${PROJECT_BINARY_DIR}/${package_folder})
configure_file(cmake/bendayConfig.cmake ${package_files}/bendayConfig.cmake COPYONLY)
write_basic_package_version_file(${package_files}/bendayConfigVersion.cmake
  COMPATIBILITY SameMajorVersion ARCH_INDEPENDENT)

# LLVM and the other dependencies stay in the toolchain, where the installed files look for them.
# utils/wheel then copies them into the wheel.
set(toolchain_libraries $ENV{CONDA_PREFIX}/lib)

if(SKBUILD)
  set_target_properties(Benday BendayPython benday PROPERTIES
    INSTALL_RPATH "$ORIGIN;${toolchain_libraries}")
  set_target_properties(benday-opt PROPERTIES EXCLUDE_FROM_ALL ON)
  set_target_properties(BendayOptMain PROPERTIES EXCLUDE_FROM_ALL ON)
  install(TARGETS Benday BendayPython benday DESTINATION benday)
  install(DIRECTORY ${package_files}/ DESTINATION ${SKBUILD_DATA_DIR}/${package_folder})
  return()
endif()

set_target_properties(Benday PROPERTIES EXPORT_NAME benday INSTALL_RPATH ${toolchain_libraries})
set_target_properties(benday PROPERTIES
  INSTALL_RPATH "$ORIGIN/../${CMAKE_INSTALL_LIBDIR};${toolchain_libraries}")

# They need the toolchain's libstdc++, so a program built with an older compiler must load that one.
target_link_libraries(Benday INTERFACE $<INSTALL_INTERFACE:${toolchain_libraries}/libstdc++.so>)
# The loader finds the others through the library's own path, which not every linker follows.
target_link_options(Benday INTERFACE $<INSTALL_INTERFACE:LINKER:--allow-shlib-undefined>)
target_compile_features(Benday INTERFACE cxx_std_17)

install(TARGETS Benday EXPORT benday INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS benday)
install(FILES include/benday/Network.h DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/benday)
install(EXPORT benday NAMESPACE benday:: FILE bendayTargets.cmake DESTINATION ${package_folder})
install(DIRECTORY ${package_files}/ DESTINATION ${package_folder})
