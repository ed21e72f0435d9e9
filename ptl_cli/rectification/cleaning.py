"""Making a photographed page look scanned: white paper, with no shadows and no colour cast.

The light on the page is estimated from the bare paper, and divided out. Shadows fade gradually and
hardly change the paper's hue, whereas print has an edge or a colour. So a photo, a stamp or a
highlight does not count as paper, and gets the light of the paper around it.
"""

import cv2
import numpy as np

from ptl_cli.geometry.homography import Size
from ptl_cli.images.picture import has_alpha, to_depth
from ptl_cli.rectification.options import Clean

_WORKING_SIDE = 640
_WIDEST_STROKE = 9  # pixels at that size. Thinner marks are closed over before the light is judged
_NOISE = 8  # of 255. It is added before taking logarithms, to calm the darkest parts
# These are differences between natural logarithms of 8-bit values, so about shares of the light.
_EDGE = 0.035  # from one pixel to the next
_TINT = 0.07  # off the paper's hue, beyond what its shade explains
_TINT_OF_SHADE = 0.3  # a shadow is lit by another source, such as the sky
_PRINTED = 0.06  # how much darker than the paper around it a printed panel is
_ISLAND = 0.45  # how much darker than all around it a patch must get to be print, and no dent
_LARGEST_FACE = 0.06  # of the page: a lighter part of such a patch. A larger one is framed paper
_DEEPEST_SHADOW = 1.3
_SMALLEST_CELL = 0.0005  # of the page. A smaller patch of white is more likely part of a photo
_RELAXATIONS = 12
_UNLIT = 0.2  # of the strongest channel's light
_WHITE = 0.93  # of the light; anything brighter is the paper's grain
_INK_GAMMA = 1.8
_INK = 0.8  # of the ground around it: no lighter pixel becomes black
_PANEL = 190  # of 255: a darker ground counts as this, so that it is ink itself


def cleaned(pixels: np.ndarray, mode: Clean, enlarged: float = 1) -> np.ndarray:
    """Return (H, W, C) pixels at 8 bits, in colour, in grey, or as only 0 and 255.

    `enlarged` says how many times they were, since that has blurred the edges of the print.
    """
    pixels = to_depth(pixels, np.uint8)
    if has_alpha(pixels):
        opaque = np.ascontiguousarray(pixels[..., :-1])
        return np.dstack([cleaned(opaque, mode, enlarged), pixels[..., -1]])
    size = Size.of(pixels)
    scale = min(_WORKING_SIDE / np.sqrt(np.prod(size) * np.sqrt(2)), 1 / max(enlarged, 1))
    working = np.maximum(np.rint(np.multiply(size, scale)), 1).astype(int).tolist()
    small = np.atleast_3d(cv2.resize(pixels, working, interpolation=cv2.INTER_AREA))
    brush = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (_WIDEST_STROKE, _WIDEST_STROKE))
    unwritten = cv2.medianBlur(cv2.morphologyEx(small, cv2.MORPH_CLOSE, brush), 3)
    logs = np.log(np.atleast_3d(unwritten).astype(np.float32) + _NOISE)
    is_paper = _bare_paper(logs)
    light = (np.exp(_spread(logs, is_paper)) - _NOISE).clip(1, 255).round().astype(np.uint8)
    even = np.atleast_3d(cv2.divide(pixels, cv2.resize(light, size), scale=255))
    even = _without_unlit_channels(even, light)
    if mode != "colour" and even.shape[2] == 3:
        even = cv2.cvtColor(even, cv2.COLOR_RGB2GRAY)[..., None]
    if mode == "black-white":
        return _ink_and_paper(even[..., 0])[..., None]
    return _with_white_paper(even, is_paper)


def _with_white_paper(even: np.ndarray, is_paper: np.ndarray) -> np.ndarray:
    """Whiten the paper and deepen the writing on it, which a lens has blurred. Photos stay."""
    levels = (np.arange(256) / (255 * _WHITE)).clip(max=1) ** _INK_GAMMA
    deep = cv2.LUT(even, np.rint(levels * 255).astype(np.uint8))
    plain = cv2.convertScaleAbs(even, alpha=2 / (1 + _WHITE))
    weights = cv2.resize(cv2.blur(is_paper.astype(np.float32), (5, 5)), Size.of(even))
    return np.atleast_3d(cv2.blendLinear(deep, plain, weights, 1 - weights))


def _bare_paper(logs: np.ndarray) -> np.ndarray:
    """Mark the smooth regions that have the paper's hue, and are not panels printed on it."""
    tone = logs.mean(axis=2)
    is_bright, shade = tone >= np.median(tone), np.maximum(np.quantile(tone, 0.9) - tone, 0)
    steps = np.hypot(*(cv2.Sobel(logs, -1, dx, 1 - dx, scale=1 / 8) for dx in (0, 1)))
    is_edge = cv2.dilate(np.atleast_3d(steps).max(axis=2), np.ones((3, 3), np.uint8)) > _EDGE
    could_be_paper = (shade < _DEEPEST_SHADOW) & ~_dark_islands(tone)
    is_smooth = could_be_paper & ~is_edge
    if not (is_smooth & is_bright).any():
        return is_bright
    # The largest bright region is paper, and tells its hue as the light changes over the page.
    is_main = _largest(_regions(is_smooth), is_bright)
    hue = logs - tone[..., None]
    paper_hue = _spread(hue, is_main)
    slack = _TINT + _TINT_OF_SHADE * (shade + np.linalg.norm(paper_hue, axis=2))
    is_like_paper = (np.linalg.norm(hue - paper_hue, axis=2) < slack) & could_be_paper

    regions = _regions(is_like_paper & is_smooth)
    areas = np.bincount(regions.ravel())
    # Print stays inside the margins, whereas a shadow comes from outside the page.
    is_outer, rim = np.zeros(len(areas), bool), max(min(tone.shape) // 50, 1)
    for side in (regions[:rim], regions[-rim:], regions[:, :rim], regions[:, -rim:]):
        is_outer[side] = True
    is_sure = is_main | ((is_outer & (areas > tone.size / 100))[regions] & (regions > 0))
    darker = _spread(tone[..., None], is_sure)[..., 0] - tone
    is_unprinted = np.bincount(regions.ravel(), darker.ravel()) < _PRINTED * areas
    is_unprinted &= areas > _SMALLEST_CELL * tone.size
    is_paper = is_sure | (is_unprinted[regions] & (regions > 0))
    # A crease, or the rim of a shadow, is an edge with paper on both sides.
    around = cv2.morphologyEx(is_paper.view(np.uint8), cv2.MORPH_CLOSE, np.ones((11, 11), np.uint8))
    return is_paper | ((around > 0) & is_like_paper)


def _dark_islands(tone: np.ndarray) -> np.ndarray:
    """Mark what is much darker than a ring of paper around it, such as a portrait with soft edges.

    The page is flooded from its rim, as if its tone were a height. An island is a deep pool.
    """
    ground = cv2.resize(tone, None, fx=0.5, fy=0.5) if min(tone.shape) > 3 else tone
    rim = max(min(ground.shape) // 50, 1)
    water, step = ground.copy(), np.ones((3, 3), np.uint8)
    water[rim:-rim, rim:-rim] = ground.max()
    for _ in range(max(ground.shape)):
        water = np.maximum(cv2.erode(water, step), ground)
    depth = cv2.resize(water - ground, Size.of(tone))
    pools = _regions(depth > _PRINTED)
    is_deep = np.bincount(pools[depth > _ISLAND], minlength=pools.max() + 1) > 0
    gaps = _regions(cv2.dilate(is_deep[pools].view(np.uint8), step, iterations=2) == 0)
    is_enclosed = np.bincount(gaps.ravel()) < _LARGEST_FACE * tone.size
    return np.asarray((gaps == 0) | is_enclosed[gaps])


def _regions(is_inside: np.ndarray) -> np.ndarray:
    return cv2.connectedComponents(is_inside.view(np.uint8), connectivity=4)[1]


def _largest(regions: np.ndarray, counted: np.ndarray) -> np.ndarray:
    return np.asarray(regions == 1 + np.bincount(regions[counted])[1:].argmax())


def _without_unlit_channels(even: np.ndarray, light: np.ndarray) -> np.ndarray:
    """Under a green lamp, the red channel is only noise, so it follows the others."""
    strengths = np.median(light, axis=(0, 1))
    trust = np.clip((strengths / strengths.max() - _UNLIT) / _UNLIT, 0, 1)
    if trust.min() == 1:
        return even
    mixing = np.diag(trust) + np.outer(1 - trust, trust / trust.sum())
    return cv2.transform(even, mixing)


def _spread(values: np.ndarray, is_known: np.ndarray) -> np.ndarray:
    """Fill in the unknown pixels of (H, W, C) values smoothly, from ever coarser averages."""
    weights = is_known.astype(np.float32)[..., None]
    levels = [np.dstack([values * weights, weights])]
    while max(levels[-1].shape[:2]) > 1:
        levels.append(cv2.pyrDown(levels[-1]))
    filled = levels[-1][..., :-1] / np.maximum(levels[-1][..., -1:], 1e-12)
    for level in levels[-2::-1]:
        filled, share = np.atleast_3d(cv2.resize(filled, Size.of(level))), level[..., -1:]
        trust = np.minimum(1.5 * share, 1) ** 2
        known = level[..., :-1] / np.maximum(share, 1e-12) * trust
        # Relaxing the gaps towards their own borders keeps a distant shadow out of them.
        for _ in range(_RELAXATIONS if max(level.shape[:2]) < _WORKING_SIDE / 4 else 0):
            filled = np.atleast_3d(cv2.blur(known + filled * (1 - trust), (3, 3)))
        filled = known + filled * (1 - trust)
    return np.asarray(filled, np.float32)


def _ink_and_paper(grey: np.ndarray) -> np.ndarray:
    """Cut each stroke about halfway between its own darkness and what lies around it.

    That keeps faint writing, and writing on a tinted panel. Solid dark areas stay black.
    """
    reach = max(round(np.sqrt(grey.size) / 250), 2) * 2 + 1
    near, far = np.ones((reach, reach), np.uint8), np.ones((3 * reach, 3 * reach), np.uint8)
    darkest = cv2.blur(cv2.erode(grey, near), near.shape)
    ground = np.maximum(cv2.blur(cv2.morphologyEx(grey, cv2.MORPH_CLOSE, far), near.shape), _PANEL)
    halfway = cv2.addWeighted(darkest, 0.42, ground, 0.58, 0)
    return cv2.compare(
        grey, np.minimum(halfway, cv2.convertScaleAbs(ground, alpha=_INK)), cv2.CMP_GT
    )
