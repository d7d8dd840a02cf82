#include "ProfileReport.h"

#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"

namespace benday {

constexpr double kMicroseconds = 1e6;

static std::string sourceOf(const KernelSite &site) {
  return site.node.empty() ? "(no node)" : site.node;
}

std::string profileTable(const Profile &profile) {
  auto row = [&](double seconds, std::int64_t flops, const std::string &what) {
    std::string share = "-";
    if (flops > 0 && seconds > 0)
      share = llvm::formatv("{0:P0}", static_cast<double>(flops) / seconds / profile.peak);
    return llvm::formatv("{0,12:F2} {1,7:P1} {2,8}  {3}\n", seconds * kMicroseconds,
                         seconds / profile.seconds, share, what)
        .str();
  };
  std::vector<Profile::Entry> kernels = profile.kernels;
  std::ranges::stable_sort(kernels, std::greater(), &Profile::Entry::seconds);
  std::string table = "microseconds   share  of peak  source, and loops\n";
  std::int64_t flops = 0;
  for (const auto &[site, seconds, samples] : kernels) {
    table += row(seconds, samples < kReliableSamples ? 0 : site.flops,
                 sourceOf(site) + ": " + site.loops);
    flops += site.flops;
  }
  return table + row(profile.seconds, flops,
                     llvm::formatv("one call; the peak is {0:F0} GFLOP/s", profile.peak / 1e9));
}

std::string profileTrace(const Profile &profile) {
  llvm::json::Array events;
  double start = 0;
  for (const auto &[site, seconds, samples] : profile.kernels) {
    events.push_back(llvm::json::Object{
        {"name", llvm::json::fixUTF8(sourceOf(site))},
        {"ph", "X"},
        {"pid", 1},
        {"tid", 1},
        {"ts", start * kMicroseconds},
        {"dur", seconds * kMicroseconds},
        {"args", llvm::json::Object{{"loops", site.loops}, {"flops", site.flops}}}});
    start += seconds;
  }
  return llvm::formatv("{0:1}\n",
                       llvm::json::Value(llvm::json::Object{{"traceEvents", std::move(events)}}));
}

} // namespace benday
