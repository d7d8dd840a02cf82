add_subdirectory(benday-opt)
