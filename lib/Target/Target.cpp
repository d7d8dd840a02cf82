#include "benday/Target/Target.h"

#include "benday/Support/Error.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/MC/MCSubtargetInfo.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"
#include "llvm/TargetParser/Host.h"

namespace benday {

namespace {

struct Row {
  llvm::Triple::ArchType architecture;
  const char *baseline;
  const char *feature;
  VectorUnit unit;
};

constexpr int64_t kKiB = 1024;

/// The first row whose feature the CPU has is the one that counts.
constexpr auto kRows = std::to_array<Row>({
    {llvm::Triple::x86_64, "x86-64-v2", "+avx512f", {64, 32, 1024 * kKiB}},
    {llvm::Triple::x86_64, "x86-64-v2", "+avx", {32, 16, 512 * kKiB}},
    {llvm::Triple::x86_64, "x86-64-v2", "+sse2", {16, 16, 256 * kKiB}},
    {llvm::Triple::aarch64, "generic", "+neon", {16, 32, 256 * kKiB}},
});

} // namespace

static const llvm::Target &backendFor(const std::string &triple) {
  [[maybe_unused]] static const bool registered = [] {
    llvm::InitializeAllTargetInfos();
    llvm::InitializeAllTargets();
    llvm::InitializeAllTargetMCs();
    llvm::InitializeAllAsmPrinters();
    return true;
  }();
  std::string problem;
  const llvm::Target *backend = llvm::TargetRegistry::lookupTarget(triple, problem);
  if (!backend)
    refuse("the target \"", triple, "\" is not available: ", problem);
  return *backend;
}

static std::string hostFeatures() {
  std::vector<std::string> features;
  for (const auto &feature : llvm::sys::getHostCPUFeatures())
    features.push_back((feature.second ? "+" : "-") + feature.first().str());
  llvm::sort(features);
  return llvm::join(features, ",");
}

Target Target::named(const std::string &triple, const std::string &cpu) {
  Target target;
  target.triple = llvm::Triple::normalize(triple.empty() ? llvm::sys::getProcessTriple() : triple);
  auto rows = llvm::make_filter_range(kRows, [&](const Row &row) {
    return row.architecture == llvm::Triple(target.triple).getArch();
  });
  if (rows.empty())
    refuse("the target \"", triple, "\" is not supported; give an x86_64 or aarch64 triple");

  target.cpu = cpu.empty() ? rows.begin()->baseline : cpu;
  if (triple.empty() && cpu.empty()) {
    target.cpu = llvm::sys::getHostCPUName();
    target.features = hostFeatures();
  }
  const llvm::Target &backend = backendFor(target.triple);
  std::unique_ptr<llvm::MCSubtargetInfo> info(backend.createMCSubtargetInfo(target.triple, "", ""));
  if (!info->isCPUStringValid(target.cpu)) {
    auto names = llvm::map_range(info->getAllProcessorDescriptions(),
                                 [](const auto &entry) { return llvm::StringRef(entry.Key); });
    refuse("there is no CPU \"", cpu, "\" for ", target.triple, "; choose one of ",
           llvm::join(names, ", "));
  }

  info.reset(backend.createMCSubtargetInfo(target.triple, target.cpu, target.features));
  bool isLegacyX86 = llvm::Triple(target.triple).isX86() && !info->checkFeatures("+64bit");
  for (const Row &row : rows) {
    if (!isLegacyX86 && info->checkFeatures(row.feature)) {
      target.unit = row.unit;
      return target;
    }
  }
  refuse("the CPU \"", target.cpu, "\" has no 64-bit vector unit; choose a newer one");
}

std::unique_ptr<llvm::TargetMachine> Target::createMachine(bool optimize) const {
  llvm::TargetOptions options;
  options.AllowFPOpFusion = llvm::FPOpFusion::Fast;
  return std::unique_ptr<llvm::TargetMachine>(backendFor(triple).createTargetMachine(
      llvm::Triple(triple), cpu, features, options, llvm::Reloc::PIC_, std::nullopt,
      optimize ? llvm::CodeGenOptLevel::Default : llvm::CodeGenOptLevel::None));
}

} // namespace benday
