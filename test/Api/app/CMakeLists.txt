cmake_minimum_required(VERSION 3.16)
project(app LANGUAGES CXX)

find_package(benday 0.1 REQUIRED)
find_package(Threads REQUIRED)
add_executable(app Main.cpp)
target_link_libraries(app PRIVATE benday::benday Threads::Threads)

# The header must pass a user's warnings too.
set_target_properties(app PROPERTIES NO_SYSTEM_FROM_IMPORTED ON)
target_compile_options(app PRIVATE -Wall -Wextra -Wpedantic -Werror)
