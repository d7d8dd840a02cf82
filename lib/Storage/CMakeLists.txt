benday_station(Storage LINKS LLVM ${ZIP_LIBRARY} ${CMAKE_DL_LIBS} SOURCES
  Archive.cpp
  Cache.cpp
  Checkpoint.cpp
  Npz.cpp
  SavedState.cpp
  Snapshot.cpp)
