#include "ShareAddresses.h"

#include "llvm/Analysis/ScalarEvolution.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/Transforms/Utils/Local.h"

namespace benday::object {

namespace {

/// Loads and stores of one block, and by how many bytes each lies after the first.
struct Neighbours {
  const llvm::SCEV *first;
  llvm::SmallVector<std::pair<llvm::Instruction *, int64_t>> accesses;
};

} // namespace

static std::vector<Neighbours> findNeighbours(llvm::BasicBlock &block,
                                              llvm::ScalarEvolution &evolution) {
  // A tile reads few tensors, and this keeps a block of gathers from taking quadratic time.
  constexpr size_t kMostCandidates = 32;
  std::vector<Neighbours> groups;
  auto join = [&](llvm::Instruction &access, const llvm::SCEV *address) {
    for (Neighbours &group :
         llvm::reverse(llvm::MutableArrayRef(groups).take_back(kMostCandidates)))
      if (auto distance = evolution.computeConstantDifference(address, group.first)) {
        group.accesses.emplace_back(&access, distance->getSExtValue());
        return;
      }
    groups.push_back({address, {{&access, 0}}});
  };
  for (llvm::Instruction &op : block)
    if (llvm::Value *address = llvm::getLoadStorePointerOperand(&op))
      join(op, evolution.getSCEV(address));
  return groups;
}

static llvm::Use &addressOf(llvm::Instruction *access) {
  return access->getOperandUse(access->getNumOperands() - 1);
}

llvm::PreservedAnalyses ShareAddresses::run(llvm::Function &function,
                                            llvm::FunctionAnalysisManager &analyses) {
  auto &evolution = analyses.getResult<llvm::ScalarEvolutionAnalysis>(function);
  llvm::SmallVector<llvm::WeakTrackingVH> replaced;
  for (llvm::BasicBlock &block : function)
    for (const auto &[first, accesses] : findNeighbours(block, evolution)) {
      if (accesses.size() < 2)
        continue;
      // All of them take place, in one tensor of less than 2 GiB, so no offset from the lowest
      // wraps.
      int64_t lowest = *llvm::min_element(llvm::make_second_range(accesses));
      llvm::IRBuilder builder(accesses.front().first);
      llvm::Value *base = builder.CreateFreeze(
          builder.CreatePtrAdd(addressOf(accesses.front().first), builder.getInt32(lowest)));
      for (auto [access, distance] : accesses) {
        builder.SetInsertPoint(access);
        replaced.emplace_back(addressOf(access));
        addressOf(access).set(builder.CreatePtrAdd(base, builder.getInt32(distance - lowest), "",
                                                   llvm::GEPNoWrapFlags::all()));
      }
    }
  llvm::RecursivelyDeleteTriviallyDeadInstructionsPermissive(replaced);
  return llvm::PreservedAnalyses::none();
}

} // namespace benday::object
