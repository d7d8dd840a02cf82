#pragma once

#include "benday/Driver/Compiler.h"
#include "benday/Import/Import.h"

namespace benday::driver {

/// `importModel`, and with `carryAll` the passes that make a stream of the graph. `declared` is the
/// model before it was given its shapes, which still shows the axes that are open.
ImportedGraph importAsAsked(const ModelFile &declared, const ModelFile &model,
                            const ImportOptions &import, const CompileOptions &options,
                            mlir::MLIRContext &context);

/// The `Signature::delay` of such a stream, which no size changes.
int64_t planDelay(const ModelFile &declared, const ModelFile &model, const ImportOptions &import,
                  const CompileOptions &options, mlir::MLIRContext &context);

} // namespace benday::driver
