include "mlir/Pass/PassBase.td"

def SetTargetPass : Pass<"benday-set-target", "mlir::ModuleOp"> {
  let summary = "Describes the CPU in the module, for the passes that follow";
  let description = [{
    Without a `target` or a `cpu`, the options change the description that the module has, or else
    that of x86-64-v3. -1 changes nothing.
  }];
  let options = [
    Option<"target", "target", "std::string", "", "An LLVM triple">,
    Option<"cpu", "cpu", "std::string", "", "An LLVM CPU name, or `native`">,
    Option<"vectorBytes", "vector-bytes", "int64_t", "-1", "The size of a vector register">,
    Option<"registers", "registers", "int64_t", "-1", "The number of vector registers">,
    Option<"cacheBytes", "cache-bytes", "int64_t", "-1", "The size of one core's cache">,
    Option<"unrolledSteps", "unrolled-steps", "int64_t", "-1", "The steps of a long sum in one trip">,
    Option<"threads", "threads", "int64_t", "-1", "The most parts that a kernel is split into">,
    ListOption<"changes", "changes", "std::string", "Any other fields, as NAME=NUMBER">
  ];
}

def PlacePass : Pass<"benday-place", "mlir::ModuleOp"> {
  let summary = "Gives each tensor its memory and layout, and makes each kernel a `plan.nest`";
  let description = [{
    The function becomes `@run`, and `@prepare`, which computes constants once. Views become
    strides, and scans become loops. Producers write straight into the concatenations, paddings,
    outputs and states that their results go to. A sum gets its lanes here, because its result is
    laid out for them.
  }];
  let dependentDialects = [
    "benday::PlanDialect", "mlir::arith::ArithDialect", "mlir::cf::ControlFlowDialect",
    "mlir::memref::MemRefDialect", "mlir::scf::SCFDialect"
  ];
}

// See `NestPass` in Passes.h.
class NestPass<string name> : Pass<name, "mlir::ModuleOp"> {
  let baseClass = "::benday::NestPass";
  let dependentDialects = [
    "mlir::arith::ArithDialect", "mlir::linalg::LinalgDialect", "mlir::math::MathDialect",
    "mlir::memref::MemRefDialect", "mlir::scf::SCFDialect", "mlir::vector::VectorDialect"
  ];
}

def BandPass : NestPass<"benday-band"> {
  let summary = "Lets nests that hand each other more than the cache holds take turns";
  let description = [{
    They move into a loop over bands: a few rows of an image, a head of attention, an item of a
    batch. The last band may be shorter. A buffer that only they use shrinks to one band, and threads take whole bands. Where windows
    overlap and the nest before them is cheap, each band computes the rows that it shares anew.
  }];
}

def SkewPass : NestPass<"benday-skew"> {
  let summary = "Moves planes of a buffer apart that would crowd the same sets of the cache";
  let description = [{
    A nest that runs through many planes side by side, as Winograd's transforms do, evicts its own
    lines if the planes lie a round number of bytes apart. Each plane then gets one more line.
  }];
}

def TilePass : NestPass<"benday-tile"> {
  let summary = "Gives each nest without a tile the one that the cost model finds cheapest";
  let description = [{
    It also orders the loops for the cache, and marks the terms that are worth packing. A nest of
    `@prepare` runs only once, so it gets plain loops, which are the quickest to compile.
    A single row of many weights leaves a last vector that is mostly empty to a nest of its own.
  }];
}

def PackPass : NestPass<"benday-pack"> {
  let summary = "Copies the marked terms into the order in which their tiles read them";
  let description = [{
    Constants are packed in `@prepare`, and other terms before the outermost loop in which they do
    not change. Terms of one shape, such as the weights of gates, are interleaved into one stream.
    Where the machine asks for it, bfloat16 weights with many readers are widened in the same place.
    The copies are new nests, which `--benday-tile` has yet to see.
  }];
}

def ScheduleLoopsPass : NestPass<"benday-schedule-loops"> {
  let summary = "Unrolls and restarts sums, alternates recurrent steps, and divides work among threads";
}

def StageLoopsPass : NestPass<"benday-stage-loops"> {
  let summary = "Runs the loops of stacked recurrent layers as a pipeline, each on its own thread";
  let description = [{
    The steps are cut into chunks. While one thread runs a chunk of the first loop, the next runs the
    chunk before it through the nests between the loops and through the second. Strides must prove
    that a step reads only what the same step of an earlier loop wrote. Loops whose steps are long
    enough for threads to share stay as they are. No result changes.
  }];
}

def OutlinePass : NestPass<"benday-outline"> {
  let summary = "Writes each nest as a function of linalg ops, and calls it";
  let description = [{ Equal nests share one function. }];
  let options = [
    Option<"marksCalls", "mark-calls", "bool", "false", "Keep the running kernel's number in a state">
  ];
}

def ShareKernelsPass : Pass<"benday-share-kernels", "mlir::ModuleOp"> {
  let summary = "Makes one function of kernels that differ only in some numbers";
  let description = [{
    Those numbers become its arguments. Equal layers of a quantised network differ in their scales
    and zero points, and would otherwise each be compiled, stored and fetched.
  }];
  let dependentDialects = ["mlir::arith::ArithDialect"];
}

def PlanMemoryPass : Pass<"benday-plan-memory", "mlir::ModuleOp"> {
  let summary = "Gives every buffer a place in the context or among the constants";
  let description = [{
    Scratch buffers whose lifetimes do not overlap share memory. `@run` gains the context and the
    constants as its first arguments, and `@prepare` the constants.
  }];
  let dependentDialects = ["mlir::arith::ArithDialect", "mlir::memref::MemRefDialect"];
}

def SplitOffPreparePass : Pass<"benday-split-off-prepare", "mlir::ModuleOp"> {
  let summary = "Makes `@prepare` a program of its own";
  let description = [{
    It moves with its kernels into the nested `module @prepare`. There it is `@run`, with the
    constants as its one tensor.
  }];
}
