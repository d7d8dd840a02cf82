#include "Levels.h"

#include "Progress.h"
#include "benday/Dialect/Room.h"
#include "benday/Object/Header.h"

#include <deque>

namespace benday::driver {

/// Widens `all` so that what the header says of it holds for `level` too.
static void cover(Signature &all, const Signature &level) {
  auto isSame = [](const StateSlot &a, const StateSlot &b) {
    return a.tensor == b.tensor && a.offsetBytes == b.offsetBytes;
  };
  // The header of a stream has no offsets.
  if (!all.streamFingerprint && !std::ranges::equal(all.states, level.states, isSame))
    refuse("the code for two CPUs has its states in different places; please report this as a bug");
  all.contextBytes = std::max(all.contextBytes, level.mostContextBytes());
  for (auto [index, check] : llvm::enumerate(level.checks))
    if (placeOfCheck(all.checks, check, index) == all.checks.size())
      all.checks.push_back(check);
  if (all.loadable)
    all.loadable->preparedBytes =
        std::max(all.loadable->preparedBytes, level.loadable->preparedBytes);
}

CompiledObject lowerForLevels(ArrayRef<Target> targets, ArrayRef<ProgramGraph> programs,
                              const CompileOptions &options, std::optional<Stage> stage,
                              const Origin &origin) {
  if (stage && stage < Stage::Llvm)
    refuse("before LLVM each CPU has a program of its own; give --cpu one name, not \"",
           options.cpu, "\"");
  std::vector<mlir::OwningOpRef<mlir::ModuleOp>> copies;
  std::deque<LoweredPrograms> levels;
  std::vector<ObjectRequest> requests;
  for (const Target &target : targets) {
    SmallVector<ProgramGraph> graphs(programs);
    for (ProgramGraph &graph : graphs) {
      requireRoomToRewrite(graph.module, "compiling");
      graph.module = *copies.emplace_back(graph.module.clone());
    }
    CompileOptions own = options;
    own.cpu = target.cpu;
    levels.push_back(lowerToLlvm(graphs, own, stage, origin));
    requests.emplace_back(levels.back().request(stage)).suffix = "." + toIdentifier(target.cpu);
  }

  Signature signature = levels.front().object.signature;
  // Each level has its shelves within the bytes that cover it.
  for (Entry &entry : signature.entries)
    entry.shelves.clear();
  for (const LoweredPrograms &level : levels)
    cover(signature, level.object.signature);
  // Each level packs the weights in its own way. So that they are in the object only once, `init`
  // packs them into the context.
  std::vector<std::byte> builtIn;
  if (signature.loadable) {
    for (const LoadableWeight &weight : origin.weights)
      llvm::append_range(builtIn, weight.array.bytes);
    for (ObjectRequest &request : requests)
      request.preparedOffsetBytes = signature.contextBytes;
    signature.contextBytes += signature.loadable->preparedBytes;
  }
  Progress::reach("generating code");
  auto largest = std::ranges::max_element(levels, {}, [](const LoweredPrograms &level) {
    return level.object.signature.mostContextBytes();
  });
  return {.signature = signature,
          .bytes = buildObject(LevelsRequest{signature, requests, builtIn}),
          .peak = largest->object.peak};
}

} // namespace benday::driver
