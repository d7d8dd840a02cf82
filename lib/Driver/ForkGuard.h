#pragma once

namespace benday {

/// Makes `fork` in other threads wait while it lives. A compile holds locks, LLVM's among them,
/// that a child would find taken for ever. Guards nest; make one before taking such a lock.
class ForkGuard {
public:
  ForkGuard();
  ~ForkGuard();
  ForkGuard(const ForkGuard &) = delete;
  ForkGuard &operator=(const ForkGuard &) = delete;
};

} // namespace benday
