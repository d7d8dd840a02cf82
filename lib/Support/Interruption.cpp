#include "benday/Support/Interruption.h"

namespace benday {

static thread_local std::stop_token stopOfThisThread;

void interruptOn(std::stop_token stop) { stopOfThisThread = std::move(stop); }

bool isInterrupted() { return stopOfThisThread.stop_requested(); }

void throwIfInterrupted() {
  if (isInterrupted())
    throw Interrupted();
}

} // namespace benday
