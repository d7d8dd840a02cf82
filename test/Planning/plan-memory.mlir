// RUN: benday-opt %s --split-input-file --benday-plan-memory | FileCheck %s

// The third buffer takes the place of the first: the header and two buffers are enough.
// CHECK-LABEL: func.func @run(%{{.*}}: memref<2112xi8>, %{{.*}}: memref<0xi8>)
// CHECK-NOT: memref.alloc
func.func private @step(memref<256xf32>, memref<256xf32>)
func.func @prepare() { return }
func.func @run() {
  %zero = arith.constant 0 : index
  %a = memref.alloc() : memref<1024xi8>
  %b = memref.alloc() : memref<1024xi8>
  %c = memref.alloc() : memref<1024xi8>
  %x = memref.view %a[%zero][] : memref<1024xi8> to memref<256xf32>
  %y = memref.view %b[%zero][] : memref<1024xi8> to memref<256xf32>
  %z = memref.view %c[%zero][] : memref<1024xi8> to memref<256xf32>
  call @step(%x, %y) : (memref<256xf32>, memref<256xf32>) -> ()
  call @step(%y, %z) : (memref<256xf32>, memref<256xf32>) -> ()
  return
}

// -----

// The next round of the loop reads the first buffer again, so it needs all three.
// CHECK-LABEL: func.func @run(%{{.*}}: memref<3136xi8>,
func.func private @step(memref<256xf32>, memref<256xf32>)
func.func @prepare() { return }
func.func @run(%steps: index) {
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %a = memref.alloc() : memref<1024xi8>
  scf.for %step = %zero to %steps step %one {
    %b = memref.alloc() : memref<1024xi8>
    %c = memref.alloc() : memref<1024xi8>
    %x = memref.view %a[%zero][] : memref<1024xi8> to memref<256xf32>
    %y = memref.view %b[%zero][] : memref<1024xi8> to memref<256xf32>
    %z = memref.view %c[%zero][] : memref<1024xi8> to memref<256xf32>
    func.call @step(%x, %y) : (memref<256xf32>, memref<256xf32>) -> ()
    func.call @step(%y, %z) : (memref<256xf32>, memref<256xf32>) -> ()
  }
  return
}

// -----

// A weight that only @prepare reads lies beyond the constants that are kept.
// CHECK: @raw {{.*}}benday.offset = 1024
// CHECK: @packed {{.*}}benday.offset = 0
// CHECK: func.func @prepare(%{{.*}}: memref<2048xi8>)
// CHECK: func.func @run(%{{.*}}: memref<64xi8>, %{{.*}}: memref<1024xi8>)
memref.global "private" @raw : memref<1024xi8> {benday.weight = "w"}
memref.global "private" @packed : memref<1024xi8>
func.func @prepare() {
  %raw = memref.get_global @raw : memref<1024xi8>
  return
}
func.func @run() {
  %packed = memref.get_global @packed : memref<1024xi8>
  return
}

// -----

// Buffers of run-time length share a shelf if they are never alive together.
// CHECK-LABEL: benday.shelves = [#{{[a-z0-9]+}}]
// CHECK: func.func @run(%{{.*}}: memref<64xi8>, %{{.*}}: memref<0xi8>, %[[SHELVES:[a-z0-9]+]]: memref
// CHECK: arith.maxsi
// CHECK-COUNT-2: memref.view %[[SHELVES]]
module attributes {benday.symbols = #benday.sizes<rows:8, columns:8>} {
  func.func private @fill(memref<1xf32>)
  func.func @prepare() { return }
  func.func @run(%rows: index, %columns: index) {
    %zero = arith.constant 0 : index
    %a = memref.alloc() {benday.bytes = #benday.sizes<64 * rows:8>} : memref<512xi8>
    %b = memref.alloc() {benday.bytes = #benday.sizes<64 * columns:8>} : memref<512xi8>
    %x = memref.view %a[%zero][] : memref<512xi8> to memref<1xf32>
    %y = memref.view %b[%zero][] : memref<512xi8> to memref<1xf32>
    call @fill(%x) : (memref<1xf32>) -> ()
    call @fill(%y) : (memref<1xf32>) -> ()
    return
  }
}
