add_subdirectory(benday)
add_subdirectory(benday-opt)
