#include "benday/Support/Interruption.h"

#include <atomic>

namespace benday {

static thread_local std::stop_token stopOfThisThread;
static std::atomic<bool> areAllInterrupted = false;

void interruptOn(std::stop_token stop) { stopOfThisThread = std::move(stop); }

void interruptAll() { areAllInterrupted = true; }

bool isInterrupted() {
  return stopOfThisThread.stop_requested() ||
         (areAllInterrupted && stopOfThisThread.stop_possible());
}

void throwIfInterrupted() {
  if (isInterrupted())
    throw Interrupted();
}

} // namespace benday
