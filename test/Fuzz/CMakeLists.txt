# Builds fuzz-NAME from SOURCE, the readers of files, and the further libraries that are listed.
function(benday_fuzzer name source)
  add_executable(fuzz-${name} ${source})
  target_link_libraries(fuzz-${name} PRIVATE BendaySupport BendayFormats BendayKeras BendayTflite
                                            LLVM protobuf::libprotobuf ${ARGN})
  target_link_options(fuzz-${name} PRIVATE -fsanitize=fuzzer,address,undefined)
endfunction()

benday_fuzzer(npz Npz.cpp)
# The rest of its station needs the whole compiler.
target_sources(fuzz-npz PRIVATE ${PROJECT_SOURCE_DIR}/lib/Storage/Npz.cpp)
benday_fuzzer(ncnn Ncnn.cpp)
benday_fuzzer(nam Nam.cpp ONNX::onnx)
benday_fuzzer(tflite Tflite.cpp ONNX::onnx)
find_package(nlohmann_json REQUIRED CONFIG)
benday_fuzzer(keras Keras.cpp nlohmann_json::nlohmann_json)
benday_fuzzer(onnx Onnx.cpp BendayDialect BendayImport)
target_link_libraries(fuzz-onnx PRIVATE MLIR)
add_dependencies(fuzz-onnx BendayGenerated)
