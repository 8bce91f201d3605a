"""Pen and burnt-in graphics, drawn over real fields."""

import cv2
import numpy as np

PENS = {"blue": (1.3, 0.7, 0.1), "black": (0.8, 0.8, 0.8), "red": (0.1, 1.1, 0.8)}
PENS["green"] = (0.9, 0.25, 0.6)
_STROKE_UM = 25


def with_margin(rgb, mpp):
    """The field beside 200 µm of its own glass."""
    glass = np.percentile(rgb, 98, axis=(0, 1)).astype(np.uint8)
    return np.hstack([rgb, np.broadcast_to(glass, (len(rgb), round(200 / mpp), 3))])


def with_pen(rgb, mpp, density, start, end):
    """A stroke between two points, which are given as shares of the width and height."""
    mask, size = np.zeros(rgb.shape[:2], np.float32), np.array(rgb.shape[1::-1])
    ends = (np.rint(size * point).astype(int).tolist() for point in (start, end))
    cv2.line(mask, *ends, 1, round(_STROKE_UM / mpp))
    ink = cv2.GaussianBlur(mask, (0, 0), 1 / mpp)[..., None] * np.array(density)
    return np.rint(rgb * 10**-ink).astype(np.uint8)


def with_scale_bar(rgb, mpp, corner):
    """A white box of 40 × 14 µm. `corner` places it, from (0, 0) to (1, 1)."""
    rgb, size = rgb.copy(), np.rint(np.array([40, 14]) / mpp).astype(int)
    left, top = np.rint((np.array(rgb.shape[1::-1]) - size) * corner).astype(int)
    box = np.full((*size[::-1], 3), 255, np.uint8)
    width, height = size.tolist()
    cv2.line(box, (width // 8, height * 4 // 5), (width * 7 // 8, height * 4 // 5), (0, 0, 0), 2)
    cv2.putText(box, "30 um", (width // 4, height // 2), 0, height / 70, (0, 0, 0), 1, cv2.LINE_AA)
    rgb[top : top + height, left : left + width] = box
    return rgb
