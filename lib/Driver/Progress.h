#pragma once

#include <atomic>
#include <string>
#include <thread>

namespace benday::driver {

/// Tells how far a compile is, on one line that it erases at the end. It does so only where
/// standard error is a terminal, and once the compile has taken `$BENDAY_PROGRESS_AFTER` seconds,
/// or 1.
class Progress {
public:
  explicit Progress(const std::string &label);
  ~Progress();

  /// Of this thread's compile. `stage` must outlive it.
  static void reach(const char *stage);

private:
  void startPainter(const std::string &label);

  Progress *outer;
  std::atomic<const char *> stage = "importing";
  std::jthread painter;
};

} // namespace benday::driver
