include "benday/Dialect/Contract.td"

def AutodiffPass : TensorPass<"benday-autodiff"> {
  let summary = "Replaces each benday.grad with the ops that compute its gradients";
  let description = [{
    Walks back from the loss and applies one rule for each op on a path to a wanted tensor. A tensor
    with several readers gets the sum of their gradients, and one with no path to the loss gets
    zeros. An op on a path that has no rule is an error.
  }];
}
