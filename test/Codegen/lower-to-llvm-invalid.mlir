// RUN: benday-opt %s --split-input-file --verify-diagnostics --benday-lower-to-llvm

// expected-error @+1 {{should have a body and no results}}
func.func private @run()

// -----

func.func @kernel(%ok: i1) {
  // expected-error @+1 {{should be in @run}}
  cf.assert %ok, "it could only abort"
  return
}

// -----

func.func @run(%first: index, %count: index) {
  %one = arith.constant 1 : index
  // expected-error @+1 {{should count once from 0}}
  scf.parallel (%part) = (%first) to (%count) step (%one) {}
  return
}
