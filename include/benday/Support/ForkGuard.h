#pragma once

namespace benday {

/// Makes `fork` and `exit` in other threads wait while it lives. A compile holds locks, LLVM's
/// among them, that a child would find taken for ever, and it reads statics that `exit` destroys.
/// Guards nest; make one before taking such a lock.
class ForkGuard {
public:
  ForkGuard();
  ~ForkGuard();
  ForkGuard(const ForkGuard &) = delete;
  ForkGuard &operator=(const ForkGuard &) = delete;

  /// Waits until other threads have no guards, and parks any that makes one later. Compiles that
  /// can be interrupted are. `exit` calls this by itself.
  static void prepareExit();
};

/// Sleeps until the process has ended.
[[noreturn]] void parkThread();

} // namespace benday
