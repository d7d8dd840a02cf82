// RUN: benday-opt %s --split-input-file --verify-diagnostics --benday-plan-memory

func.func @prepare() { return }
func.func @run(%size: index) {
  // expected-error @+1 {{is not memory as --benday-lower-to-linalg writes it}}
  %open = memref.alloc(%size) : memref<?xi8>
  return
}

// -----

func.func @prepare() { return }
func.func @run(%at: index) {
  // expected-error @+1 {{is not memory as}}
  %without_a_view = memref.alloc() : memref<8xi8>
  memref.load %without_a_view[%at] : memref<8xi8>
  return
}

// -----

// expected-error @+1 {{is not memory as}}
memref.global @floats : memref<8xf32>
func.func @prepare() { return }
func.func @run() { return }

// -----

func.func @prepare() {
  // expected-error @+1 {{is not memory as}}
  %outside_a_call = memref.alloc() : memref<8xi8>
  return
}
func.func @run() { return }
