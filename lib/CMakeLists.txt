file(CONFIGURE OUTPUT Precompiled.cpp CONTENT "")
add_library(BendayPrecompiled OBJECT ${CMAKE_CURRENT_BINARY_DIR}/Precompiled.cpp)
target_precompile_headers(BendayPrecompiled PRIVATE Precompiled.h)

# Every station goes into one library, which the tools and the Python module share.
add_library(Benday SHARED)
set_target_properties(Benday PROPERTIES OUTPUT_NAME benday)
# The compile cache tells builds apart by this hash.
target_link_options(Benday PRIVATE LINKER:--build-id=sha1)

# In the order of the pipeline: a station includes only those above it.
add_subdirectory(Support)
add_subdirectory(Target)
add_subdirectory(Formats)
add_subdirectory(Dialect)
add_subdirectory(Import)
add_subdirectory(Edges)
add_subdirectory(Patterns)
add_subdirectory(Autodiff)
add_subdirectory(Fusion)
add_subdirectory(Planning)
add_subdirectory(Codegen)
add_subdirectory(Runtime)
add_subdirectory(Object)
add_subdirectory(Driver)
add_subdirectory(Storage)
add_subdirectory(Session)
add_subdirectory(Reports)
add_subdirectory(Api)
