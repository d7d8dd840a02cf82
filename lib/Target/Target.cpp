#include "benday/Target/Target.h"

#include "benday/Support/Resources.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/MC/MCSubtargetInfo.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"
#include "llvm/TargetParser/AArch64TargetParser.h"
#include "llvm/TargetParser/Host.h"

namespace benday {

namespace {

constexpr Abi kX86{.floatMode = Abi::FloatMode::Mxcsr, .linkerMachine = "elf_x86_64"};
constexpr Abi kAArch64{
    .floatMode = Abi::FloatMode::Fpcr, .linkerMachine = "aarch64linux", .keepsFramePointers = true};

constexpr Abi with(Abi abi, bool Abi::*property) {
  abi.*property = true;
  return abi;
}

struct Platform {
  /// A triple is this platform's if it has the same architecture and operating system.
  const char *triple;
  const char *baseline;
  Abi abi;
};

constexpr auto kPlatforms = std::to_array<Platform>({
    {"x86_64-linux-gnu", "x86-64-v2", with(kX86, &Abi::hasLargeSections)},
    {"x86_64-windows-msvc", "x86-64-v2", kX86},
    {"x86_64-apple-macos", "x86-64-v2", with(kX86, &Abi::keepsFramePointers)},
    {"aarch64-linux-gnu", "generic", kAArch64},
    {"aarch64-linux-android", "generic", kAArch64},
    {"aarch64-apple-macos", "apple-m1", kAArch64},
});

struct Row {
  llvm::Triple::ArchType architecture;
  const char *feature;
  Machine machine;
};

constexpr int64_t kKiB = 1024;
constexpr int64_t kWrittenOutHalfOps = 14;

/// The first row whose feature the CPU has is the one that counts.
constexpr auto kRows = std::to_array<Row>({
    {llvm::Triple::x86_64, "+avx512f", {64, 32, 1024 * kKiB}},
    // Beside a step of twelve FMAs, counting the loop would take a sixth of the instructions.
    {llvm::Triple::x86_64, "+fma", {32, 16, 512 * kKiB, 4}},
    {llvm::Triple::x86_64, "+avx", {32, 16, 512 * kKiB}},
    // Without FMA, one of the 16 registers holds each product.
    {llvm::Triple::x86_64, "+sse2", {16, 15, 256 * kKiB}},
    {llvm::Triple::aarch64, "+neon", {16, 32, 256 * kKiB}},
});

} // namespace

static const llvm::Target &backendFor(const std::string &triple) {
  [[maybe_unused]] static const bool registered = [] {
    llvm::InitializeAllTargetInfos();
    llvm::InitializeAllTargets();
    llvm::InitializeAllTargetMCs();
    llvm::InitializeAllAsmPrinters();
    llvm::InitializeAllAsmParsers();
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

static llvm::Triple parseTriple(const std::string &name) {
  llvm::Triple triple(llvm::Triple::normalize(name));
  // Apple's linker wants to know a version. This is the first that runs on AArch64.
  if (triple.isMacOSX() && triple.getOSMajorVersion() == 0)
    triple.setOSName("macosx11.0.0");
  return triple;
}

static const Platform *platformOf(const llvm::Triple &triple) {
  bool hasPlainAbi = !triple.hasEnvironment() || triple.isAndroid() ||
                     llvm::is_contained({llvm::Triple::GNU, llvm::Triple::Musl, llvm::Triple::MSVC},
                                        triple.getEnvironment());
  const auto *found = llvm::find_if(kPlatforms, [&](const Platform &platform) {
    llvm::Triple known = parseTriple(platform.triple);
    return known.getArch() == triple.getArch() && known.getSubArch() == triple.getSubArch() &&
           (known.isMacOSX() ? triple.isMacOSX() : known.getOS() == triple.getOS());
  });
  return hasPlainAbi && found != kPlatforms.end() ? found : nullptr;
}

/// Those that run 64-bit code.
static llvm::SmallVector<llvm::StringRef> cpusOf(const llvm::Triple &triple) {
  llvm::SmallVector<llvm::StringRef> names;
  if (triple.isAArch64()) {
    llvm::AArch64::fillValidCPUArchList(names);
    return names;
  }
  std::unique_ptr<llvm::MCSubtargetInfo> info(
      backendFor(triple.str()).createMCSubtargetInfo(triple.str(), "", ""));
  for (const llvm::SubtargetSubTypeKV &entry : info->getAllProcessorDescriptions()) {
    info->setDefaultFeatures(entry.Key, entry.Key, "");
    if (info->checkFeatures("+64bit"))
      names.emplace_back(entry.Key);
  }
  return names;
}

Target Target::named(const std::string &triple, const std::string &cpu) {
  requireRoom("compiling");
  llvm::Triple parsed = parseTriple(triple.empty() ? llvm::sys::getProcessTriple() : triple);
  const Platform *platform = platformOf(parsed);
  if (!platform)
    refuse("there is no target \"", triple, "\"; choose one of ",
           llvm::join(llvm::map_range(kPlatforms,
                                      [](const Platform &p) { return llvm::StringRef(p.triple); }),
                      ", "));

  Target target{
      .triple = parsed.str(), .cpu = cpu.empty() ? platform->baseline : cpu, .abi = platform->abi};
  if (triple.empty() && (cpu.empty() || cpu == "native")) {
    target.cpu = llvm::sys::getHostCPUName();
    target.features = hostFeatures();
  }
  llvm::SmallVector<llvm::StringRef> cpus = cpusOf(parsed);
  if (target.features.empty() && !llvm::is_contained(cpus, target.cpu))
    refuse("there is no CPU \"", cpu, "\" for ", target.triple, "; choose one of ",
           llvm::join(cpus, ", "));

  if (parsed.isAArch64())
    target.cpu = llvm::AArch64::resolveCPUAlias(target.cpu).str();
  if (parsed.isX86()) {
    target.abi.hasFma = target.has("+fma");
    target.abi.convertsHalves = target.has("+f16c");
  }
  for (const Row &row : kRows) {
    if (row.architecture == parsed.getArch() && target.has(row.feature)) {
      target.machine = row.machine;
      target.machine.dotUnit = &*llvm::find_if(kDotUnits, [&](const DotUnit &unit) {
        return llvm::Triple::getArchTypeName(row.architecture).str() == unit.architecture &&
               target.has(std::string(unit.feature));
      });
      if (!target.abi.convertsHalves)
        target.machine.halfOps = kWrittenOutHalfOps;
      return target;
    }
  }
  refuse("the CPU \"", target.cpu, "\" has no vector unit; choose one such as ",
         platform->baseline);
}

bool Target::has(const std::string &feature) const {
  std::unique_ptr<llvm::MCSubtargetInfo> info(
      backendFor(triple).createMCSubtargetInfo(triple, cpu, features));
  return info->checkFeatures(feature);
}

std::unique_ptr<llvm::TargetMachine> Target::createBackend(bool optimize) const {
  llvm::TargetOptions options;
  options.AllowFPOpFusion = llvm::FPOpFusion::Fast;
  return std::unique_ptr<llvm::TargetMachine>(backendFor(triple).createTargetMachine(
      llvm::Triple(triple), cpu, features, options,
      abi.isPositionIndependent ? llvm::Reloc::PIC_ : llvm::Reloc::Static, std::nullopt,
      optimize ? llvm::CodeGenOptLevel::Default : llvm::CodeGenOptLevel::None));
}

} // namespace benday
