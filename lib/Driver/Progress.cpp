#include "Progress.h"

#include "benday/Support/Interruption.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Process.h"

#include <condition_variable>
#include <cstdio>
#include <utility>

namespace benday {

static thread_local Progress *currentProgress = nullptr;

Progress::Progress(const std::string &label) : outer(std::exchange(currentProgress, this)) {
  using llvm::sys::Process;
  if (outer || !Process::StandardErrIsDisplayed() || Process::GetEnv("TERM") == "dumb")
    return;
  double delay = 1;
  llvm::to_float(Process::GetEnv("BENDAY_PROGRESS_AFTER").value_or("1"), delay);
  // Cut short, since a line that wraps cannot be erased.
  std::string name = llvm::sys::path::filename(label).take_back(32).str();
  painter = std::jthread([this, delay, name](const std::stop_token &stop) {
    using Clock = std::chrono::steady_clock;
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any alarm;
    bool isShown = false;
    Clock::time_point start = Clock::now();
    do {
      double seconds = std::chrono::duration<double>(Clock::now() - start).count();
      if (seconds >= delay) {
        std::fprintf(stderr, "\rcompiling %s: %s, %.0f s\033[K", name.c_str(), stage.load(),
                     seconds);
        isShown = true;
      }
    } while (!alarm.wait_for(lock, stop, std::chrono::milliseconds(100),
                             [&] { return stop.stop_requested(); }));
    if (isShown)
      std::fputs("\r\033[K", stderr);
  });
}

Progress::~Progress() { currentProgress = outer; }

void Progress::reach(const char *stage) {
  throwIfInterrupted();
  if (currentProgress)
    currentProgress->stage = stage;
}

} // namespace benday
