"""SVG paths for the report's charts. A bin or a cell is 1 wide and a chart 100 high, and the template scales them."""

import numpy as np

SHADES = 8  # on each side of zero


def steps(shares: list[float], top: float) -> str:
    """Draw the outline of a histogram whose highest share is `top`."""
    return "M0 100" + "".join(f"V{100 - 98 * share / (top or 1):.1f}h1" for share in shares) + "V100"


def curve(xs: list[float], ys: list[float]) -> str:
    """Draw a line chart that fills a square of 100 by 100."""
    finite = np.isfinite(ys)
    across, up = (np.array(each, float)[finite] for each in (xs, ys))
    if not finite.any():
        return ""
    across, up = (2 + 96 * (each - each.min()) / (np.ptp(each) or 1) for each in (across, up))
    return "M" + "L".join(f"{x:.1f} {100 - y:.1f}" for x, y in zip(across, up, strict=True)) + "h0"


def shades(matrix: list[list[float]], less: list[list[float]] | float = 0) -> list[tuple[float, str]]:
    """Draw a heat map of `matrix - less` with one path for each shade, so that a large matrix needs few elements."""
    levels = np.rint(np.subtract(matrix, less).clip(-1, 1) * SHADES)
    return [
        (level / SHADES, "".join(f"M{column} {row}h1v1h-1z" for row, column in np.argwhere(levels == level)))
        for level in np.unique(levels[levels != 0]).tolist()
    ]
