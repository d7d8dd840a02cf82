include "benday/Dialect/Contract.td"

def PlanStreamPass : TensorPass<"benday-plan-stream"> {
  let summary = "Finds the axis of time, and refuses a graph whose chunks would not give what one whole run gives";
  let description = [{
    It goes by the scans that are marked `benday.recurrent`, by causal padding, and by the
    `benday.axes` of the arguments. Each window that needs earlier steps gets a `benday.history`.
    This pass runs on a graph as it is imported with fixed sizes, and takes the names of nodes from
    its locations.
  }];
  let options = [
    Option<"mayMix", "may-mix", "bool", "false", "Let ops mix the steps of a chunk, as a loss does">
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
    ListOption<"inputs", "inputs", "std::string", "For each, the input that it becomes">
  ];
  let dependentDialects = ["benday::BendayDialect"];
}

def TakeBytesPass : TensorPass<"benday-take-bytes"> {
  let summary = "Makes inputs arrive as bytes, and converts them at once";
  let description = [{ `--benday-sink-views` later moves the conversion into its readers. }];
  let options = [ListOption<"inputs", "inputs", "std::string", "Their names">];
  let dependentDialects = ["benday::BendayDialect"];
}
