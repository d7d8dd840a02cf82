cmake_minimum_required(VERSION 3.20)
project(device LANGUAGES C)

find_package(benday REQUIRED)
benday_add_model(tuner MODEL forecaster.keras SHAPES past=8,16,1
                 OPTIONS --loss mse --optimizer adam --learning-rate 0.01)
add_executable(finetune finetune.c)
target_link_libraries(finetune PRIVATE tuner)
