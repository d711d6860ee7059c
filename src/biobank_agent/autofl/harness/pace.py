"""When a run is hopeless: it takes over twice as many rounds as the best to get anywhere near as far."""

import math
from typing import Any

_FIRST_JUDGED_ROUND = 3
_MARGIN = 0.1
"""As a share of the best's whole progress, so that a run is never stopped for the noise on a plateau."""


def is_hopeless(curve: list[float], pace: dict[str, Any]) -> bool:
    """`pace` has the best's `curve`, and a `sign` that makes higher better."""
    best: list[float] = [pace["sign"] * score for score in pace["curve"]]
    own: list[float] = [pace["sign"] * score for score in curve if math.isfinite(score)]
    rounds = len(curve)
    if rounds < max(_FIRST_JUDGED_ROUND, len(best) / 4) or rounds >= len(best):
        return False
    halfway = max(best[: (rounds + 1) // 2])
    return max(own, default=-math.inf) < halfway - _MARGIN * (max(best) - best[0])
