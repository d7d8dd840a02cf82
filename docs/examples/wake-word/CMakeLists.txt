cmake_minimum_required(VERSION 3.21)
project(wake_word LANGUAGES C)

set(MODEL "" CACHE FILEPATH "A streaming .tflite file of microWakeWord")

find_package(benday REQUIRED)
add_executable(firmware main.c board.c)
benday_add_model(firmware MODEL "${MODEL}" NAME wake TARGET ${CMAKE_C_COMPILER_TARGET} CPU ${MCU}
                 OPTIONS --max-ram 49152)
target_link_options(firmware PRIVATE -T${PROJECT_SOURCE_DIR}/board.ld LINKER:--gc-sections)
