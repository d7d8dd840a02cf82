// How one thread ends another's compile.
#pragma once

#include <exception>
#include <stop_token>

namespace benday {

/// Not an `Error`, so that nothing takes it for a refusal and tries another way.
class Interrupted : public std::exception {};

/// From now on, a request to `stop` interrupts the compiles of this thread.
void interruptOn(std::stop_token stop);

/// Interrupts the compiles of every thread that has called `interruptOn`, for good.
void interruptAll();

/// For code that is called from MLIR or LLVM, through which nothing may be thrown.
bool isInterrupted();
void throwIfInterrupted();

} // namespace benday
