"""The Vulkan runtime behind `Shader`.

A shader is preprocessed as for OpenGL. glslang compiles the text to SPIR-V, spirv-cross says what
the module expects, and a `VulkanProgram` runs it on the `VulkanDevice`.
"""
