# What `cmake --install` writes: the command, the library, its one header, and the CMake package.

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

# LLVM and the other dependencies stay in the toolchain, where the installed files look for them.
set(toolchain_libraries $ENV{CONDA_PREFIX}/lib)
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

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/benday)
install(EXPORT benday NAMESPACE benday:: FILE bendayConfig.cmake DESTINATION ${package_folder})
write_basic_package_version_file(bendayConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/bendayConfigVersion.cmake DESTINATION ${package_folder})
