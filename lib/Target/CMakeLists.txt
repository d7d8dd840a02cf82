benday_station(Target LINKS LLVM SOURCES Cpuid.cpp Machines.cpp Target.cpp)
