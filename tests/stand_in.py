"""A stand-in for a GPU. It shows where tensors are, how much memory they take and which operators run, but no speed.

Its tensors are CPU memory under the label of torch's spare device type. Each operator applies CUDA's rule on mixing
devices, and then runs its CPU kernel. torch cannot forget a device, so `install` is for a process of its own.
Unlike on CUDA, `module.to` unties tied weights, so they are counted twice.
"""

import contextlib
import ctypes
import functools
import math
import weakref
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import torch
from torch.utils import backend_registration

NAME = "standin"
_DLPACK_CPU, _DLPACK_SPARE = 1, 12
_VIEWS = {"view", "as_strided", "_reshape_alias", "unfold", "view_as_real", "view_as_complex", "set_"}
_INDEXING = {"index", "index_put", "index_put_", "_index_put_impl_"}
_ATTENTION = "scaled_dot_product_attention"
_TAKEN_WHOLE = {"copy_", "convolution", "native_layer_norm", "embedding", "_grouped_mm", _ATTENTION}
"""They have no CPU kernel of their own, and what they are made of depends on the device."""

Hook = Callable[[str, tuple], None]
"""Sees an operator's name and arguments before it runs, and may raise what a real card would."""


@dataclass
class Usage:
    """What happens on the device within `watching`. Bytes are those of tensors that are made within it."""

    hook: Hook | None = None
    room: float = math.inf
    calls: Counter = field(default_factory=Counter)
    live: int = 0
    peak: int = 0

    def allocate(self, storage: torch.UntypedStorage) -> None:
        size = storage.nbytes()
        if self.live + size > self.room:
            raise torch.OutOfMemoryError(f"CUDA out of memory. Tried to allocate {size} bytes.")
        self.live += size
        self.peak = max(self.peak, self.live)
        weakref.finalize(storage, self._free, size)

    def _free(self, size: int) -> None:
        self.live -= size


_watchers: list[Usage] = []


@contextlib.contextmanager
def watching(hook: Hook | None = None, room: float = math.inf) -> Iterator[Usage]:
    _watchers.append(Usage(hook, room))
    try:
        yield _watchers[-1]
    finally:
        _watchers.pop()


def lacking() -> str:
    """Why this torch cannot have the device, or an empty string."""
    if hasattr(backend_registration, "_setup_privateuseone_for_python_backend"):
        return ""
    return f"torch {torch.__version__} cannot define a device in Python"


@functools.cache
def install() -> torch.library.Library:
    """The kernels last as long as the library, which the cache keeps."""

    class Module(backend_registration._DummyBackendModule):
        get_amp_supported_dtype = staticmethod(lambda: [torch.float16, torch.bfloat16])
        get_rng_state = staticmethod(lambda *_: torch.get_rng_state())
        set_rng_state = synchronize = empty_cache = staticmethod(lambda *_: None)

    backend_registration._setup_privateuseone_for_python_backend(NAME, Module())
    library = torch.library.Library("aten", "IMPL")
    for full_name in torch._C._dispatch_get_all_op_names():
        namespace, _, rest = full_name.partition("::")
        name, _, overload = rest.partition(".")
        has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key(full_name, "CPU")
        if namespace == "aten" and (has_kernel or name in _TAKEN_WHOLE):
            operator = getattr(getattr(torch.ops.aten, name), overload or "default")
            library.impl(operator, functools.partial(_view if name in _VIEWS else _run, name, operator), "PrivateUse1")
    library.impl(_ATTENTION, torch.library.fallthrough_kernel, "AutogradPrivateUse1")

    # The device has no allocator, so a storage that copied itself would crash the process.
    deepcopy = torch.Tensor.__deepcopy__
    torch.Tensor.__deepcopy__ = lambda tensor, memo: tensor.clone() if _is_here(tensor) else deepcopy(tensor, memo)
    return library


def _view(name, operator, /, *args, **options):
    return operator.redispatch(torch._C.DispatchKeySet(torch._C.DispatchKey.CPU), *args, **options)


def _run(name, operator, /, *args, **options):
    _refuse_cpu_arguments(name, args, options)
    for usage in _watchers:
        if not name.startswith("empty"):  # That starts no kernel.
            usage.calls[name] += 1
        if usage.hook:
            usage.hook(name, args)

    names, written, _ = _parameters(operator)
    given = dict(zip(names, args, strict=False)) | options
    lowered = {key: _to_cpu(value) for key, value in given.items()}
    if name == "resize_":  # Borrowed memory cannot grow.
        lowered["self"] = lowered["self"].clone()
    result = _on_cpu(name, operator, list(lowered.values())[: len(args)], {key: lowered[key] for key in options})

    if not written or result is None:
        return _to_device(result)
    for key in written:
        if given[key].shape != lowered[key].shape:
            given[key].data = _to_device(lowered[key])
    return tuple(given[key] for key in written) if len(written) > 1 else given[written[0]]


@functools.cache
def _parameters(operator):
    """Their names, the names of those that it writes to, and the places of those that are tensors."""
    parameters = operator._schema.arguments
    written = [one.name for one in parameters if one.alias_info and one.alias_info.is_write]
    tensor_places = [at for at, one in enumerate(parameters) if isinstance(one.type, torch.TensorType)]
    return [one.name for one in parameters], written, tensor_places


def _on_cpu(name, operator, args, options):
    if name == "histc":  # CUDA's counts integers too, and transformers' MoE relies on that.
        return operator(args[0].float(), *args[1:], **options).to(args[0].dtype)
    # In `x % 2`, a bare number arrives where a tensor is declared, and so the overload must be chosen again.
    _, _, tensor_places = _parameters(operator)
    if any(at < len(args) and isinstance(args[at], int | float) for at in tensor_places):
        operator = operator.overloadpacket
    return operator(*args, **options)


def _refuse_cpu_arguments(name, args, options):
    """As CUDA does. It allows scalars, the source of a copy, and indices."""
    if name == "copy_":
        return
    for argument in (args[0], *args[2:]) if name in _INDEXING else (*args, *options.values()):
        for value in argument if isinstance(argument, list | tuple) else [argument]:
            if isinstance(value, torch.Generator) or (torch.is_tensor(value) and value.is_cpu and value.dim()):
                raise RuntimeError(
                    f"Expected all tensors to be on the same device, but found at least two devices, {NAME}:0 and cpu!"
                )


def _is_here(tensor):
    return tensor.device.type == NAME


def _to_cpu(value):
    if isinstance(value, list | tuple):
        return [_to_cpu(each) for each in value]
    if isinstance(value, torch.device):
        return torch.device("cpu")
    if not (torch.is_tensor(value) and _is_here(value)):
        return value
    if not value.numel():  # It may be an `out=` that is about to grow.
        return torch.empty(value.shape, dtype=value.dtype, device="cpu")
    return _labelled(value, _DLPACK_CPU)


def _to_device(value):
    if isinstance(value, list | tuple):
        return type(value)(map(_to_device, value))
    if not torch.is_tensor(value):
        return value
    for usage in _watchers:
        usage.allocate(value.untyped_storage())
    return _labelled(value, _DLPACK_SPARE)


class _DlTensor(ctypes.Structure):
    """The first fields of DLPack's record."""

    _fields_ = (("data", ctypes.c_void_p), ("device_type", ctypes.c_int32), ("device_id", ctypes.c_int32))


_open_capsule = ctypes.PYFUNCTYPE(ctypes.POINTER(_DlTensor), ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _labelled(tensor, device_type):
    """The same memory, so views and writes in place work as they should."""
    capsule = torch._C._to_dlpack(tensor)
    record = _open_capsule(capsule, b"dltensor").contents
    record.device_type = device_type
    record.device_id = 0
    return torch._C._from_dlpack(capsule)
