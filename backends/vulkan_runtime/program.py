"""Builds a shader's Vulkan pipelines and dispatches them. All of it runs inside `with device:`."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import Any

from ..errors import Unavailable
from ..evidence.ledger import compiling
from ..gl_runtime.buffers import Binding, Buffers, Storage, as_arrays
from ..gl_runtime.declarations import declared_blocks
from ..gl_runtime.source import Source
from .device import VulkanBuffer, VulkanDevice
from .inputs import InputLayout, Specialisation, binding_of
from .members import Reflected
from .spirv import Module, compile_module

# An adapter may pass sizes as specialisation constants, which takes a pipeline for each case.
_PIPELINES_KEPT = 64
# The kinds of resource, in spirv-cross's words, that no numpy array can fill.
_NOT_BUFFERS = ("images", "textures", "separate_images", "separate_samplers")


class VulkanProgram:
    """A compiled compute shader, with its descriptor sets and its pipelines."""

    def __init__(self, source: Source, device: VulkanDevice) -> None:
        self._device = device
        module = compile_module(source)
        reflection = module.reflection
        declared = declared_blocks(source.text)
        self._inputs = InputLayout(reflection, declared, source)
        push_constants = self._inputs.blocks.get(None)
        self._push_size = push_constants.size if push_constants else 0
        if missing := self._what_is_missing(module):
            raise Unavailable(f"{source.files[0]} cannot run on {device.name}: it needs {missing}")

        storage = [
            Storage(
                binding_of(block),
                block["name"],
                declared.get(block["name"]),
                _word_size(block, reflection),
            )
            for block in reflection.get("ssbos", ())
        ]
        self._buffers = Buffers(storage, device)
        vk = device.vk
        self._kinds = {block.binding: vk.VK_DESCRIPTOR_TYPE_STORAGE_BUFFER for block in storage}
        for block in reflection.get("ubos", ()):
            self._kinds[binding_of(block)] = vk.VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER
        self._resources = ExitStack()
        self._pipelines: dict[Specialisation, Any] = {}
        request = vk.VkShaderModuleCreateInfo(codeSize=len(module.code), pCode=module.code)
        self._module = self._create("ShaderModule", request)
        self._create_layout()

    def dispatch(
        self, buffers: Mapping[Any, Any], groups: Sequence[int], uniforms: Mapping[Any, Any]
    ) -> None:
        """Run `groups` work groups, and copy what the shader wrote back into the arrays."""
        vk = self._device.vk
        arrays = as_arrays(buffers, has_sets=True)
        inputs = self._inputs.sort(uniforms, arrays)
        pipeline = self._pipeline(inputs.specialisation)

        def record(commands: Any) -> None:
            compute = vk.VK_PIPELINE_BIND_POINT_COMPUTE
            vk.vkCmdBindPipeline(commands, compute, pipeline)
            vk.vkCmdBindDescriptorSets(
                commands, compute, self._layout, 0, len(self._sets), self._sets, 0, None
            )
            if self._push_size:
                stage = vk.VK_SHADER_STAGE_COMPUTE_BIT
                data = vk.ffi.from_buffer(inputs.push_constants)
                vk.vkCmdPushConstants(commands, self._layout, stage, 0, self._push_size, data)
            vk.vkCmdDispatch(commands, *groups)

        try:
            uploaded = self._buffers.upload(arrays)
            uploaded |= {key: self._buffers.new_buffer(data) for key, data in inputs.blocks.items()}
            self._bind({binding: uploaded[binding] for binding in self._kinds})
            self._device.submit(record)
            self._buffers.download()
        finally:
            self._buffers.release()

    def release(self) -> None:
        while self._pipelines:
            self._release_oldest_pipeline()
        self._resources.close()

    def _what_is_missing(self, module: Module) -> str | None:
        """Name something that the module needs, and that the device or poolcert cannot give it."""
        reflection = module.reflection
        for kind in _NOT_BUFFERS:
            for resource in reflection.get(kind, ()):
                return f"the image or sampler {resource['name']}, and poolcert binds only buffers"
        blocks = [*reflection.get("ssbos", ()), *reflection.get("ubos", ())]
        for block in blocks:
            if "array" in block:
                return f"an array of buffers, {block['name']}, and poolcert binds single buffers"
        limits = self._device.limits
        if self._push_size > limits.maxPushConstantsSize:
            return f"{self._push_size} bytes of push constants, of {limits.maxPushConstantsSize}"
        if any(block["set"] >= limits.maxBoundDescriptorSets for block in blocks):
            return f"more than {limits.maxBoundDescriptorSets} descriptor sets"
        return next(filter(None, map(self._device.lacks, module.capabilities())), None)

    def _create(self, kind: str, request: Any) -> Any:
        """Create a Vulkan object, such as a "PipelineLayout", which `release` destroys."""
        vk = self._device.vk
        handle = getattr(vk, f"vkCreate{kind}")(self._device.handle, request, None)
        self._resources.callback(getattr(vk, f"vkDestroy{kind}"), self._device.handle, handle, None)
        return handle

    def _create_layout(self) -> None:
        """Create the pipeline's layout, and one descriptor set for each that the shader numbers."""
        vk = self._device.vk
        stage = vk.VK_SHADER_STAGE_COMPUTE_BIT
        places = {_set_and_number(binding): kind for binding, kind in self._kinds.items()}
        set_layouts = []
        for wanted in range(max((index for index, _ in places), default=0) + 1):
            bindings = [
                vk.VkDescriptorSetLayoutBinding(number, kind, 1, stage)
                for (index, number), kind in places.items()
                if index == wanted
            ]
            request = vk.VkDescriptorSetLayoutCreateInfo(pBindings=bindings)
            set_layouts.append(self._create("DescriptorSetLayout", request))
        ranges = [vk.VkPushConstantRange(stage, 0, self._push_size)] if self._push_size else []
        request = vk.VkPipelineLayoutCreateInfo(pSetLayouts=set_layouts, pPushConstantRanges=ranges)
        self._layout = self._create("PipelineLayout", request)

        kinds = (vk.VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, vk.VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER)
        sizes = [vk.VkDescriptorPoolSize(kind, max(len(places), 1)) for kind in kinds]
        request = vk.VkDescriptorPoolCreateInfo(maxSets=len(set_layouts), pPoolSizes=sizes)
        allocation = vk.VkDescriptorSetAllocateInfo(
            descriptorPool=self._create("DescriptorPool", request), pSetLayouts=set_layouts
        )
        self._sets = vk.vkAllocateDescriptorSets(self._device.handle, allocation)

    def _pipeline(self, specialisation: Specialisation) -> Any:
        """Return the pipeline for these values of the constants, and build it on first use."""
        if specialisation not in self._pipelines:
            if len(self._pipelines) == _PIPELINES_KEPT:
                self._release_oldest_pipeline()
            with compiling():
                self._pipelines[specialisation] = self._new_pipeline(specialisation)
        return self._pipelines[specialisation]

    def _new_pipeline(self, specialisation: Specialisation) -> Any:
        vk = self._device.vk
        entries = []
        data = b""
        for constant, value in specialisation:
            entries.append(vk.VkSpecializationMapEntry(constant, len(data), len(value)))
            data += value
        values = vk.VkSpecializationInfo(
            pMapEntries=entries, dataSize=len(data), pData=vk.ffi.from_buffer(data)
        )
        stage = vk.VkPipelineShaderStageCreateInfo(
            stage=vk.VK_SHADER_STAGE_COMPUTE_BIT,
            module=self._module,
            pName="main",
            pSpecializationInfo=values,
        )
        request = vk.VkComputePipelineCreateInfo(stage=stage, layout=self._layout)
        return vk.vkCreateComputePipelines(self._device.handle, None, 1, [request], None)[0]

    def _release_oldest_pipeline(self) -> None:
        pipeline = self._pipelines.pop(next(iter(self._pipelines)))
        self._device.vk.vkDestroyPipeline(self._device.handle, pipeline, None)

    def _bind(self, buffers: Mapping[Binding, VulkanBuffer]) -> None:
        """Point each descriptor at its buffer."""
        vk = self._device.vk
        for binding, buffer in buffers.items():
            index, number = _set_and_number(binding)
            write = vk.VkWriteDescriptorSet(
                dstSet=self._sets[index],
                dstBinding=number,
                descriptorCount=1,
                descriptorType=self._kinds[binding],
                pBufferInfo=[vk.VkDescriptorBufferInfo(buffer.handle, 0, buffer.size)],
            )
            vk.vkUpdateDescriptorSets(self._device.handle, 1, [write], 0, None)


def _set_and_number(binding: Binding) -> tuple[int, int]:
    return binding if isinstance(binding, tuple) else (0, binding)


def _word_size(block: Reflected, reflection: Reflected) -> int:
    """Return the bytes that a block is read in: 4, or fewer for a narrow type."""
    last = reflection["types"][block["type"]]["members"][-1]
    return min(int(last.get("array_stride", 4)), 4)
