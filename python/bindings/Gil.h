// Giving up the GIL, in a process that may be ending.
//
// Once the interpreter has begun to shut down, it ends a daemon thread that asks for the GIL by
// unwinding its stack. That aborts at the first destructor, or frees objects without the GIL. So
// such a thread is parked instead, as Python itself does from 3.14 on.
#pragma once

#include "benday/Support/ForkGuard.h"

#include "llvm/ADT/ScopeExit.h"

#include <pybind11/pybind11.h>

namespace benday {

/// Calls a function of Python's C interface that may wait for the GIL.
template <typename Function, typename... Arguments>
auto callOrPark(Function function, Arguments... arguments) {
  auto park = llvm::make_scope_exit(parkThread);
  if constexpr (std::is_void_v<decltype(function(arguments...))>) {
    function(arguments...);
    park.release();
  } else {
    auto result = function(arguments...);
    park.release();
    return result;
  }
}

/// Likewise for one that returns a new reference, or null once it has raised.
template <typename Function, typename... Arguments>
pybind11::object objectFrom(Function function, Arguments... arguments) {
  PyObject *result = callOrPark(function, arguments...);
  if (!result)
    throw pybind11::error_already_set();
  return pybind11::reinterpret_steal<pybind11::object>(result);
}

/// Calls what may be written in Python, and so lets other threads have the GIL now and then.
template <typename... Arguments>
pybind11::object callPython(pybind11::handle function, Arguments &&...arguments) {
  pybind11::tuple all = pybind11::make_tuple(std::forward<Arguments>(arguments)...);
  return objectFrom(PyObject_CallObject, function.ptr(), all.ptr());
}

/// The thread is without the GIL while this lives.
class GilRelease {
public:
  GilRelease() : thread(PyEval_SaveThread()) {}
  ~GilRelease() { callOrPark(PyEval_RestoreThread, thread); }
  GilRelease(const GilRelease &) = delete;
  GilRelease &operator=(const GilRelease &) = delete;

  /// Takes the GIL back for as long as `work` runs.
  template <typename Work>
  decltype(auto) suspend(Work work) {
    callOrPark(PyEval_RestoreThread, thread);
    auto releaseAgain = llvm::make_scope_exit([] { PyEval_SaveThread(); });
    return work();
  }

private:
  PyThreadState *thread;
};

/// For a binding that works for a while, and that the process must not end in the middle of.
using WithoutGil = pybind11::call_guard<GilRelease, ForkGuard>;

} // namespace benday
