"""Of ONNX Runtime's tools for transformers, the one that programs need to run a model."""
