find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 3 REQUIRED CONFIG)

set(package ${PROJECT_BINARY_DIR}/python/benday)

pybind11_add_module(BendayPython NO_EXTRAS
  bindings/Builder.cpp bindings/Call.cpp bindings/Destinations.cpp bindings/Model.cpp
  bindings/Module.cpp bindings/OnnxRuntime.cpp bindings/Options.cpp bindings/Session.cpp)
# That check of pybind11's would take 2% of the shortest calls.
target_compile_definitions(BendayPython PRIVATE BENDAY_VERSION="${PROJECT_VERSION}"
  PYBIND11_NO_ASSERT_GIL_HELD_INCREF_DECREF)
target_link_libraries(BendayPython PRIVATE Benday LLVM)
set_target_properties(BendayPython PROPERTIES
  OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY ${package})

# Links, so that an edit shows without a build. A new file changes the folder's time, which runs
# this again; CONFIGURE_DEPENDS would make every build look out of date.
file(MAKE_DIRECTORY ${package})
file(GLOB files RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/benday
  benday/*.* benday/_torch benday/onnxruntime benday/popart)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS benday)
foreach(file ${files})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/benday/${file} ${package}/${file} SYMBOLIC)
endforeach()
# `python -m benday` finds the command in the package, where a wheel has it.
file(CREATE_LINK ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/benday ${package}/benday SYMBOLIC)
