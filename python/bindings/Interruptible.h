#pragma once

#include "Bindings.h"
#include "Gil.h"
#include "benday/Support/Interruption.h"
#include "benday/Support/Resources.h"

#include <future>

namespace benday {

/// Runs a compile without the GIL, and ends it if a signal's handler raises, as Ctrl-C's does.
/// It gets a thread of its own, because a fork waits for it while holding the GIL.
template <typename Compile>
decltype(auto) interruptibly(Compile compile) {
  GilRelease release;
  std::packaged_task<decltype(compile())()> task(std::move(compile));
  auto result = task.get_future();
  std::jthread worker = startThread("compiling", [&](std::stop_token stop) {
    ForkGuard guard;
    interruptOn(std::move(stop));
    task();
  });
  while (result.wait_for(std::chrono::milliseconds(50)) != std::future_status::ready)
    release.suspend([] {
      if (PyErr_CheckSignals() != 0)
        throw py::error_already_set();
    });
  return result.get();
}

} // namespace benday
