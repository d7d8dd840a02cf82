benday_station(Runtime
  SOURCES Executable.cpp MemoryFile.cpp ThreadPool.cpp
  LINKS Threads::Threads ${CMAKE_DL_LIBS})
