// RUN: benday-opt %s --benday-set-target | FileCheck %s --check-prefix=KEPT
// RUN: benday-opt %s --benday-set-target=registers=32 | FileCheck %s --check-prefix=CHANGED
// RUN: benday-opt %s --benday-set-target='target=aarch64-linux-gnu' | FileCheck %s --check-prefix=NEON
// RUN: not benday-opt %s --benday-set-target='target=x86_64-linux-gnu cpu=abacus' 2>&1 \
// RUN:   | FileCheck %s --check-prefix=UNKNOWN
// RUN: benday-opt %s --benday-set-target=changes=tile_cycles=2.5,ports=3 \
// RUN:   | FileCheck %s --check-prefix=ANY
// RUN: sed s/tile_cycles/tile_cycle/ %s | not benday-opt --benday-set-target 2>&1 \
// RUN:   | FileCheck %s --check-prefix=MISSPELT

// KEPT: benday.machine = {tile_cycles = 2.000000e+01 : f64}
// CHANGED: benday.machine = {registers = 32 : i64, tile_cycles =
// NEON: benday.machine = {{.*}}registers = 30 : i64, {{.*}}vector_bytes = 16 : i64}
// ANY: benday.machine = {ports = 3 : i64, tile_cycles = 2.500000e+00 : f64}
// UNKNOWN: error: {{.*}}abacus
// MISSPELT: error: a machine has no tile_cycle;
module attributes {benday.machine = {tile_cycles = 20.0}} {}
