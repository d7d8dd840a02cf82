#include "Approximations.h"
#include "Dots.h"
#include "WidenBfloats.h"
#include "benday/Codegen/Parallel.h"

#include "benday/Codegen/Passes.h"
#include "benday/Dialect/Contract.h"
#include "benday/Dialect/Machine.h"
#include "benday/Dialect/Room.h"
#include "benday/Planning/Plan.h"

#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h"
#include "mlir/Conversion/FuncToLLVM/ConvertFuncToLLVM.h"
#include "mlir/Conversion/LLVMCommon/ConversionTarget.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Conversion/MathToLLVM/MathToLLVM.h"
#include "mlir/Conversion/MathToLibm/MathToLibm.h"
#include "mlir/Conversion/MemRefToLLVM/MemRefToLLVM.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Conversion/UBToLLVM/UBToLLVM.h"
#include "mlir/Conversion/VectorToLLVM/ConvertVectorToLLVM.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/Transforms/Passes.h"
#include "mlir/Dialect/Vector/Transforms/LoweringPatterns.h"
#include "mlir/IR/ImplicitLocOpBuilder.h"
#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Transforms/DialectConversion.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"
#include "mlir/Transforms/RegionUtils.h"

namespace benday {

using namespace codegen;

#define GEN_PASS_DEF_LOWERTOLLVMPASS
#include "benday/Codegen/Passes.h.inc"

void registerTranslation(mlir::MLIRContext &context) {
  mlir::registerBuiltinDialectTranslation(context);
  mlir::registerLLVMDialectTranslation(context);
}

/// On the module.
constexpr llvm::StringLiteral kEarlierChecksAttr = "benday.earlier_checks",
                              kChecksAttr = "benday.checks";

void numberChecksFrom(mlir::ModuleOp module, int64_t count) {
  module->setAttr(kEarlierChecksAttr, mlir::Builder(module).getI64IntegerAttr(count));
}

std::vector<Check> checksOf(mlir::ModuleOp module) {
  std::vector<Check> checks;
  for (auto fields :
       module->getAttrOfType<mlir::ArrayAttr>(kChecksAttr).getAsRange<mlir::DictionaryAttr>()) {
    auto slack = fields.getAs<SizesAttr>(kSlackAttr);
    checks.push_back({fields.getAs<mlir::StringAttr>("msg").str(), slack != nullptr});
    if (slack && !slack.getSizes().empty())
      checks.back().slack = slack.getSizes().front();
    if (auto room = fields.getAs<SizesAttr>(kRoomAttr))
      checks.back().lacksRoomFor = room.getSizes().symbols().front();
  }
  return checks;
}

/// What is wrong with `op` in a module that this pass is to lower, or null.
static const char *faultOf(Operation *op) {
  if (mlir::isa_and_present<BendayDialect>(op->getDialect()))
    return "needs --benday-lower-to-linalg first";
  if (mlir::isa<memref::GetGlobalOp, memref::AllocOp>(op))
    return "needs --benday-plan-memory first";
  if (mlir::isa<linalg::LinalgOp>(op))
    return "needs --benday-vectorize first";
  if (auto run = mlir::dyn_cast<func::FuncOp>(op);
      run && run.getName() == kRunFunction && (run.isExternal() || run.getNumResults() > 0))
    return "should have a body and no results, since it is @run";
  auto function = op->getParentOfType<func::FuncOp>();
  bool isInRun =
      function && function.getName() == kRunFunction && !op->getParentOfType<scf::ParallelOp>();
  if (mlir::isa<cf::AssertOp, scf::ParallelOp>(op) && !isInRun)
    return "should be in @run, and outside its parallel loops";
  if (auto loop = mlir::dyn_cast<scf::ParallelOp>(op);
      loop && (loop.getNumLoops() != 1 || loop.getNumResults() > 0 ||
               mlir::getConstantIntValue(loop.getLowerBound().front()) != 0 ||
               mlir::getConstantIntValue(loop.getStep().front()) != 1))
    return "should count once from 0 in steps of 1, and reduce nothing";
  return nullptr;
}

static mlir::LogicalResult verifyVectorCode(mlir::ModuleOp module) {
  mlir::WalkResult result = module.walk<mlir::WalkOrder::PreOrder>([](Operation *op) {
    const char *fault = faultOf(op);
    return fault ? mlir::WalkResult(op->emitOpError(fault)) : mlir::WalkResult::advance();
  });
  return mlir::failure(result.wasInterrupted());
}

/// Leaves one call in place of each parallel loop; see `kParallelAttr`.
static void outlineParallelLoops(mlir::ModuleOp module) {
  mlir::SymbolTable symbols(module);
  module.walk([&](scf::ParallelOp loop) {
    llvm::SetVector<mlir::Value> captures;
    mlir::getUsedValuesDefinedAbove(loop.getRegion(), captures);
    mlir::Block *body = loop.getBody();
    auto builder = mlir::ImplicitLocOpBuilder::atBlockBegin(loop.getLoc(), body);
    llvm::SmallVector<mlir::Value> arguments;
    for (mlir::Value outer : captures) {
      mlir::Value inner;
      if (auto constant = outer.getDefiningOp<arith::ConstantOp>()) {
        inner = builder.clone(*constant)->getResult(0);
      } else {
        inner = body->insertArgument(arguments.size(), outer.getType(), loop.getLoc());
        arguments.push_back(outer);
      }
      mlir::replaceAllUsesInRegionWith(outer, inner, loop.getRegion());
    }
    arguments.push_back(loop.getUpperBound().front());
    body->getTerminator()->erase();
    builder.setInsertionPointToEnd(body);
    builder.create<func::ReturnOp>();

    auto share = func::FuncOp::create(loop.getLoc(), "share",
                                      builder.getFunctionType(body->getArgumentTypes(), {}));
    share.setPrivate();
    share.getBody().takeBody(loop.getRegion());
    share->setAttr("passthrough", builder.getStrArrayAttr({kParallelAttr}));
    symbols.insert(share, module.begin());
    builder.setInsertionPoint(loop);
    builder.create<func::CallOp>(share, arguments);
    loop.erase();
  });
}

static mlir::LogicalResult approximateMath(mlir::ModuleOp module) {
  expandFunctions(module);
  mlir::RewritePatternSet patterns(module.getContext());
  mlir::populateMathPolynomialApproximationPatterns(
      patterns, [](llvm::StringRef name) { return name == "math.log" || name == "math.log1p"; });
  // Nothing else needs rewriting, so the driver sees only these ops.
  llvm::SmallVector<mlir::Operation *> ops;
  module.walk([&](mlir::Operation *op) {
    if (mlir::isa<math::LogOp, math::Log1pOp>(op))
      ops.push_back(op);
  });
  auto config =
      mlir::GreedyRewriteConfig().setStrictness(mlir::GreedyRewriteStrictness::ExistingAndNewOps);
  return mlir::applyOpPatternsGreedily(ops, std::move(patterns), config);
}

/// Lowers loops to branches, and to libm the functions that LLVM has no exact intrinsic for.
static mlir::LogicalResult lowerLoopsAndCalls(mlir::ModuleOp module) {
  mlir::RewritePatternSet patterns(module.getContext());
  mlir::populateSCFToControlFlowConversionPatterns(patterns);
  mlir::populateMathToLibmConversionPatterns(patterns);
  mlir::ConversionTarget target(*module.getContext());
  target.addIllegalDialect<scf::SCFDialect>();
  target.addIllegalOp<math::ErfOp, math::ExpM1Op, math::Log1pOp>();
  target.markUnknownOpDynamicallyLegal([](mlir::Operation *) { return true; });
  return mlir::applyPartialConversion(module, target, std::move(patterns));
}

/// Where an index has 32 bits, a number from the data must not wrap into the range of valid ones.
static mlir::LogicalResult narrowIndices(mlir::ModuleOp module) {
  if (machineOf(module).addressBytes == 8)
    return mlir::success();
  module.walk([](arith::IndexCastOp op) {
    Value number = op.getIn();
    if (!mlir::getElementTypeOrSelf(number).isInteger(64))
      return;
    mlir::ImplicitLocOpBuilder builder(op.getLoc(), op);
    auto limit = [&](int64_t value) {
      return mlir::createScalarOrSplatConstant(builder, op.getLoc(), op.getIn().getType(), value);
    };
    number = builder.create<arith::MaxSIOp>(number, limit(INT32_MIN));
    op.getInMutable().assign(builder.create<arith::MinSIOp>(number, limit(INT32_MAX)));
  });
  mlir::WalkResult result = module.walk([](arith::ConstantIndexOp op) {
    if (llvm::isInt<32>(op.value()))
      return mlir::WalkResult::advance();
    return mlir::WalkResult(op.emitError("a size or an offset of ")
                            << op.value()
                            << " does not fit this target's 32 bits; use smaller shapes or bounds");
  });
  return mlir::failure(result.wasInterrupted());
}

static void returnStatus(func::FuncOp run) {
  mlir::ImplicitLocOpBuilder builder(run.getLoc(), run.getContext());
  run.setType(builder.getFunctionType(run.getArgumentTypes(), builder.getI32Type()));
  auto status = [&](int64_t number) -> mlir::Value {
    return builder.create<arith::ConstantIntOp>(number, 32);
  };
  run.walk([&](func::ReturnOp op) {
    builder.setInsertionPoint(op);
    op.getOperandsMutable().append(status(Status::Success));
  });
  auto earlier = run->getParentOp()->getAttrOfType<mlir::IntegerAttr>(kEarlierChecksAttr);
  int64_t code = Status::FirstCheck + (earlier ? earlier.getInt() : 0);
  SmallVector<mlir::Attribute> messages;
  for (cf::AssertOp check : llvm::to_vector(run.getOps<cf::AssertOp>())) {
    messages.push_back(check->getAttrDictionary());
    mlir::Block *before = check->getBlock();
    mlir::Block *after = before->splitBlock(check);
    mlir::Block *failed = builder.createBlock(&run.getBody(), run.getBody().end());
    builder.create<func::ReturnOp>(status(code++));
    builder.setInsertionPointToEnd(before);
    builder.create<cf::CondBranchOp>(check.getArg(), after, failed);
    check.erase();
  }
  run->getParentOp()->setAttr(kChecksAttr, builder.getArrayAttr(messages));
}

static mlir::LogicalResult convertToLLVM(mlir::ModuleOp module) {
  if (auto run = module.lookupSymbol<func::FuncOp>(kRunFunction))
    returnStatus(run);
  mlir::MLIRContext *context = module.getContext();
  mlir::LowerToLLVMOptions options(context);
  options.useBarePtrCallConv = true;
  options.overrideIndexBitwidth(8 * machineOf(module).addressBytes);
  mlir::LLVMTypeConverter converter(context, options);
  mlir::RewritePatternSet patterns(context);
  arith::populateArithToLLVMConversionPatterns(converter, patterns);
  cf::populateControlFlowToLLVMConversionPatterns(converter, patterns);
  mlir::populateFinalizeMemRefToLLVMConversionPatterns(converter, patterns);
  mlir::SymbolTableCollection symbols;
  mlir::populateFuncToLLVMConversionPatterns(converter, patterns, &symbols);
  mlir::populateMathToLLVMConversionPatterns(converter, patterns);
  mlir::populateVectorToLLVMConversionPatterns(converter, patterns,
                                               /*reassociateFPReductions=*/true);
  mlir::ub::populateUBToLLVMConversionPatterns(converter, patterns);
  vector::populateVectorBroadcastLoweringPatterns(patterns);
  mlir::LLVMConversionTarget target(*context);
  target.addLegalOp<mlir::ModuleOp>();
  if (mlir::failed(mlir::applyFullConversion(module, target, std::move(patterns))))
    return mlir::failure();
  // A kernel that goes backwards along a run-time size has indices below 0.
  if (module->hasAttr(kSymbolsAttr))
    module.walk([](mlir::LLVM::GEPOp op) {
      op.setNoWrapFlags(op.getNoWrapFlags() & ~mlir::LLVM::GEPNoWrapFlags::nuw);
    });
  return mlir::success();
}

namespace {

struct LowerToLLVMPass : impl::LowerToLLVMPassBase<LowerToLLVMPass> {
  void runOnOperation() override {
    mlir::ModuleOp module = getOperation();
    if (mlir::failed(verifyVectorCode(module)))
      return signalPassFailure();
    // Planning has given the globals their places; nothing refers to them any more.
    for (auto global : llvm::make_early_inc_range(module.getOps<memref::GlobalOp>()))
      global.erase();
    outlineParallelLoops(module);
    selectDots(module);
    widenBfloatsByShuffles(module);
    // Each step makes more ops of those that it finds.
    for (auto step : {narrowIndices, approximateMath, lowerLoopsAndCalls, convertToLLVM})
      if (mlir::failed(reportRefusals([&] { requireRoomToRewrite(module, "lowering"); },
                                      [&] { return module.getLoc(); })) ||
          mlir::failed(step(module)))
        return signalPassFailure();
  }
};

} // namespace
} // namespace benday
