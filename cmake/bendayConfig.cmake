# What find_package(benday) gives: benday_add_model, and the library benday::benday where that is
# installed. docs/cmake.md describes the function.

if(CMAKE_VERSION VERSION_GREATER_EQUAL 3.20)
  cmake_policy(VERSION 3.20)
endif()

include("${CMAKE_CURRENT_LIST_DIR}/bendayTargets.cmake" OPTIONAL)
# It runs on the machine that builds, so it is never looked for in a sysroot.
find_program(BENDAY_COMMAND benday HINTS "${CMAKE_CURRENT_LIST_DIR}/../../../bin" NO_CMAKE_FIND_ROOT_PATH)

# The triple of what the project builds for, or nothing for this very machine.
function(_benday_project_triple result)
  set(processor "${CMAKE_SYSTEM_PROCESSOR}")
  string(TOLOWER "${processor}" processor)
  string(REPLACE "amd64" "x86_64" processor "${processor}")
  if(NOT CMAKE_CROSSCOMPILING)
    set(${result} "" PARENT_SCOPE)
  elseif(CMAKE_SYSTEM_NAME STREQUAL "Darwin")
    set(${result} "${processor}-apple-macos" PARENT_SCOPE)
  elseif(CMAKE_SYSTEM_NAME STREQUAL "iOS" AND NOT CMAKE_OSX_SYSROOT MATCHES "[Ss]imulator")
    set(${result} "aarch64-apple-ios" PARENT_SCOPE)
  elseif(CMAKE_SYSTEM_NAME MATCHES "^Generic" AND processor MATCHES "^(aarch64|arm64)$")
    set(${result} "aarch64-none-elf" PARENT_SCOPE)
  elseif(CMAKE_SYSTEM_NAME STREQUAL "Linux" AND processor MATCHES "^arm(hf|v7.*|v8l)?$")
    set(${result} "armv7-linux-gnueabihf" PARENT_SCOPE)
  elseif(CMAKE_SYSTEM_NAME STREQUAL "Android")
    set(${result} "${processor}-linux-android" PARENT_SCOPE)
  elseif(CMAKE_SYSTEM_NAME STREQUAL "Windows" AND NOT MINGW)
    set(${result} "${processor}-windows-msvc" PARENT_SCOPE)
  else()
    string(TOLOWER "${processor}-${CMAKE_SYSTEM_NAME}-gnu" triple)
    set(${result} "${triple}" PARENT_SCOPE)
  endif()
endfunction()

# benday_add_model(target MODEL file [NAME name] [TARGET triple] [CPU cpu] [THREADS n]
#                  [SHAPES input=1,2,3...] [OPTIONS flag...])
function(benday_add_model target)
  cmake_parse_arguments(PARSE_ARGV 1 ARG "" "MODEL;NAME;TARGET;CPU;THREADS" "SHAPES;OPTIONS")
  if(CMAKE_VERSION VERSION_LESS 3.20)
    message(FATAL_ERROR "benday_add_model needs CMake 3.20 or later")
  endif()
  if(NOT ARG_MODEL OR ARG_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "benday_add_model(${target}) takes MODEL and its file, and then any of "
                        "NAME, TARGET, CPU, THREADS, SHAPES and OPTIONS")
  endif()
  if(NOT BENDAY_COMMAND)
    message(FATAL_ERROR "benday_add_model cannot find the command benday; put it on the PATH, or "
                        "set BENDAY_COMMAND")
  endif()
  get_filename_component(model "${ARG_MODEL}" ABSOLUTE)
  if(NOT ARG_NAME AND TARGET ${target})
    get_filename_component(ARG_NAME "${model}" NAME_WLE)
  elseif(NOT ARG_NAME)
    set(ARG_NAME ${target})
  endif()
  if(NOT ARG_TARGET)
    _benday_project_triple(ARG_TARGET)
  endif()

  list(TRANSFORM ARG_SHAPES PREPEND "--shape=" OUTPUT_VARIABLE flags)
  foreach(key IN ITEMS TARGET CPU THREADS)
    if(NOT "${ARG_${key}}" STREQUAL "")
      string(TOLOWER "--${key}" flag)
      list(APPEND flags "${flag}=${ARG_${key}}")
    endif()
  endforeach()

  set(folder "${CMAKE_CURRENT_BINARY_DIR}/${target}.benday")
  set(stem "${folder}/${ARG_NAME}")
  file(MAKE_DIRECTORY "${folder}")
  add_custom_command(
    OUTPUT "${stem}.o" "${stem}.h"
    COMMAND "${BENDAY_COMMAND}" compile "${model}" -o "${stem}.o" --depfile "${stem}.d" ${flags}
            ${ARG_OPTIONS}
    DEPENDS "${model}" "${BENDAY_COMMAND}"
    DEPFILE "${stem}.d"
    COMMENT "Compiling the model ${ARG_MODEL}"
    VERBATIM)

  if(TARGET ${target})
    get_target_property(home ${target} SOURCE_DIR)
    if(NOT home STREQUAL CMAKE_CURRENT_SOURCE_DIR)
      # A rule serves only the targets of its own directory, so one of those has to ask for it.
      string(MAKE_C_IDENTIFIER "benday_${target}_${ARG_NAME}" asker)
      add_custom_target(${asker} DEPENDS "${stem}.o" "${stem}.h")
      add_dependencies(${target} ${asker})
      set_source_files_properties("${stem}.o" "${stem}.h" TARGET_DIRECTORY ${target}
                                  PROPERTIES GENERATED TRUE)
    endif()
  else()
    add_library(${target} STATIC)
    get_property(languages GLOBAL PROPERTY ENABLED_LANGUAGES)
    if("C" IN_LIST languages)
      set_target_properties(${target} PROPERTIES LINKER_LANGUAGE C)
    else()
      set_target_properties(${target} PROPERTIES LINKER_LANGUAGE CXX)
    endif()
  endif()
  target_sources(${target} PRIVATE "${stem}.o" "${stem}.h")
  target_include_directories(${target} PUBLIC "$<BUILD_INTERFACE:${folder}>")
  if(UNIX)
    # As properties, since a target may not mix the two forms of target_link_libraries.
    set_property(TARGET ${target} APPEND PROPERTY LINK_LIBRARIES m)
    set_property(TARGET ${target} APPEND PROPERTY INTERFACE_LINK_LIBRARIES m)
  endif()
endfunction()
