add_executable(benday Inspect.cpp Main.cpp ProfileReport.cpp TrainingFlags.cpp Values.cpp)
target_compile_definitions(benday PRIVATE BENDAY_VERSION="${PROJECT_VERSION}")
target_link_libraries(benday PRIVATE Benday LLVM)
