"""Vendors' vision operators as plain loops, and a graph that is checked against them."""

import itertools
import math

import helpers
import numpy as np
from dialects import DialectGraph, exported

f32 = np.float32


class VisionGraph(DialectGraph):
    def uniform(self, low, high, *shape):
        return self.rng.uniform(low, high, shape).astype(f32)

    def corners(self, *shape, extent=12, sizes=(2, 9)):
        low = self.uniform(0, extent, *shape, 2)
        return np.concatenate([low, low + self.uniform(*sizes, *shape, 2)], -1)

    def rois(self, images, boxes):
        return f32(np.column_stack([self.rng.integers(0, images, len(boxes)), boxes]))

    def gives(self, outputs, *expected, exports=True, atol=2e-5):
        """Check both evaluators, and the export in onnxruntime."""
        model = self.model(*np.atleast_1d(outputs).tolist())
        runs = [helpers.run_lonnx(model, self.feed, reference=flag) for flag in (True, False)]
        if exports:
            runs.append(helpers.run_onnxruntime(exported(model), self.feed))
        for results in runs:
            helpers.assert_same(results, expected, rtol=1e-5, atol=atol)
        assert not [kernel for kernel in helpers.kernels(model) if kernel.endswith(".reference")]


def overlap(a, b):
    sides = np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2])
    if sides.min() <= 0:
        return 0
    return sides.prod() / ((a[2:] - a[:2]).prod() + (b[2:] - b[:2]).prod() - sides.prod())


def sort_corners(box):
    return np.sort(box.reshape(2, 2), 0).ravel()


def best_first(scores, passes):
    """The (box, class) pairs that pass, with the lower index first among equals."""
    return sorted(zip(*np.nonzero(passes), strict=True), key=lambda pair: -scores[pair])


def greedy(candidates, suppresses):
    kept = []
    for candidate in candidates:
        if not any(suppresses(earlier, candidate) for earlier in kept):
            kept.append(candidate)
    return kept


def detections(boxes, scores, most, select):
    """Counts, and padded boxes, scores, classes and indices, from select(boxes, scores)."""
    boxes = np.broadcast_to(boxes if boxes.ndim == 4 else boxes[:, :, None], (*scores.shape, 4))
    count = np.zeros(len(scores), np.int32)
    rows = np.zeros((len(scores), most, 5), scores.dtype)
    pairs = np.full((len(scores), most, 2), -1, np.int32)
    for image in range(len(scores)):
        for i, pair in enumerate(select(f32(boxes[image]), scores[image])[:most]):
            rows[image, i], pairs[image, i] = [*boxes[image][pair], scores[image][pair]], pair
            count[image] += 1
    return count, rows[..., :4], rows[..., 4], pairs[..., 1], pairs[..., 0]


def by_class(least, limit, before=None, after=None, background=-1):
    """Suppression in each class, with a cut before and after it, and then the best of all."""

    def select(boxes, scores):
        kept = np.zeros(scores.shape, bool)
        ranked = best_first(scores, scores > f32(least))
        for label in set(range(scores.shape[1])) - {background}:
            own = [pair for pair in ranked if pair[1] == label][:before]
            for pair in greedy(own, lambda a, b: overlap(boxes[a], boxes[b]) > f32(limit))[:after]:
                kept[pair] = True
        return best_first(scores, kept)

    return select


def bilinear(image, y, x):
    """image [C, H, W] at a point, with zeros around it."""
    rows, columns = (np.maximum(1 - abs(np.arange(n) - at), 0) for n, at in
                     zip(image.shape[1:], (y, x), strict=True))  # fmt: skip
    return image @ columns @ rows


def roi_sample(image, y, x):
    height, width = image.shape[1:]
    inside = -1 <= y <= height and -1 <= x <= width
    return inside * bilinear(image, min(max(y, 0), height - 1), min(max(x, 0), width - 1))


def roi_align(x, rois, bins, scale, ratio, aligned, pool=np.mean):
    """A row of rois has 5 numbers, or 6 if it is rotated."""
    y = np.zeros((len(rois), x.shape[1], *bins), x.dtype)
    for r, roi in enumerate(rois.astype(float)):
        first, second, turn = roi[1:3] * scale, roi[3:5] * scale, roi[5:].sum()
        size = np.maximum(second if len(roi) == 6 else second - first, 0 if aligned else 1)
        cx, cy = first - aligned / 2 + (len(roi) == 5) * size / 2
        counts = [ratio or math.ceil(side / n) for side, n in zip(size[::-1], bins, strict=True)]
        for i, j in np.ndindex(*bins):
            samples = []
            for a, b in np.ndindex(*counts):
                v = ((i + (a + 0.5) / counts[0]) / bins[0] - 0.5) * size[1]
                u = ((j + (b + 0.5) / counts[1]) / bins[1] - 0.5) * size[0]
                cos, sin = math.cos(turn), math.sin(turn)
                samples.append(
                    roi_sample(x[int(roi[0])], cy - u * sin + v * cos, cx + u * cos + v * sin)
                )
            y[r, :, i, j] = pool(samples, 0) if samples else 0
    return y


def pyramid_align(maps, rois, scales, finest, factor, bins, ratio, aligned, pool):
    y = np.zeros((len(rois), maps[0].shape[1], *bins), f32)
    for r, roi in enumerate(rois):
        centre, size = (roi[1:3] + roi[3:]) / 2, roi[3:] - roi[1:3]
        level = math.floor(math.log2(math.sqrt(size.prod()) / finest + 1e-6))
        level = min(max(level, 0), len(maps) - 1)
        size = (size + 1) * factor - 1 if factor > 0 else size
        box = np.array([[roi[0], *(centre - size / 2), *(centre + size / 2)]])
        y[r] = roi_align(maps[level], box, bins, scales[level], ratio, aligned, pool)[0]
    return y


def deform_conv(x, w, dy, dx, mask, bias, strides, dilations, before):
    """dy, dx and mask are [N, offset groups * taps, H, W]. before is the top and left padding."""
    taps = w.shape[2] * w.shape[3]
    sets, groups = dy.shape[1] // taps, x.shape[1] // w.shape[1]
    y = np.zeros((len(x), len(w), *dy.shape[2:]), f32)
    for n, i, j in np.ndindex(len(x), *dy.shape[2:]):
        patch = np.zeros((sets, x.shape[1] // sets, taps))
        for s, t in itertools.product(range(sets), range(taps)):
            at = n, s * taps + t, i, j
            row = i * strides[0] - before[0] + t // w.shape[3] * dilations[0] + dy[at]
            column = j * strides[1] - before[1] + t % w.shape[3] * dilations[1] + dx[at]
            patch[s, :, t] = mask[at] * bilinear(np.split(x[n], sets)[s], row, column)
        filters = w.reshape(groups, len(w) // groups, -1)
        y[n, :, i, j] = (filters @ patch.reshape(groups, -1, 1)).ravel() + bias
    return y


def deformable_attention(value, shapes, starts, locations, weights):
    y = np.zeros((*weights.shape[:3], value.shape[3]), f32)
    for at in np.ndindex(*weights.shape):
        n, q, m, level, _ = at
        (h, w), start, (u, v) = shapes[level], starts[level], locations[at]
        image = value[n, start : start + h * w, m].T.reshape(-1, h, w)
        y[n, q, m] += weights[at] * bilinear(image, v * h - 0.5, u * w - 0.5)
    return y
