// Checks that each task runs exactly once, and has finished when the dispatch returns.
#include "benday/Runtime/ThreadPool.h"

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <thread>
#include <vector>

using namespace std::chrono_literals;

static void require(bool holds, const char *claim) {
  if (holds)
    return;
  std::fprintf(stderr, "not so: %s\n", claim);
  _exit(1);
}

static void dispatchRepeatedly(int tasks, int rounds) {
  std::vector<int> runs(tasks);
  for (int round = 1; round <= rounds; ++round) {
    auto count = [](void *data, std::int64_t i) { ++static_cast<int *>(data)[i]; };
    benday::parallelFor(nullptr, count, runs.data(), tasks);
    require(std::ranges::count(runs, round) == tasks, "each task runs once");
    if (round % 5000 == 0) // Lets the workers fall asleep.
      std::this_thread::sleep_for(2ms);
  }
}

/// Two tasks that wait for each other can only end on two threads.
static void meetOnTwoThreads() {
  cpu_set_t cpus;
  if (sched_getaffinity(0, sizeof cpus, &cpus) != 0 || CPU_COUNT(&cpus) < 2)
    return;
  std::atomic<int> arrived = 0;
  auto meet = [](void *data, std::int64_t /*i*/) {
    auto &count = *static_cast<std::atomic<int> *>(data);
    for (++count; count < 2;)
      std::this_thread::yield();
  };
  benday::parallelFor(nullptr, meet, &arrived, 2);
}

int main() {
  alarm(120);
  for (int tasks : {0, 1, 2, 3, 64})
    dispatchRepeatedly(tasks, 50000);
  meetOnTwoThreads();

  {
    std::vector<std::jthread> callers;
    for (int tasks = 2; tasks < 10; ++tasks)
      callers.emplace_back(dispatchRepeatedly, tasks, 50000);
  }

  pid_t child = fork();
  if (child == 0) {
    alarm(120);
    meetOnTwoThreads();
    dispatchRepeatedly(4, 10000);
    _exit(0);
  }
  int status = 0;
  require(waitpid(child, &status, 0) == child && status == 0, "a forked child has a pool");
}
