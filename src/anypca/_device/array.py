"""A PyTorch tensor under NumPy's dispatch protocols, so that solvers and families run on it as is.

Host operands are uploaded, and a single number comes back to the host. A function that is not
listed here runs on the host: that suits rank x rank matrices, and is correct but slow for the rest.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import DTypeLike

from anypca._device.choice import torch_device
from anypca._types import Array


def _in_full_precision(product: Callable[..., torch.Tensor], *operands: Any) -> torch.Tensor:
    """A program may allow TF32 for its own ends, whose three digits would stall a line search."""
    settings = torch.backends.cuda.matmul
    # Once the newer setting has been used, reading the older one is an error.
    is_new = hasattr(settings, "fp32_precision")
    if settings.fp32_precision == "tf32" if is_new else settings.allow_tf32:
        return product(*(one.double() for one in operands)).to(operands[0].dtype)
    return product(*operands)


_UFUNCS: dict[str, Callable[..., torch.Tensor]] = {
    **{
        name: getattr(torch, name)
        for name in (
            *("add", "subtract", "multiply", "divide", "negative", "absolute"),
            *("sqrt", "square", "exp", "log", "log1p", "logaddexp", "floor", "maximum", "minimum"),
            *("equal", "not_equal", "less", "less_equal", "greater", "greater_equal"),
            *("isnan", "isinf", "isfinite", "bitwise_and", "bitwise_or"),
        )
    },
    **{
        name: getattr(torch.special, name)
        for name in ("expit", "logit", "gammaln", "xlogy", "xlog1py", "erfcx", "ndtri", "log_ndtr")
    },
    "equal": torch.eq,
    "matmul": partial(_in_full_precision, torch.matmul),
    "power": torch.pow,
    "invert": torch.bitwise_not,
}


def _torch_dtype(dtype: DTypeLike) -> torch.dtype:
    return getattr(torch, np.dtype(dtype).name)


def upload(value: Any, dtype: DTypeLike | None = None) -> torch.Tensor:
    if isinstance(value, DeviceArray):
        return value.tensor if dtype is None else value.tensor.to(_torch_dtype(dtype))
    if np.isscalar(value):  # unlike a copy, this does not wait for the device
        number = np.asarray(value, dtype)
        return torch.full(
            (), number.item(), dtype=_torch_dtype(number.dtype), device=torch_device()
        )
    host = np.require(value, dtype, ["C", "W"])  # PyTorch takes no read-only or reversed array
    return torch.from_numpy(host).to(torch_device(), copy=True)


def download(tensor: torch.Tensor) -> Array:
    return tensor.to("cpu", copy=True).numpy()


def on_device(value: Any, dtype: DTypeLike | None = None) -> Any:
    return DeviceArray(upload(value, dtype))


def _result(tensor: torch.Tensor) -> Any:
    return DeviceArray(tensor) if tensor.ndim else download(tensor)[()]


def _to_host(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return type(value)(map(_to_host, value))
    return download(value.tensor) if isinstance(value, DeviceArray) else value


def _index(key: Any) -> Any:
    if isinstance(key, tuple):
        return tuple(map(_index, key))
    return upload(key) if isinstance(key, np.ndarray | DeviceArray | list) else key


def _promoted(operands: Sequence[Any], dtype: DTypeLike | None = None) -> list[torch.Tensor]:
    common = dtype or np.result_type(*(getattr(one, "dtype", one) for one in operands))
    return [upload(one, common) for one in operands]


class DeviceArray(NDArrayOperatorsMixin):
    def __init__(self, tensor: torch.Tensor) -> None:
        self.tensor = tensor
        self.shape, self.ndim, self.size = tuple(tensor.shape), tensor.ndim, tensor.numel()
        self.dtype = np.dtype(str(tensor.dtype).removeprefix("torch."))

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return map(_result, self.tensor)

    def __getitem__(self, key: Any) -> Any:
        return _result(self.tensor[_index(key)])

    def __setitem__(self, key: Any, value: Any) -> None:
        self.tensor[_index(key)] = upload(value, self.dtype)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.asarray(download(self.tensor), dtype)

    @property
    def T(self) -> Any:
        return DeviceArray(self.tensor.T if self.ndim == 2 else self.tensor)

    def astype(self, dtype: DTypeLike, copy: bool = True) -> Any:
        return DeviceArray(self.tensor.to(_torch_dtype(dtype), copy=copy))

    def copy(self) -> Any:
        return DeviceArray(self.tensor.clone())

    def reshape(self, *shape: Any) -> Any:
        return DeviceArray(self.tensor.reshape(*shape))

    def ravel(self) -> Any:
        return self.reshape(-1)

    def sum(self, axis: int | None = None, keepdims: bool = False) -> Any:
        return _result(self.tensor.sum(axis, keepdim=keepdims))

    def mean(self, axis: int | None = None, keepdims: bool = False) -> Any:
        return _result(self.tensor.mean(axis, keepdim=keepdims))

    def any(self) -> bool:
        return bool(self.tensor.any())

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        (out,) = options.pop("out", [None])
        if method != "__call__" or options or ufunc.__name__ not in _UFUNCS:
            result = getattr(ufunc, method)(*_to_host(inputs), **options)
        else:
            # Python's own numbers do not widen an array's type.
            kinds = [type(x) if type(x) in (int, float) else _dtype_of(x) for x in inputs]
            wanted = ufunc.resolve_dtypes((*kinds, None))
            result = _result(_UFUNCS[ufunc.__name__](*map(upload, inputs, wanted)))
        if out is None:
            return result
        out[...] = result
        return out

    def __array_function__(self, function: Any, _types: Any, arguments: Any, options: Any) -> Any:
        if function in _FUNCTIONS:
            return _FUNCTIONS[function](*arguments, **options)
        return function(*_to_host(arguments), **{k: _to_host(v) for k, v in options.items()})


def _dtype_of(value: Any) -> np.dtype[Any]:
    return value.dtype if isinstance(value, DeviceArray) else np.asarray(value).dtype


def _filled(value: int, shape: Any, dtype: DTypeLike = np.float64) -> DeviceArray:
    size = np.atleast_1d(shape).tolist()
    return DeviceArray(torch.full(size, value, dtype=_torch_dtype(dtype), device=torch_device()))


def _filled_like(value: int, other: DeviceArray, dtype: DTypeLike | None = None) -> DeviceArray:
    return _filled(value, other.shape, other.dtype if dtype is None else dtype)


def _delete(array: DeviceArray, place: int, axis: int) -> DeviceArray:
    kept = upload(np.delete(np.arange(array.shape[axis]), place))
    return DeviceArray(array.tensor.index_select(axis, kept))


def _einsum(formula: str, *operands: Any) -> Any:
    tensors = _promoted(operands)
    if formula == "ij,ij->i":  # as a batch of matrix products, it would be slow
        return DeviceArray((tensors[0] * tensors[1]).sum(1))
    return _result(_in_full_precision(partial(torch.einsum, formula), *tensors))


_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    np.asarray: on_device,
    np.shape: lambda array: array.shape,
    np.zeros: partial(_filled, 0),
    np.zeros_like: partial(_filled_like, 0),
    np.empty_like: partial(_filled_like, 0),
    np.ones_like: partial(_filled_like, 1),
    np.hstack: lambda parts: DeviceArray(torch.hstack(_promoted(parts))),
    np.concatenate: lambda parts, dtype=None: DeviceArray(torch.cat(_promoted(parts, dtype))),
    np.hsplit: lambda array, cuts: [DeviceArray(one) for one in torch.hsplit(array.tensor, cuts)],
    np.delete: _delete,
    np.take: lambda array, places, axis: array[(slice(None),) * axis + (places,)],
    np.einsum: _einsum,
    np.where: lambda test, *sides: DeviceArray(torch.where(upload(test, bool), *_promoted(sides))),
    np.clip: lambda array, low, high: np.minimum(np.maximum(array, low), high),
    np.nan_to_num: lambda array, **fills: DeviceArray(torch.nan_to_num(array.tensor, **fills)),
    np.linalg.inv: lambda array: DeviceArray(torch.linalg.inv_ex(array.tensor).inverse),
    np.linalg.slogdet: lambda array: tuple(map(DeviceArray, torch.linalg.slogdet(array.tensor))),
}
