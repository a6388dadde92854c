"""The Miura-ori."""

from numbers import Integral

import numpy as np

from kappafold._core.errors import InputError
from kappafold.origami.simulation.checks import require_positive
from kappafold.origami.simulation.material import Paper
from kappafold.origami.simulation.mounting import Clamp, clamped_markers, places_along
from kappafold.origami.simulation.sheet import Sheet, check_size


def miura(
    rows: int = 4,
    columns: int = 7,
    *,
    a_mm: float = 35.0,
    b_mm: float = 68.75,
    sector_deg: float = 60.0,
    tilt_deg: float = 50.0,
    ridges: str = "vertical",
    paper: Paper | None = None,
    clamp: Clamp = "corner",
) -> Sheet:
    """An upright Miura-ori. The defaults stand for Wang and Li's: 6 g, held by its lower left facet.

    Args:
        rows, columns: Its vertices, which are named row by row from the top left.
        a_mm, b_mm: A facet's sides: across the zigzag ridges, and along them.
        sector_deg: A facet's acute angle.
        tilt_deg: The facets' angle to the sheet's plane, from 0 (flat) to below 90 (folded shut).
        ridges: Which way the zigzag ridges run, "vertical" or "horizontal".
        clamp: "corner", "bottom", "top", "left", "right", or a list of markers.
    """
    for name, count in (("rows", rows), ("columns", columns)):
        if not isinstance(count, Integral) or count < 2:
            raise InputError(f"{name} is {count}, and must be a whole number of vertices from 2 up.")
    check_size(rows * columns)
    require_positive(a_mm=a_mm, b_mm=b_mm, sector_deg=sector_deg)
    require_positive(tilt_deg=tilt_deg, or_zero=True)
    if max(sector_deg, tilt_deg) >= 90:
        raise InputError(f"sector_deg is {sector_deg:g} and tilt_deg is {tilt_deg:g}. Both must be below 90.")
    if ridges not in ("vertical", "horizontal"):
        raise InputError(f"ridges is {ridges!r}, and must be 'vertical' or 'horizontal'.")

    sector, tilt = np.radians([sector_deg, tilt_deg])
    depth = a_mm * np.sin(tilt) * np.sin(sector)
    zigzag = b_mm / np.hypot(1, np.cos(tilt) * np.tan(sector))
    level, column = np.mgrid[rows - 1 : -1 : -1, :columns].reshape(2, -1)
    along, across = (level, column) if ridges == "vertical" else (column, level)
    lengthwise = along * np.sqrt(b_mm**2 - zigzag**2)
    crosswise = across * np.sqrt(a_mm**2 - depth**2) + along % 2 * zigzag
    x, z = (crosswise, lengthwise) if ridges == "vertical" else (lengthwise, crosswise)

    top_left = np.flatnonzero((level > 0) & (column < columns - 1)).tolist()
    faces = [(vertex, vertex + columns, vertex + columns + 1, vertex + 1) for vertex in top_left]
    points = np.column_stack([x, across % 2 * depth, z])
    return Sheet(
        positions_mm=points,
        faces=faces,
        clamped=clamped_markers(clamp, np.column_stack([column, level]), points, faces),
        paper=paper or Paper(),
        places=places_along(range(columns)),
    )
