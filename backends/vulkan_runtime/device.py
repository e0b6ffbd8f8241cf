"""The Vulkan device on which this process runs its shaders, and the device's buffers."""

import os
import threading
from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Any

from ..errors import Unavailable
from ..gl_runtime.errors import ShaderError
from .spirv import INSTALL

_VERSION = 1 << 22 | 2 << 12  # Vulkan 1.2, the first with 8 and 16-bit types in its core
_ATOMIC_FLOAT = "VK_EXT_shader_atomic_float"
# The SPIR-V capabilities that every device has: Matrix and Shader.
_ALWAYS = (0, 1)
# Further capabilities by number, each with the feature of the device that grants it.
_FEATURES = {
    9: "shaderFloat16",
    10: "shaderFloat64",
    11: "shaderInt64",
    12: "shaderBufferInt64Atomics",
    22: "shaderInt16",
    39: "shaderInt8",
    4433: "storageBuffer16BitAccess",
    4434: "uniformAndStorageBuffer16BitAccess",
    4435: "storagePushConstant16",
    4448: "storageBuffer8BitAccess",
    4449: "uniformAndStorageBuffer8BitAccess",
    4450: "storagePushConstant8",
    5345: "vulkanMemoryModel",
    5346: "vulkanMemoryModelDeviceScope",
    6033: "shaderBufferFloat32AtomicAdd",
}
# The capabilities for subgroups, in the order of the bits in `supportedOperations`.
_SUBGROUPS = {
    61: "basic subgroup operations",
    62: "subgroup votes",
    63: "subgroup arithmetic",
    64: "subgroup ballots",
    65: "subgroup shuffles",
    66: "relative subgroup shuffles",
    67: "clustered subgroup operations",
    68: "subgroup quads",
}
_opening = threading.Lock()


class VulkanDevice:
    """A device with one compute queue. Any thread may use it, but only inside `with device:`."""

    # The extensions that a shader may test for with `#ifdef`.
    extensions = frozenset(
        (
            *("GL_EXT_shader_16bit_storage", "GL_EXT_shader_8bit_storage"),
            *("GL_EXT_shader_explicit_arithmetic_types", "GL_EXT_control_flow_attributes"),
            *("GL_EXT_scalar_block_layout", "GL_GOOGLE_include_directive"),
            *(
                f"GL_EXT_shader_explicit_arithmetic_types_{kind}"
                for kind in ("int8", "int16", "int32", "int64", "float16", "float32", "float64")
            ),
        )
    )
    bindings = 256  # Vulkan has no such limit, but some drivers allocate up to the highest number

    def __init__(self) -> None:
        try:
            import_module("pcpp")
            self.vk: Any = import_module("vulkan")
        except ImportError as error:
            raise Unavailable(
                f"{error.name} is not installed; run: pip install vulkan pcpp"
            ) from None
        except OSError:
            raise Unavailable(f"there is no Vulkan loader; {INSTALL}") from None
        vk = self.vk
        self._physical = self._best_physical_device()
        subgroups = vk.VkPhysicalDeviceSubgroupProperties()
        self._properties = vk.VkPhysicalDeviceProperties2(pNext=subgroups)
        vk.vkGetPhysicalDeviceProperties2(self._physical, self._properties)
        self.name: str = vk.ffi.string(self._properties.properties.deviceName).decode()
        self.limits: Any = self._properties.properties.limits
        self.largest_buffer: int = self.limits.maxStorageBufferRange
        self.most_groups: tuple[int, ...] = tuple(self.limits.maxComputeWorkGroupCount)
        self._capabilities = {*_ALWAYS}
        for bit, capability in enumerate(_SUBGROUPS):
            if subgroups.supportedOperations >> bit & 1:
                self._capabilities.add(capability)

        families = vk.vkGetPhysicalDeviceQueueFamilyProperties(self._physical)
        family = next(n for n, f in enumerate(families) if f.queueFlags & vk.VK_QUEUE_COMPUTE_BIT)
        self.handle: Any = self._create_with_all_features(family)
        self._queue = vk.vkGetDeviceQueue(self.handle, family, 0)
        pool = vk.VkCommandPoolCreateInfo(
            flags=vk.VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT, queueFamilyIndex=family
        )
        allocation = vk.VkCommandBufferAllocateInfo(
            commandPool=vk.vkCreateCommandPool(self.handle, pool, None), commandBufferCount=1
        )
        self._commands = vk.vkAllocateCommandBuffers(self.handle, allocation)[0]
        self._memory = vk.vkGetPhysicalDeviceMemoryProperties(self._physical)
        self._pid = os.getpid()
        self._lock = threading.Lock()

    def __enter__(self) -> "VulkanDevice":
        if os.getpid() != self._pid:
            raise ShaderError("Vulkan hangs in a forked process; start it with the spawn method")
        self._lock.acquire()
        return self

    def __exit__(self, *exception: object) -> None:
        self._lock.release()

    def lacks(self, capability: int) -> str | None:
        """Return the name of a SPIR-V capability if it cannot be used here, or else None."""
        if capability in self._capabilities:
            return None
        return (_FEATURES | _SUBGROUPS).get(capability, f"SPIR-V capability {capability}")

    def new_buffer(self, data: bytes) -> "VulkanBuffer":
        return VulkanBuffer(self, data)

    def submit(self, record: Callable[[Any], None]) -> None:
        """Run the commands that `record` writes to a command buffer, and wait for their results."""
        vk = self.vk
        vk.vkBeginCommandBuffer(self._commands, vk.VkCommandBufferBeginInfo())
        record(self._commands)
        barrier = vk.VkMemoryBarrier(
            srcAccessMask=vk.VK_ACCESS_SHADER_WRITE_BIT, dstAccessMask=vk.VK_ACCESS_HOST_READ_BIT
        )
        stages = vk.VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, vk.VK_PIPELINE_STAGE_HOST_BIT
        vk.vkCmdPipelineBarrier(self._commands, *stages, 0, 1, [barrier], 0, None, 0, None)
        vk.vkEndCommandBuffer(self._commands)
        vk.vkQueueSubmit(self._queue, 1, [vk.VkSubmitInfo(pCommandBuffers=[self._commands])], None)
        vk.vkQueueWaitIdle(self._queue)

    def host_memory_type(self, allowed: int) -> int:
        """Return a memory type, among the bits of `allowed`, that the host reads with no flush."""
        vk = self.vk
        wanted = vk.VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | vk.VK_MEMORY_PROPERTY_HOST_COHERENT_BIT
        return next(
            index
            for index in range(self._memory.memoryTypeCount)
            if allowed >> index & 1
            and self._memory.memoryTypes[index].propertyFlags & wanted == wanted
        )

    def _best_physical_device(self) -> Any:
        """Return a GPU if there is one, or else a software driver."""
        vk = self.vk
        request = vk.VkInstanceCreateInfo(
            pApplicationInfo=vk.VkApplicationInfo(apiVersion=_VERSION)
        )
        try:
            devices = vk.vkEnumeratePhysicalDevices(vk.vkCreateInstance(request, None))
        except vk.VkError:
            devices = []
        properties = vk.vkGetPhysicalDeviceProperties
        usable = [device for device in devices if properties(device).apiVersion >= _VERSION]
        if not usable:
            raise Unavailable(f"there is no driver for Vulkan 1.2; {INSTALL}")
        return min(
            usable,
            key=lambda device: properties(device).deviceType == vk.VK_PHYSICAL_DEVICE_TYPE_CPU,
        )

    def _create_with_all_features(self, family: int) -> Any:
        """Return the logical device, and note the capabilities that its features grant."""
        vk = self.vk
        offered = vk.vkEnumerateDeviceExtensionProperties(self._physical, None)
        extensions = [_ATOMIC_FLOAT] if _ATOMIC_FLOAT in (e.extensionName for e in offered) else []
        atomics = vk.VkPhysicalDeviceShaderAtomicFloatFeaturesEXT()
        of_1_2 = vk.VkPhysicalDeviceVulkan12Features(pNext=atomics if extensions else None)
        of_1_1 = vk.VkPhysicalDeviceVulkan11Features(pNext=of_1_2)
        features = vk.VkPhysicalDeviceFeatures2(pNext=of_1_1)
        vk.vkGetPhysicalDeviceFeatures2(self._physical, features)
        for capability, name in _FEATURES.items():
            groups = (features.features, of_1_1, of_1_2, atomics)
            if any(getattr(group, name, False) for group in groups):
                self._capabilities.add(capability)
        queue = vk.VkDeviceQueueCreateInfo(queueFamilyIndex=family, pQueuePriorities=[1.0])
        request = vk.VkDeviceCreateInfo(
            pNext=features, pQueueCreateInfos=[queue], ppEnabledExtensionNames=extensions
        )
        return vk.vkCreateDevice(self._physical, request, None)


class VulkanBuffer:
    """A buffer in memory that the host can read. It serves a storage block or a uniform block."""

    def __init__(self, device: VulkanDevice, data: bytes) -> None:
        vk = device.vk
        self._device = device
        self.size = len(data)
        usage = vk.VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | vk.VK_BUFFER_USAGE_UNIFORM_BUFFER_BIT
        request = vk.VkBufferCreateInfo(size=self.size, usage=usage)
        self.handle: Any = vk.vkCreateBuffer(device.handle, request, None)
        needs = vk.vkGetBufferMemoryRequirements(device.handle, self.handle)
        allocation = vk.VkMemoryAllocateInfo(
            allocationSize=needs.size, memoryTypeIndex=device.host_memory_type(needs.memoryTypeBits)
        )
        self._memory = vk.vkAllocateMemory(device.handle, allocation, None)
        vk.vkBindBufferMemory(device.handle, self.handle, self._memory, 0)
        self._mapped = vk.vkMapMemory(device.handle, self._memory, 0, self.size, 0)
        self._mapped[:] = data

    def read(self) -> bytes:
        return bytes(self._mapped)

    def release(self) -> None:
        self._device.vk.vkDestroyBuffer(self._device.handle, self.handle, None)
        self._device.vk.vkFreeMemory(self._device.handle, self._memory, None)


def vulkan_device() -> VulkanDevice:
    """Return the device, opening it on first use. Raise Unavailable if there is no Vulkan."""
    with _opening:
        return _open()


@cache
def _open() -> VulkanDevice:
    return VulkanDevice()
