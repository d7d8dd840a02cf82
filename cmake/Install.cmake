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

include(cmake/Release.cmake)
install(CODE "
  file(LOCK [[${release}]] DIRECTORY)
  execute_process(COMMAND [[${CMAKE_COMMAND}]] --build [[${PROJECT_BINARY_DIR}]]
                          --target BendayReleaseCommand COMMAND_ERROR_IS_FATAL ANY)")
# Their paths to each other are set already.
set(CMAKE_SKIP_INSTALL_RPATH ON)

if(SKBUILD)
  set_target_properties(benday-opt BendayOptMain PROPERTIES EXCLUDE_FROM_ALL ON)
  install(TARGETS BendayRelease BendayReleasePython BendayReleaseCommand DESTINATION benday)
  install(DIRECTORY ${release}/benday.libs DESTINATION benday USE_SOURCE_PERMISSIONS)
  install(DIRECTORY ${release}/licenses/ DESTINATION ${SKBUILD_METADATA_DIR}/licenses/bundled)
  install(DIRECTORY ${package_files}/ DESTINATION ${SKBUILD_DATA_DIR}/${package_folder})
  return()
endif()

set_target_properties(BendayRelease PROPERTIES EXPORT_NAME benday)
# The loader finds what the library needs through its own path, which not every linker follows.
target_link_options(BendayRelease INTERFACE $<INSTALL_INTERFACE:LINKER:--allow-shlib-undefined>)
target_compile_features(BendayRelease INTERFACE cxx_std_17)

install(TARGETS BendayRelease EXPORT benday INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS BendayReleaseCommand)
install(DIRECTORY ${release}/benday.libs TYPE LIB USE_SOURCE_PERMISSIONS)
install(DIRECTORY ${release}/licenses TYPE DOC)
install(FILES include/benday/Network.h DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/benday)
install(EXPORT benday NAMESPACE benday:: FILE bendayTargets.cmake DESTINATION ${package_folder})
install(DIRECTORY ${package_files}/ DESTINATION ${package_folder})
