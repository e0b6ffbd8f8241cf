"""The OpenGL runtime behind `Shader`.

A shader's files and defines are preprocessed into a `Source`, compiled into a `GlProgram`, and
dispatched on the `GlDevice`. The Vulkan runtime shares the preprocessor and the buffers.
"""
