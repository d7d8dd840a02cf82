# An object library, because an executable's own flags do not match the precompiled header's.
add_library(BendayOptMain OBJECT Main.cpp)
benday_use_mlir(BendayOptMain)

add_executable(benday-opt)
target_link_libraries(benday-opt PRIVATE BendayOptMain Benday MLIR LLVM)
