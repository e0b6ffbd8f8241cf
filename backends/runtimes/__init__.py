"""Built-in backends for runtimes such as PyTorch and ONNX Runtime.

Each module imports its own runtime. This one imports none, since any may be missing.
"""
