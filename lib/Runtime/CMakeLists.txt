benday_station(Runtime
  SOURCES Executable.cpp ThreadPool.cpp
  LINKS Threads::Threads ${CMAKE_DL_LIBS})
