// An entry is one file, named after the hash of all that the code depends on. It is moved into
// place whole and has a checksum, so no lock is needed. The compiler's build is part of the hash,
// and serves as the version of the format.
#include "benday/Storage/Cache.h"

#include "Archive.h"
#include "benday/Support/Error.h"
#include "benday/Support/Files.h"
#include "benday/Target/Target.h"

#include "llvm-c/Core.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/BLAKE3.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Process.h"

#include <link.h>

#include <filesystem>

namespace benday {

using namespace storage;

constexpr llvm::StringLiteral kEntrySuffix = ".benday";
constexpr std::uint64_t kDefaultCacheBytes = std::uint64_t{1} << 30;
/// Each new entry has the folder listed, which must stay quick beside a compile.
constexpr std::size_t kMostEntries = 2000;

/// The ELF notes of this library, among them the linker's hash of it. They are read from memory,
/// since the file may have been replaced while the process runs.
static std::string notesOfThisBuild() {
  std::string notes;
  auto collect = [](dl_phdr_info *library, std::size_t, void *result) -> int {
    std::span segments(library->dlpi_phdr, library->dlpi_phnum);
    ElfW(Addr) here = reinterpret_cast<ElfW(Addr)>(&notesOfThisBuild) - library->dlpi_addr;
    if (llvm::none_of(segments, [&](const auto &s) { return here - s.p_vaddr < s.p_memsz; }))
      return 0;
    for (const auto &segment : segments)
      if (segment.p_type == PT_NOTE)
        static_cast<std::string *>(result)->append(
            // NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives addresses as numbers.
            reinterpret_cast<const char *>(library->dlpi_addr + segment.p_vaddr), segment.p_memsz);
    return 1;
  };
  dl_iterate_phdr(collect, &notes);
  return notes;
}

static std::string keyOf(std::string_view source, const CompileOptions &options) {
  Target target = Target::named(options.target, options.cpu);
  unsigned major = 0, minor = 0, patch = 0;
  LLVMGetVersion(&major, &minor, &patch);
  llvm::BLAKE3 hash;
  auto add = [&](const auto &...parts) {
    ((hash.update(text(parts.size(), ":")), hash.update(parts)), ...);
  };
  add(notesOfThisBuild(), text(major, ".", minor, ".", patch));
  add(target.triple, target.cpu, target.features, archive(options));
  add(source);
  return llvm::toHex(hash.final(), /*LowerCase=*/true);
}

/// Empty for a model that is too large for one file, or that lacks data which it may not need.
static std::string keyOf(const ModelFile &model, const CompileOptions &options) {
  try {
    return keyOf(model.digest(), options);
  } catch (const Error &) {
    return "";
  }
}

/// Empty if the user has no home. By XDG's rule, a variable that is not an absolute path is unset.
static std::string defaultFolder() {
  namespace path = llvm::sys::path;
  if (llvm::SmallString<128> caches; path::cache_directory(caches) && path::is_absolute(caches))
    return (caches + "/benday/models").str();
  if (llvm::SmallString<128> home; path::home_directory(home) && path::is_absolute(home))
    return (home + "/.cache/benday/models").str();
  return "";
}

namespace {

class Cache {
public:
  Cache() {
    using llvm::sys::Process;
    std::string limit = Process::GetEnv("BENDAY_CACHE_BYTES").value_or("");
    if (!limit.empty() && !llvm::to_integer(limit, capacityBytes, 10))
      refuse("BENDAY_CACHE_BYTES is \"", limit, "\"; give a count of bytes, or 0 for no cache");
    folder = Process::GetEnv("BENDAY_CACHE_DIR").value_or("");
    if (folder.empty())
      folder = defaultFolder();
  }

  bool isOn() const { return capacityBytes > 0 && !folder.empty(); }

  std::optional<CompiledObject> find(const std::string &key) const {
    try {
      std::string entry = readFile(pathOf(key));
      if (!entry.starts_with(key))
        return std::nullopt;
      std::error_code readOnly;
      std::filesystem::last_write_time(pathOf(key), Clock::now(), readOnly);
      return unarchiveObject(std::string_view(entry).substr(key.size()));
    } catch (const Error &) {
      return std::nullopt;
    }
  }

  void store(const std::string &key, const CompiledObject &object) const {
    if (object.bytes.size() > capacityBytes)
      return;
    std::string entry = key + archive(object);
    // Private, since whoever writes an entry chooses the code that runs.
    if (entry.size() > capacityBytes ||
        llvm::sys::fs::create_directories(folder, true, llvm::sys::fs::owner_all))
      return;
    try {
      writeFiles({{pathOf(key), entry}});
    } catch (const Error &) { // NOLINT(bugprone-empty-catch): it is read-only or full.
    }
    prune();
  }

private:
  using Clock = std::filesystem::file_time_type::clock;

  std::string pathOf(const std::string &key) const {
    return folder + "/" + key + kEntrySuffix.str();
  }

  /// Removes the entries that were used longest ago, and the drafts of writers that were killed.
  void prune() const {
    namespace fs = std::filesystem;
    std::error_code error; // Another process may be pruning too.
    std::multimap<fs::file_time_type, fs::path, std::greater<>> newestFirst;
    for (fs::directory_iterator file(folder, error); file != fs::end(file); file.increment(error)) {
      std::string name = file->path().filename();
      fs::file_time_type used = file->last_write_time(error);
      if (name.starts_with(".benday-") && !error && used < Clock::now() - std::chrono::hours(1))
        fs::remove(file->path(), error);
      else if (name.starts_with(".benday-") || name.ends_with(kEntrySuffix))
        newestFirst.emplace(used, file->path());
    }
    std::uint64_t keptBytes = 0;
    for (auto [index, entry] : llvm::enumerate(newestFirst)) {
      std::uint64_t bytes = fs::file_size(entry.second, error);
      keptBytes += error ? 0 : bytes;
      if (keptBytes > capacityBytes || index >= kMostEntries)
        fs::remove(entry.second, error);
    }
  }

  std::string folder;
  std::uint64_t capacityBytes = kDefaultCacheBytes;
};

} // namespace

/// `findKey` may give an empty key, for what cannot be cached.
static CompiledObject findOrCompile(llvm::function_ref<std::string()> findKey,
                                    llvm::function_ref<CompiledObject()> compileAnew) {
  Cache cache;
  std::string key = cache.isOn() ? findKey() : "";
  if (key.empty())
    return compileAnew();
  if (std::optional<CompiledObject> found = cache.find(key))
    return std::move(*found);
  CompiledObject object = compileAnew();
  // External data is read anew each time, and may have changed meanwhile.
  if (findKey() == key)
    cache.store(key, object);
  return object;
}

CompiledObject compileThroughCache(const ModelFile &model, const CompileOptions &options) {
  return findOrCompile([&] { return keyOf(model, options); },
                       [&] { return compile(model, options); });
}

CompiledObject compileThroughCache(std::string_view description, const CompileOptions &options,
                                   llvm::function_ref<CompiledObject()> compilePart) {
  return findOrCompile([&] { return keyOf(description, options); }, compilePart);
}

} // namespace benday
