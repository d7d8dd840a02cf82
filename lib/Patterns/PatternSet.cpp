#include "benday/Patterns/Passes.h"
#include "benday/Support/Error.h"

#include "mlir/Pass/PassManager.h"

namespace benday {

namespace {

using Level = PatternSet::Level;

struct NamedPattern {
  const char *name;
  /// The lowest level that has it.
  Level level;
  /// Null where it has nothing to do on this dialect; docs/patterns.md says why.
  std::unique_ptr<mlir::Pass> (*createPass)() = nullptr;
};

/// The passes run in this order.
constexpr auto kPatterns = std::to_array<NamedPattern>({
    {"PreUniRepl", Level::Default, createPreUniReplPass},
    {"PostNRepl", Level::Default, createPostNReplPass},
    {"TransposeToIdentityOrReshapePattern", Level::Default, createTransposeToReshapePass},
    {"ViewSimplifyPattern", Level::Default, createViewSimplifyPass},
    {"OpToIdentity", Level::Default, createOpToIdentityPass},
    {"PadSum", Level::Default, createPadSumPass},
    {"SplitGradOpToConcat", Level::Default, createPadSumPass},
    {"SumToAdd", Level::Default, createSumToAddPass},
    {"NegativeOneScale", Level::Default, createNegativeOneScalePass},
    {"ExpandCast", Level::Default, createExpandCastPass},
    {"Slice2SliceSubsample", Level::All, createSlice2SliceSubsamplePass},

    {"InPlace", Level::Default},
    {"UpdateInplacePrioritiesForIpu", Level::All},
    {"SoftmaxGradDirect", Level::Default},
    {"NlllWithSoftmaxGradDirect", Level::Default},
    {"SplitOp", Level::Default},
    {"UpsampleToResize", Level::Default},
    {"DecomposeBinaryConstScalar", Level::Default},
    {"PackedDataBlock", Level::Default},
    {"LSTMOp", Level::All},
    {"InitAccumulate", Level::Default},
    {"ConvFlipWeightsDoubleFlip", Level::Default},
    {"SplitGather", Level::All},
    {"TiedGather", Level::All},
    {"TiedGatherAccumulate", Level::All},
});

/// PopART cannot run without these. Their work is the importer's and the gradient rules' here.
constexpr auto kMandatoryPatterns =
    std::to_array<llvm::StringLiteral>({"AbsGradOp",
                                        "SinGradOp",
                                        "CosGradOp",
                                        "ExpGradOp",
                                        "Expm1GradOp",
                                        "LogGradOp",
                                        "Log1pGradOp",
                                        "SqrtGradOp",
                                        "ReciprocalGradOp",
                                        "MulArgGradOp",
                                        "SubtractArg1GradOp",
                                        "FmodArg0GradOp",
                                        "ConvFlipWeightsGradOp",
                                        "MatMulLhsGradOp",
                                        "MatMulRhsGradOp",
                                        "DivArg0GradOp",
                                        "DivArg1GradOp",
                                        "PowArg0GradOp",
                                        "PowArg1GradOp",
                                        "Atan2Arg0GradOp",
                                        "Atan2Arg1GradOp",
                                        "ConvDataGrad",
                                        "MatMulOp",
                                        "CoshOp",
                                        "ConvTranspose",
                                        "ScanToLoop",
                                        "LoopScanOut",
                                        "ZerosLikeOpPattern",
                                        "RandomNormalLikeOpPattern",
                                        "RandomUniformLikeOpPattern"});

} // namespace

PatternSet::PatternSet(Level level) {
  if (level >= Level::Minimal)
    for (llvm::StringRef name : kMandatoryPatterns)
      names.emplace(name);
  for (const NamedPattern &pattern : kPatterns)
    if (level >= pattern.level)
      names.emplace(pattern.name);
}

bool PatternSet::isEnabled(const std::string &name) const {
  if (!PatternSet(Level::All).names.contains(name))
    refuse("Unknown pattern ", name);
  return names.contains(name);
}

void PatternSet::enable(const std::string &name, bool isOn) {
  if (isEnabled(name) == isOn)
    return;
  if (isOn)
    names.insert(name);
  else
    names.erase(name);
}

void addPatternPasses(mlir::OpPassManager &passes, const PatternSet &patterns) {
  for (const NamedPattern &pattern : kPatterns)
    if (pattern.createPass && patterns.enabled().contains(pattern.name))
      passes.addNestedPass<mlir::func::FuncOp>(pattern.createPass());
}

} // namespace benday
