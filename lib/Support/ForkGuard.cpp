#include "benday/Support/ForkGuard.h"

#include "benday/Support/Interruption.h"

#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <mutex>
#include <thread>

namespace benday {

/// Held from before a fork until after it, so that no thread starts a guard meanwhile.
static std::mutex gate;
static std::atomic<int> guardedThreads = 0;
static thread_local int guardDepth = 0;
/// Under the gate. No thread's, until one exits.
static std::thread::id exitingThread;

static void awaitOtherThreads() {
  while (guardedThreads > (guardDepth > 0 ? 1 : 0))
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

static void closeGate() {
  gate.lock();
  awaitOtherThreads();
}

static void openGate() { gate.unlock(); }

namespace {

struct PreparesExit {
  ~PreparesExit() { ForkGuard::prepareExit(); }
};

} // namespace

[[maybe_unused]] static const bool kHasHandlers = [] {
  pthread_atfork(closeGate, openGate, openGate);
  // LLVM makes statics as it goes, and `exit` destroys those before it gets to a handler from now.
  // But it starts with its own thread's variables, which the main thread keeps until then.
  if (syscall(SYS_gettid) == getpid())
    thread_local PreparesExit first;
  std::atexit(ForkGuard::prepareExit);
  return true;
}();

ForkGuard::ForkGuard() {
  if (guardDepth++ > 0)
    return;
  std::unique_lock lock(gate);
  if (exitingThread != std::thread::id() && exitingThread != std::this_thread::get_id()) {
    lock.unlock();
    parkThread();
  }
  ++guardedThreads;
}

ForkGuard::~ForkGuard() {
  if (--guardDepth == 0)
    --guardedThreads;
}

void ForkGuard::prepareExit() {
  interruptAll();
  std::scoped_lock lock(gate);
  exitingThread = std::this_thread::get_id();
  awaitOtherThreads();
}

void parkThread() {
  for (;;)
    pause();
}

} // namespace benday
