// The input is an ONNX model. What the importer accepts must be valid, since later passes trust it.
#include "Fuzzer.h"

#include "benday/Import/Import.h"

#include "mlir/IR/Verifier.h"

void benday::readInput(std::string_view bytes) {
  ModelFile model = ModelFile::parse(bytes);
  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  auto evaluate = [](mlir::ModuleOp, const WeightStore &) -> Array {
    refuse("the fuzzer generates no code");
  };
  ImportedGraph graph = importModel(model, {.evaluate = evaluate}, context);
  if (mlir::failed(mlir::verify(*graph.module)))
    std::abort();
}
