// The subcommands of `benday`, which the flags of several files name.
#pragma once

#include "llvm/Support/CommandLine.h"

namespace benday {

inline llvm::cl::SubCommand compileCommand("compile",
                                           "Write an object or shared library, and its header");
inline llvm::cl::SubCommand profileCommand("profile", "Time each kernel of a model");
inline llvm::cl::SubCommand runCommand("run", "Run a model on the arrays of an .npz file");
inline llvm::cl::SubCommand inspectCommand("inspect",
                                           "Describe a model, and list what is unsupported");
inline llvm::cl::SubCommand convertCommand("convert",
                                           "Write a model as ONNX, in standard operators");

} // namespace benday
