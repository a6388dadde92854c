"""Kernels that find the marker-coloured blobs of one frame.

They work on the planes that the decoder gives: luma, and two chromas at half the resolution. A `score`,
at half resolution, says how like a marker each pixel is.
"""

import numpy as np

from kappafold._core.compiled import inlined, kernel

# The columns of a table of blobs. Positions are full-resolution pixels. MASS is the summed contrast and PEAK
# the highest. SPAN is the longer side of the bounding box. LUMA_X and LUMA_Y are a second, sharper position, with
# the weight TRUST from 0 to 1.
X, Y, MASS, PEAK, SPAN, LUMA_X, LUMA_Y, TRUST, LEFT, TOP, RIGHT, BOTTOM = range(12)
COLUMNS = 12

# A blob's core is what rises above this share of its peak.
_CORE = 0.25
# Anything that covers 2 * _REACH + 1 blocks each way is background.
_REACH = 3


@kernel
def hue_score(u: np.ndarray, v: np.ndarray, left: int, top: int, hue: np.ndarray, score: np.ndarray) -> None:
    """score = max(0, chroma along the unit vector `hue` - 0.6 |chroma across it|)."""
    along_u, along_v = np.int16(64 * hue[0]), np.int16(64 * hue[1])
    across_u, across_v = np.int16(-38 * hue[1]), np.int16(38 * hue[0])
    for y in range(score.shape[0]):
        us, vs, row = u[top + y, left:], v[top + y, left:], score[y]
        for x in range(len(row)):
            du, dv = np.int16(us[x] - 128), np.int16(vs[x] - 128)
            # Each product is cut to 16 bits, or the loop is vectorised in 64 and is five times slower.
            along = np.int16(np.int16(along_u * du) + np.int16(along_v * dv))
            across = np.int16(abs(np.int16(np.int16(across_u * du) + np.int16(across_v * dv))))
            row[x] = max(np.int16(along - across), np.int16(0)) >> 6


@kernel
def shade_score(luma: np.ndarray, left: int, top: int, invert: int, score: np.ndarray) -> None:
    """score = the mean luma of each 2 x 2 pixels, or 255 less that if `invert` is 255."""
    for y in range(score.shape[0]):
        upper, lower, row = luma[2 * (top + y), 2 * left :], luma[2 * (top + y) + 1, 2 * left :], score[y]
        for x in range(len(row)):
            total = np.uint16(upper[2 * x] + upper[2 * x + 1] + lower[2 * x] + lower[2 * x + 1])
            row[x] = np.uint8(total >> 2) ^ np.uint8(invert)


@kernel
def sample_blocks(score: np.ndarray, shift: int, lowest: np.ndarray) -> float:
    """Store the lowest of four samples from each block of side 2**shift, and return the pixels' noise."""
    height, width = score.shape
    near, far = 1 << shift >> 2, (3 << shift >> 2) - 1
    noise = 0
    for j in range(lowest.shape[0]):
        upper, lower = score[min((j << shift) + near, height - 1)], score[min((j << shift) + far, height - 1)]
        for i in range(lowest.shape[1]):
            first = np.uint64(min((i << shift) + near, width - 1))
            second = np.uint64(min((i << shift) + far, width - 1))
            lowest[j, i] = min(upper[first], upper[second], lower[first], lower[second])
            # The cap keeps edges from counting as noise.
            noise += min(abs(int(np.int64(upper[first]) - np.int64(upper[second]))), 12)
    return noise / lowest.size


@kernel
def _spread_highest(blocks: np.ndarray, reach: int) -> np.ndarray:
    """The highest value within `reach` rows, transposed: two calls cover a square."""
    rows, columns = blocks.shape
    spread, highest = np.empty((columns, rows), np.uint8), np.empty(columns, np.uint8)
    for j in range(rows):
        highest[:] = 0
        for other in range(max(0, j - reach), min(rows, j + reach + 1)):
            for i in range(columns):
                highest[i] = max(highest[i], blocks[np.uint64(other), i])
        for i in range(columns):
            spread[i, j] = highest[i]
    return spread


def background(lowest: np.ndarray) -> np.ndarray:
    """A morphological opening, which removes markers, grown by a block to cover the rims of large areas."""
    eroded = ~_spread_highest(_spread_highest(~lowest, _REACH), _REACH)
    return _spread_highest(_spread_highest(eroded, _REACH + 1), _REACH + 1)


@kernel
def _flood(
    score: np.ndarray, base: np.ndarray, shift: int, level: int, marks: np.ndarray, pixels: np.ndarray
) -> int:
    """List the pixels joined to pixels[0] that have its mark and exceed `base` by `level`, and raise their mark."""
    height, width = score.shape
    mark = marks[pixels[0, 0], pixels[0, 1]]
    marks[pixels[0, 0], pixels[0, 1]] = mark + 1
    done, count = 0, 1
    while done < count:
        from_y, from_x = pixels[done, 0], pixels[done, 1]
        for way in range(4):
            # Unsigned indices need no test for a negative one, and -1 becomes too large.
            y, x = np.uint64(from_y + (way == 0) - (way == 1)), np.uint64(from_x + (way == 2) - (way == 3))
            if y >= np.uint64(height) or x >= np.uint64(width) or marks[y, x] != mark:
                continue
            if score[y, x] > np.int64(base[y >> np.uint64(shift), x >> np.uint64(shift)]) + level:
                marks[y, x] = mark + 1
                pixels[count, 0], pixels[count, 1] = y, x
                count += 1
        done += 1
    return count


@inlined
def _contrast(score: np.ndarray, base: np.ndarray, shift: int, y: int, x: int) -> int:
    return int(np.int64(score[y, x]) - np.int64(base[y >> shift, x >> shift]))


@kernel
def _measure(
    score: np.ndarray, base: np.ndarray, shift: int, level: int, pixels: np.ndarray, blob: np.ndarray
) -> None:
    """The centroid of the contrast above `level`, the mass, the peak and the bounding box."""
    total = sum_x = sum_y = peak = right = bottom = 0
    top, left = score.shape
    for n in range(len(pixels)):
        y, x = pixels[n, 0], pixels[n, 1]
        weight = _contrast(score, base, shift, y, x) - level
        total, sum_x, sum_y, peak = total + weight, sum_x + weight * x, sum_y + weight * y, max(peak, weight)
        left, top, right, bottom = min(left, x), min(top, y), max(right, x), max(bottom, y)
    blob[X], blob[Y] = 2 * sum_x / total + 0.5, 2 * sum_y / total + 0.5
    blob[MASS], blob[PEAK] = 4 * (total + level * len(pixels)), peak + level
    blob[SPAN] = 2 * max(right - left, bottom - top) + 2
    blob[LEFT], blob[TOP], blob[RIGHT], blob[BOTTOM] = 2 * left, 2 * top, 2 * right + 1, 2 * bottom + 1


@kernel
def find_blobs(
    score: np.ndarray, base: np.ndarray, shift: int, level: int, pixels: np.ndarray, blobs: np.ndarray
) -> int:
    """Fill `blobs` with the cores of the regions that exceed `base` by `level`, and return their number.

    `pixels` is room for two lists of every pixel. Markers that only a faint haze joins stay apart.
    """
    height, width = score.shape
    marks, highest = np.zeros((height, width), np.uint8), np.empty(width, np.uint8)
    region, core = pixels[0], pixels[1]
    count = 0
    for j in range(base.shape[0]):
        rows = range(j << shift, min(height, (j + 1) << shift))
        highest[:] = 0
        for y in rows:
            row = score[y]
            for x in range(width):
                highest[x] = max(highest[x], row[x])
        band_peak = np.uint8(0)
        for x in range(width):
            band_peak = max(band_peak, highest[x])
        for x in range(width if band_peak > level else 0):
            limit = base[j, x >> shift] + level
            if highest[x] <= limit:
                continue
            for y in rows:
                if score[y, x] <= limit or marks[y, x]:
                    continue
                region[0, 0], region[0, 1] = y, x
                # Half the level is enough to carry on, so that noise doesn't cut a faint streak in two.
                rim = level // 2
                size = _flood(score, base, shift, rim, marks, region)
                for n in range(size):
                    rim = max(rim, int(_CORE * _contrast(score, base, shift, region[n, 0], region[n, 1])))
                for n in range(size):
                    core[0, 0], core[0, 1] = at = region[n, 0], region[n, 1]
                    if marks[at] == 1 and _contrast(score, base, shift, at[0], at[1]) > rim:
                        area = _flood(score, base, shift, rim, marks, core)
                        if area > 2 and count < len(blobs):
                            _measure(score, base, shift, rim, core[:area], blobs[count])
                            count += blobs[count, PEAK] > level
    return count


@kernel
def locate_in_luma(luma: np.ndarray, left: int, top: int, width: int, height: int, blobs: np.ndarray) -> None:
    """Locate each blob again in the luma, as the centroid of its contrast with a plane through its surroundings.

    That is the sharper position on plain paper, and a biased one beside an edge or a shadow. So its trust falls
    as the surroundings depart from the plane, relative to the contrast.
    """
    for blob in blobs:
        blob[LUMA_X], blob[LUMA_Y], blob[TRUST] = blob[X], blob[Y], 0.0
        x0, y0, x1, y1 = int(blob[LEFT]) - 3, int(blob[TOP]) - 3, int(blob[RIGHT]) + 4, int(blob[BOTTOM]) + 4
        if x0 < 0 or y0 < 0 or x1 > width or y1 > height:
            continue
        rows, columns = y1 - y0, x1 - x0
        mid_x, mid_y = (columns - 1) / 2, (rows - 1) / 2
        total = squares = by_x = by_y = spread_x = spread_y = 0.0
        for y in range(rows):
            for x in range(0, columns, 1 if y == 0 or y == rows - 1 else columns - 1):
                value, dx, dy = float(luma[top + y0 + y, left + x0 + x]), x - mid_x, y - mid_y
                total, squares = total + value, squares + value**2
                by_x, by_y = by_x + value * dx, by_y + value * dy
                spread_x, spread_y = spread_x + dx**2, spread_y + dy**2
        around = 2 * (rows + columns) - 4
        mean, slope_x, slope_y = total / around, by_x / spread_x, by_y / spread_y
        roughness = (squares - mean * total - slope_x * by_x - slope_y * by_y) / around
        x, y = left + int(blob[X]), top + int(blob[Y])
        contrast = (float(luma[y, x]) + luma[y, x + 1] + luma[y + 1, x] + luma[y + 1, x + 1]) / 4 - mean
        if abs(contrast) < 8:
            continue
        gain, step = np.float32(1 / contrast), np.float32(slope_x)
        total = by_x = by_y = 0.0
        for y in range(rows):
            row = luma[top + y0 + y, left + x0 : left + x1]
            plane = np.float32(mean + slope_y * (y - mid_y) - slope_x * mid_x)
            row_total = row_by_x = np.float32(0)
            for x in range(columns):
                # Clipping the cover at both ends removes the noise of the paper and of the marker's inside.
                cover = (np.float32(row[x]) - plane - step * np.float32(x)) * gain - np.float32(0.12)
                cover = min(max(cover, np.float32(0)), np.float32(0.8))
                row_total, row_by_x = row_total + cover, row_by_x + cover * np.float32(x)
            total, by_x, by_y = total + float(row_total), by_x + float(row_by_x), by_y + float(row_total) * y
        if not total:
            continue
        blob[LUMA_X], blob[LUMA_Y] = x0 + by_x / total, y0 + by_y / total
        apart = (blob[LUMA_X] - blob[X]) ** 2 + (blob[LUMA_Y] - blob[Y]) ** 2
        blob[TRUST] = 1 / (1 + (roughness / (0.08 * contrast) ** 2) ** 2 + (apart / 2) ** 4)


@kernel
def blend_positions(blobs: np.ndarray, sums: np.ndarray) -> None:
    """Move each blob's X and Y towards its position in the luma, as far as that is trusted.

    Encoders put chroma samples up to half a pixel from where their files say, so that offset is measured. `sums`
    carries it from frame to frame: the weighted offsets in x and y, and their weight.
    """
    for blob in blobs:
        sums[2] += blob[TRUST] + 0.01
        for axis in range(2):
            sums[axis] += blob[TRUST] * (blob[LUMA_X + axis] - blob[X + axis])
    for blob in blobs:
        for axis in range(2):
            coarse = blob[X + axis] + sums[axis] / sums[2]
            blob[X + axis] = coarse + blob[TRUST] * (blob[LUMA_X + axis] - coarse)
