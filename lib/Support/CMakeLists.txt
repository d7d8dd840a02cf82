benday_station(Support SOURCES Array.cpp Files.cpp LINKS LLVM)
