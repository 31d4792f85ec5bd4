"""Writes float8.json: the values of each 8-bit float, and how ml_dtypes rounds float32s around each boundary.

    python float8.py > float8.json      # with ml_dtypes 0.5
"""

import json

import ml_dtypes
import numpy as np


def record(dtype: type) -> dict[str, list[int]]:
    values = np.arange(256, dtype=np.uint8).view(dtype).astype(np.float32)
    finite = np.unique(np.abs(values[np.isfinite(values)]))
    steps = np.append(finite, 2 * finite[-1] - finite[-2])  # The last tie is the one that overflows.
    ties = (steps[:-1] + steps[1:]) / 2
    extremes = np.array([1e-45, 1e-20, 1e9, 3e38, np.inf, np.nan], np.float32)
    inputs = np.concatenate([np.nextafter(ties, 0), ties, np.nextafter(ties, np.inf), extremes])
    return {
        "values": values.view(np.uint32).tolist(),
        "inputs": inputs.view(np.uint32).tolist(),
        "rounded": inputs.astype(dtype).view(np.uint8).tolist(),
    }


formats = {"f8e4m3": ml_dtypes.float8_e4m3fn, "f8e5m2": ml_dtypes.float8_e5m2}
print(json.dumps({name: record(dtype) for name, dtype in formats.items()}, separators=(",", ":")))
