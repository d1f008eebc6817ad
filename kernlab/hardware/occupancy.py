"""`kl.occupancy`: any number of launch configurations as a table."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from kernlab.core.errors import InputError
from kernlab.hardware import limits
from kernlab.hardware.architectures import Architecture
from kernlab.hardware.gpus import architecture_of

DEFAULT_CARVEOUT = -1  # As CUDA spells it. The driver then allows the most shared memory.
_LARGEST = 1 << 60  # Sums of a few such numbers still fit in 64 bits.
_NARROW = 1 << 29  # And of these in 32 bits, which halve the memory and divide faster.
_DIGITS_IN_INT64 = 9
_BATCH = 1 << 15  # Launches at a time, so that the formulas' temporaries stay in the CPU's cache.


def occupancy(
    arch: ArrayLike,
    *,
    block_size: ArrayLike,
    regs_per_thread: ArrayLike,
    shared_bytes: ArrayLike = 0,
    dynamic_shared_bytes: ArrayLike = 0,
    barriers: ArrayLike = 1,
    carveout: ArrayLike | None = None,
) -> pd.DataFrame:
    """Say how many blocks fit on one SM, exactly as NVIDIA's `cuda_occupancy.h` has it.

    All arguments broadcast, and a pandas Series gives the result its index. No GPU is needed.

    Parameters
    ----------
    arch : str or array of str
        A target such as `"sm_90a"`, a GPU's name, or `"current"` for CuPy's current device.
    block_size : int or array of int
        Threads in a block.
    regs_per_thread : int or array of int
        As ptxas reports them.
    shared_bytes, dynamic_shared_bytes : int or array of int, default 0
        One block's shared memory. The kernel is taken to have opted in to what it asks for.
    barriers : int or array of int, default 1
        Named barriers in use. They limit blocks from sm_90 on.
    carveout : int or array of int, optional
        The percentage of the SM's memory preferred as shared. None or -1 is the driver's default.

    Returns
    -------
    pandas.DataFrame
        A row per launch: the arguments, then `blocks_per_sm`, `active_warps`, `max_warps`, `occupancy`
        (0 to 1), `limiter` (`warps`, `blocks`, `registers`, `shared memory` or `barriers`) and `reason`
        (why the kernel cannot launch; missing if it can).

    Raises
    ------
    InputError
        If an architecture is unknown, a number is not whole or out of range, or shapes do not broadcast.

    See Also
    --------
    explore_occupancy : The same, with sliders and advice.

    Examples
    --------
    >>> import kernlab as kl
    >>> launches = kl.occupancy("H100", block_size=256, regs_per_thread=[32, 64, 72])
    >>> launches[["regs_per_thread", "blocks_per_sm", "occupancy", "limiter"]]
       regs_per_thread  blocks_per_sm  occupancy    limiter
    0               32              8      1.000      warps
    1               64              4      0.500  registers
    2               72              3      0.375  registers
    """
    codes, names = _factorize(arch)
    architectures = [architecture_of(name) for name in names]
    preference = DEFAULT_CARVEOUT if carveout is None else carveout
    arguments = {
        "arch": codes,
        "block_size": whole_numbers("block_size", block_size, least=1),
        "regs_per_thread": whole_numbers("regs_per_thread", regs_per_thread),
        "shared_bytes": whole_numbers("shared_bytes", shared_bytes),
        "dynamic_shared_bytes": whole_numbers("dynamic_shared_bytes", dynamic_shared_bytes),
        "barriers": whole_numbers("barriers", barriers),
        "carveout": whole_numbers("carveout", preference, least=DEFAULT_CARVEOUT, most=100),
    }
    launches = _broadcast(arguments)
    # What is the same for all launches enters the formulas once.
    operands = {name: launches[name] if values.ndim else values for name, values in arguments.items()}
    fit = _fit_all(architectures, launches["arch"], operands)
    max_warps = np.array([each.max_warps for each in architectures], np.int32).take(launches["arch"])
    columns = {
        **launches,
        "arch": pd.Categorical.from_codes(launches["arch"], names, validate=False),
        "carveout": pd.arrays.IntegerArray(launches["carveout"], launches["carveout"] == DEFAULT_CARVEOUT),
        "blocks_per_sm": fit.blocks,
        "active_warps": fit.active_warps,
        "max_warps": max_warps,
        "occupancy": fit.active_warps / max_warps,
        "limiter": pd.Categorical.from_codes(fit.limiter, limits.LIMITERS, validate=False),
        "reason": pd.Categorical.from_codes(fit.refusal, limits.REFUSALS, validate=False),
    }
    given = [arch, block_size, regs_per_thread, shared_bytes, dynamic_shared_bytes, barriers, carveout]
    return pd.DataFrame(columns, index=_common_index(given, len(max_warps)), copy=False)


def _fit_all(
    architectures: Sequence[Architecture], codes: np.ndarray, operands: Mapping[str, np.ndarray]
) -> limits.Fit:
    """`codes` has each launch's position in `architectures`. An operand is a column or a scalar."""
    blocks, active_warps = np.empty((2, len(codes)), np.int32)
    limiter, refusal = np.empty((2, len(codes)), np.int8)
    for code, rows in _batches(codes, len(architectures)):
        batch = {name: values[rows] if values.ndim else values for name, values in operands.items()}
        blocks[rows], active_warps[rows], limiter[rows], refusal[rows] = limits.fit(
            architectures[code],
            batch["block_size"],
            batch["regs_per_thread"],
            batch["shared_bytes"] + batch["dynamic_shared_bytes"],
            batch["barriers"],
            np.where(batch["carveout"] == DEFAULT_CARVEOUT, 100, batch["carveout"]),
        )
    return limits.Fit(blocks, active_warps, limiter, refusal)


def _batches(codes: np.ndarray, distinct: int) -> Iterator[tuple[int, np.ndarray | slice]]:
    """An architecture's code with some of its rows, until every row has been given."""
    span = _BATCH * max(distinct, 1)
    for start in range(0, len(codes), span):
        part = slice(start, start + span)
        for code in range(distinct):
            yield code, part if distinct == 1 else start + np.flatnonzero(codes[part] == code)


def whole_numbers(name: str, given: object, least: int = 0, most: int = _LARGEST) -> np.ndarray:
    """A copy of `given` as int32, or int64 if it is large. `name` is the argument's, for the error."""
    values = np.asarray(given)
    if values.dtype.kind == "O":
        try:
            values = values.astype(float)
        except (TypeError, ValueError, OverflowError):
            raise InputError(f"{name} must be whole numbers, with none missing") from None
    if values.dtype.kind not in "iuf":
        raise InputError(f"{name} must be whole numbers, not {values.dtype.name}")
    if values.dtype.kind == "f" and (broken := values != np.floor(values)).any():
        raise InputError(f"{name} must be whole numbers, not {values[broken].flat[0]}")
    low, high = (values.min(), values.max()) if values.size else (least, least)
    if low < least:
        raise InputError(f"{name} must be at least {least}, not {low}")
    if high > most:
        raise InputError(f"{name} must be at most {most}, not {high}")
    return values.astype(np.int32 if int(high) < _NARROW else np.int64)


def _factorize(arch: ArrayLike) -> tuple[np.ndarray, list[str]]:
    """A code for each element, and the distinct names."""
    if isinstance(arch, np.ndarray) and arch.dtype.kind == "U" and arch.size:
        shape, (codes, distinct) = arch.shape, _factorize_text(arch.ravel())
    elif isinstance(arch, pd.Series | pd.Index | pd.Categorical):
        shape, (codes, distinct) = arch.shape, pd.factorize(arch)
    else:
        values = np.asarray(arch, object)
        shape, (codes, distinct) = values.shape, pd.factorize(values.ravel())
    if codes.min(initial=0) < 0:
        raise InputError("arch has a missing value")
    merged, names = pd.factorize(np.array([str(name) for name in distinct], object))  # 86 and "86" are one.
    return merged.astype(np.min_scalar_type(-len(names) - 1)).take(codes).reshape(shape), list(names)


def _factorize_text(texts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Names as short as `sm_90a` are read as numbers in base 128, which spares making an object of each."""
    digits = texts.view(np.uint32).reshape(len(texts), -1)
    if digits.shape[1] > _DIGITS_IN_INT64 or digits.max() >= 128:
        return pd.factorize(texts.astype(object))
    codes, numbers = pd.factorize(np.einsum("ij,j", digits, 128 ** np.arange(digits.shape[1])))
    rows = np.empty(len(numbers), int)
    rows[codes] = np.arange(len(codes))
    return codes, texts[rows]


def _broadcast(arguments: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Each argument as a column with a row per launch."""
    try:
        shape = np.broadcast_shapes(*(values.shape for values in arguments.values()))
    except ValueError:
        shapes = ", ".join(f"{name} {values.shape}" for name, values in arguments.items() if values.ndim)
        raise InputError(f"these shapes do not broadcast: {shapes}") from None
    return {
        name: values.ravel() if values.shape == shape else np.broadcast_to(values, shape).flatten()
        for name, values in arguments.items()
    }


def _common_index(arguments: Sequence[object], rows: int) -> pd.Index | None:
    indexes = [each.index for each in arguments if isinstance(each, pd.Series) and len(each) == rows]
    return indexes[0] if indexes and all(indexes[0].equals(other) for other in indexes) else None
