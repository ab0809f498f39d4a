"""The real values that a tensor's quantized integers stand for."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from h5studio.core.regions import Region

SCALE, ZERO_POINT, AXIS = "scale", "zero_point", "quantized_dimension"
RULE = f"(stored − {ZERO_POINT}) × {SCALE}"


@dataclass(frozen=True, slots=True)
class Scaling:
    """One scale and zero point for the whole tensor, or one for each index along `axis`."""

    scales: NDArray[Any]
    zeros: NDArray[Any]
    axis: int

    def real(self, stored: NDArray[Any], region: Region) -> NDArray[np.float32]:
        scales, zeros = self.scales[0], self.zeros[0]
        if len(self.scales) > 1:
            at = np.array(region[self.axis], np.intp).reshape(
                -1, *[1] * len(region[self.axis + 1 :])
            )
            scales, zeros = self.scales[at], self.zeros[at]
        with np.errstate(all="ignore"):
            return np.asarray((stored.astype(np.float64) - zeros) * scales, np.float32)
