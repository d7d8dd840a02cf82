benday_station(Target LINKS LLVM SOURCES Cpuid.cpp Target.cpp)
