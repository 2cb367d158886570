"""A JAX function as an ONNX graph, and running that on a CPU."""
