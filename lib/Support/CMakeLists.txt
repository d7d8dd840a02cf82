benday_station(Support SOURCES Array.cpp)
