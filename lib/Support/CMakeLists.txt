benday_station(Support SOURCES Array.cpp Files.cpp Interruption.cpp LINKS LLVM)
