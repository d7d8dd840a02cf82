benday_station(Support
  SOURCES Array.cpp Files.cpp ForkGuard.cpp Interruption.cpp Resources.cpp Signature.cpp
  Size.cpp
  LINKS LLVM Threads::Threads)
