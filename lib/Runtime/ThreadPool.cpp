// The pool is a list of teams. A caller borrows a whole team for one dispatch, so it shares no
// queue with other callers, and talks to each worker through one cache line.
#include "benday/Runtime/ThreadPool.h"

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

namespace benday {
namespace {

using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

/// Covers the gap between recurrent steps. Past it, the awaited thread may need this very core.
constexpr auto kYieldAfter = 50us;
/// Some ten times the cost of waking a thread.
constexpr auto kSleepAfter = 500us;
/// Two cache lines, because they are prefetched in pairs.
constexpr std::size_t kSharingBytes = 128;

/// Returns whether `isReady` came true within `patience`.
template <typename Predicate>
bool spinUntil(const Predicate &isReady, Clock::duration patience) {
  for (Clock::time_point start;;) {
    for (int i = 0; i < 128; ++i) {
      if (isReady())
        return true;
#if defined(__x86_64__)
      __builtin_ia32_pause();
#elif defined(__aarch64__)
      asm volatile("yield");
#endif
    }
    Clock::time_point now = Clock::now();
    if (start == Clock::time_point())
      start = now;
    if (now - start > patience)
      return false;
    if (now - start > kYieldAfter)
      std::this_thread::yield();
  }
}

/// The tasks of one dispatch that fall to one thread.
struct Share {
  Task task = nullptr;
  void *data = nullptr;
  std::int64_t first = 0;
  std::int64_t stride = 1;
  std::int64_t count = 0;

  void run() const {
    for (std::int64_t i = first; i < count; i += stride)
      task(data, i);
  }
};

/// A thread that lives as long as the process.
class alignas(kSharingBytes) Worker {
public:
  Worker() {
    std::thread([this] { serve(); }).detach();
  }

  void post(const Share &work) {
    share = work;
    if (state.exchange(State::Posted) == State::Asleep) {
      std::scoped_lock lock(sleepMutex);
      wakeUp.notify_one();
    }
  }

  /// Runs the posted share on the calling thread, unless another has begun it. The poster calls
  /// this too, so it never waits for a worker that is still waking up or has no core.
  void runIfUnclaimed() {
    State expected = State::Posted;
    if (state != expected || !state.compare_exchange_strong(expected, State::Running))
      return;
    share.run();
    state.store(State::Idle, std::memory_order_release);
  }

  void awaitShare() const {
    spinUntil([&] { return state != State::Running; }, Clock::duration::max());
  }

private:
  enum class State : std::uint8_t { Idle, Posted, Running, Asleep };

  [[noreturn]] void serve() {
    for (;;) {
      if (spinUntil([&] { return state == State::Posted; }, kSleepAfter))
        runIfUnclaimed();
      else
        sleep();
    }
  }

  void sleep() {
    std::unique_lock lock(sleepMutex);
    if (State expected = State::Idle; state.compare_exchange_strong(expected, State::Asleep))
      wakeUp.wait(lock, [&] { return state != State::Asleep; });
  }

  std::atomic<State> state = State::Idle;
  Share share;
  std::mutex sleepMutex;
  std::condition_variable wakeUp;
};

class alignas(kSharingBytes) Team {
public:
  bool tryBorrow() { return !borrowed && !borrowed.exchange(true, std::memory_order_acquire); }
  void giveBack() { borrowed.store(false, std::memory_order_release); }

  void dispatch(Share share, std::int64_t threads) {
    hire(threads - 1);
    std::int64_t helpers = std::min(threads - 1, std::ssize(workers));
    share.stride = helpers + 1;
    for (std::int64_t i = 0; i < helpers; ++i) {
      share.first = i + 1;
      workers[i]->post(share);
    }
    share.first = 0;
    share.run();
    for (std::int64_t i = 0; i < helpers; ++i)
      workers[i]->runIfUnclaimed();
    for (std::int64_t i = 0; i < helpers; ++i)
      workers[i]->awaitShare();
  }

private:
  void hire(std::int64_t count) {
    try {
      workers.reserve(count);
      while (canHire && std::ssize(workers) < count)
        workers.push_back(std::make_unique<Worker>());
    } catch (const std::exception &) {
      canHire = false; // The system has no more threads to give; the tasks still get done.
    }
  }

  std::atomic<bool> borrowed = false;
  bool canHire = true;
  std::vector<std::unique_ptr<Worker>> workers;
};

/// Never destroyed, since its threads never end.
struct Pool {
  Pool() noexcept : cores(usableCores()), teams(new (std::nothrow) Team[cores / 2]) {
    if (!teams)
      cores = 1;
  }

  static std::int64_t usableCores() {
    cpu_set_t cpus;
    return sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? CPU_COUNT(&cpus)
                                                         : std::thread::hardware_concurrency();
  }

  static Pool &get() {
    alignas(Pool) static std::byte place[sizeof(Pool)];
    static Pool *pool = [] {
      // A child has none of its parent's workers, so it abandons their pool.
      pthread_atfork(nullptr, nullptr, [] { new (place) Pool; });
      return new (place) Pool;
    }();
    return *pool;
  }

  std::int64_t cores;
  Team *teams;
};

} // namespace

void parallelFor(void * /*pool*/, Task task, void *data, std::int64_t count) noexcept {
  Pool &pool = Pool::get();
  Share everything{.task = task, .data = data, .count = count};
  std::int64_t threads = std::min(count, pool.cores);
  // Once the busy teams fill the cores, a further caller is fastest alone.
  for (std::int64_t i = 0; threads > 1 && (i + 1) * threads <= pool.cores; ++i) {
    if (Team &team = pool.teams[i]; team.tryBorrow()) {
      team.dispatch(everything, threads);
      team.giveBack();
      return;
    }
  }
  everything.run();
}

} // namespace benday
