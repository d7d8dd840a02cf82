// Memory and threads, of which the process may be short.
#pragma once

#include "benday/Support/Error.h"

#include <cstdint>
#include <new>
#include <system_error>
#include <thread>

namespace benday {

/// Not an `Error`, so that nothing takes it for a refusal of the model and tries another way.
class OutOfMemory : public std::bad_alloc {
public:
  explicit OutOfMemory(const std::string &message) : message(message) {}

  const char *what() const noexcept override { return message.what(); }
  void prepend(const std::string &place) { message.prepend(place); }

private:
  Error message;
};

/// Throws `OutOfMemory` unless the process could still allocate `bytes`, and a margin that covers
/// all small needs until the next check. `task` is as in "`task` needs more memory".
///
/// MLIR, LLVM and lld abort when an allocation fails, so this comes before each use of them.
void requireRoom(std::string_view task, std::int64_t bytes = 0);

/// Likewise for a model's file, what is parsed from it and what that is translated to. The
/// libraries that read it would call it damaged.
void requireRoomToRead(const std::string &path);

/// A thread that runs `work`, or a refusal if the system has none to give.
template <typename Work>
std::jthread startThread(std::string_view task, Work work) {
  requireRoom(task);
  try {
    return std::jthread(std::move(work));
  } catch (const std::system_error &error) {
    refuse(task, " needs a thread, and the system gives none: ", error.code().message(),
           "; raise the limit on processes, or lower that on the stack's size");
  }
}

} // namespace benday
