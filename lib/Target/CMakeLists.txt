benday_station(Target LINKS LLVM SOURCES Target.cpp)
