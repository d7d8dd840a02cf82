#include "Progress.h"

#include "benday/Support/Interruption.h"
#include "benday/Support/Resources.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Process.h"

#include <condition_variable>
#include <cstdio>
#include <utility>

namespace benday::driver {

static thread_local Progress *currentProgress = nullptr;

using llvm::sys::Process;

Progress::Progress(const std::string &label) {
  try {
    if (!currentProgress && Process::StandardErrIsDisplayed() && Process::GetEnv("TERM") != "dumb")
      startPainter(label);
  } catch (const Error &) { // NOLINT(bugprone-empty-catch): the compile can do without.
  }
  outer = std::exchange(currentProgress, this);
}

void Progress::startPainter(const std::string &label) {
  double delay = 1;
  if (std::string given = Process::GetEnv("BENDAY_PROGRESS_AFTER").value_or(""); !given.empty())
    llvm::to_float(given, delay);
  // Cut short, since a line that wraps cannot be erased.
  std::string name = llvm::sys::path::filename(label).take_back(32).str();
  painter = startThread("compiling", [this, delay, name](const std::stop_token &stop) {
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

} // namespace benday::driver
