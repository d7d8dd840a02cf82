include "benday/Dialect/Contract.td"

def PlanStreamPass : TensorPass<"benday-plan-stream"> {
  let summary = "Finds the axis of time, and refuses a graph whose chunks would not give what one whole run gives";
  let description = [{
    It goes by the scans that are marked `benday.recurrent`, by causal padding, and by the
    `benday.axes` of the arguments. Each window that needs earlier steps gets a `benday.history`, and
    a layer that runs across time loses its mark. If histories are not enough, as in a graph that looks
    ahead, the arguments get a `benday.time` in their place.
    This pass runs on a graph as it is imported with fixed sizes, and takes the names of nodes from
    its locations.
  }];
  let options = [
    Option<"mayMix", "may-mix", "bool", "false", "Let ops mix the steps of a chunk, as a loss does">
  ];
  let dependentDialects = ["benday::BendayDialect"];
}

def CutIntoChunksPass : TensorPass<"benday-cut-into-chunks"> {
  let summary = "Makes the graph of one call of a stream out of the graph of a whole clip";
  let description = [{
    The axes that `benday.time` names get the sizes of their `benday.axes`. Tensors lag where a window
    looks ahead, and are delayed where they meet others that do. Padding, loops and attention wait for
    the first real step. What depends on the position goes by a count of the steps so far. The lag of
    the first result becomes `benday.delay`. `--benday-keep-histories` must follow.
  }];
  let options = [
    Option<"past", "past", "int64_t", "0", "The most steps that attention keeps, or 0 for no bound">
  ];
  let dependentDialects = ["benday::BendayDialect"];
}

def KeepHistoriesPass : TensorPass<"benday-keep-histories"> {
  let summary = "Gives each window with a `benday.history` the last chunk's steps in place of its padding";
  let dependentDialects = ["benday::BendayDialect"];
}

def CarryPass : TensorPass<"benday-carry"> {
  let summary = "Makes inputs states that results update, and takes both out of the signature";
  let description = [{
    Arguments and results go by their `benday.name`. If a result is marked `benday.commits`, the
    states change only where it is true, and it leaves the signature too. An input with an axis
    whose symbol is marked `data` starts empty, and grows along that axis.
  }];
  let options = [
    ListOption<"outputs", "outputs", "std::string", "The results to carry">,
    ListOption<"inputs", "inputs", "std::string", "For each, the input that it becomes">,
    Option<"hide", "hide", "bool", "false", "Mark all carried states as `hidden`">
  ];
  let dependentDialects = ["benday::BendayDialect"];
}

def ReuseStepsPass : TensorPass<"benday-reuse-steps"> {
  let summary = "Keeps what layers have computed of a `hidden` history, so that a call works on its new steps alone";
  let description = [{
    The caches are `derived` states. The first call after the history was set fills them from it.
  }];
  let dependentDialects = ["benday::BendayDialect"];
}

def TakeBytesPass : TensorPass<"benday-take-bytes"> {
  let summary = "Makes inputs arrive as bytes, and converts them at once";
  let description = [{ `--benday-sink-views` later moves the conversion into its readers. }];
  let options = [ListOption<"inputs", "inputs", "std::string", "Their names">];
  let dependentDialects = ["benday::BendayDialect"];
}
