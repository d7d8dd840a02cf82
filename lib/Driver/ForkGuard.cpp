#include "ForkGuard.h"

#include <pthread.h>

#include <atomic>
#include <mutex>
#include <thread>

namespace benday {

/// Held from before a fork until after it, so that no thread starts a guard meanwhile.
static std::mutex forkGate;
static std::atomic<int> guardedThreads = 0;
static thread_local int guardDepth = 0;

static void closeGate() {
  forkGate.lock();
  while (guardedThreads > 0)
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

static void openGate() { forkGate.unlock(); }

[[maybe_unused]] static const int kForkHandlers = pthread_atfork(closeGate, openGate, openGate);

ForkGuard::ForkGuard() {
  if (guardDepth++ == 0) {
    std::scoped_lock lock(forkGate);
    ++guardedThreads;
  }
}

ForkGuard::~ForkGuard() {
  if (--guardDepth == 0)
    --guardedThreads;
}

} // namespace benday
