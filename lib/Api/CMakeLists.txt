benday_station(Api SOURCES InputShapes.cpp Network.cpp Tensor.cpp LINKS LLVM)
