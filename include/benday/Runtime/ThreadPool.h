#pragma once

#include <cstdint>

namespace benday {

using Task = void (*)(void *data, std::int64_t index);

/// Calls `task(data, i)` for each i < `count` on the process's own pool, and returns when all are
/// done. It is the `parallel_for` hook of loaded code, hence the unused `pool`.
///
/// Task i runs on the same thread from one call to the next, which keeps its data in that core's
/// cache, unless that thread is late. Any thread may call this at any time, also after `fork`.
void parallelFor(void *pool, Task task, void *data, std::int64_t count) noexcept;

} // namespace benday
