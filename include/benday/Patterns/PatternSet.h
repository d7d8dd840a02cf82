#pragma once

namespace benday {

/// Which of the named rewrites run. No choice changes a result. It starts as the default level.
struct PatternSet {
  bool preUniRepl = true;
  bool slice2SliceSubsample = false;
};

} // namespace benday
