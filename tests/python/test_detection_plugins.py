"""The plugins of TensorRT, mmdeploy and mmcv, against the formulas in docs/vendors.md."""

import helpers
import numpy as np
import pytest
import vision_formulas as formulas
from dialects import exported
from vision_formulas import VisionGraph, f32

import lonnx

EFFICIENT = {
    "score_threshold": 0.5,
    "iou_threshold": 0.25,
    "max_output_boxes": 12,
    "background_class": -1,
    "score_activation": 0,
    "box_coding": 0,
    "plugin_version": "1",
}


@pytest.fixture
def g():
    return VisionGraph()


def check_efficient_nms(g, inputs, corners, scores, **attributes):
    a = EFFICIENT | attributes

    def select(boxes, scores):
        passes = scores >= f32(a["score_threshold"])
        passes &= np.arange(scores.shape[1]) != a["background_class"]

        def suppresses(p, q):
            return (a.get("class_agnostic") or p[1] == q[1]) and formulas.overlap(
                formulas.sort_corners(boxes[p]), formulas.sort_corners(boxes[q])
            ) >= f32(a["iou_threshold"])

        return formulas.greedy(formulas.best_first(scores, passes)[:5000], suppresses)

    count, boxes, best, labels, _ = formulas.detections(
        corners, scores, a["max_output_boxes"], select
    )
    outputs = g.EfficientNMS_TRT(*map(g.free, inputs), outputs=4, domain="TRT", **a)
    g.gives(outputs, count[:, None], boxes, best, np.maximum(labels, 0))
    return count


@pytest.mark.parametrize("sets", [(), (1,), (3,)])
@pytest.mark.parametrize(
    "attributes",
    [
        {"background_class": 1},
        {"class_agnostic": 1, "background_class": 0},
        {"iou_threshold": 0.0},
        {"iou_threshold": 1.0, "max_output_boxes": 100},
    ],
)
def test_efficient_nms_with_ties_at_both_thresholds(g, sets, attributes):
    boxes = f32(g.rng.integers(0, 5, (2, 30, *sets, 4)))  # Some are empty or inside out.
    scores = f32(g.rng.integers(0, 8, (2, 30, 3)) / 8)
    scores[1, 3:] = 0
    check_efficient_nms(g, [boxes, scores], boxes, scores, **attributes)


@pytest.mark.parametrize("coding", [0, 1])
@pytest.mark.parametrize("anchor_sets", [0, 1, 2])
def test_efficient_nms_decodes_boxes_and_logits(g, coding, anchor_sets):
    given, logits = g.uniform(0.1, 1, 2, 20, 4), g.floats(2, 20, 2) - 1
    anchors = [g.uniform(1, 4, anchor_sets, 20, 4)] if anchor_sets else []
    centre, size = given[..., :2], given[..., 2:]
    for anchor in anchors:
        centre, size = centre * anchor[..., 2:] + anchor[..., :2], np.exp(size) * anchor[..., 2:]
    centred = np.concatenate([centre - size / 2, centre + size / 2], -1)
    check_efficient_nms(
        g,
        [given, logits, *anchors],
        centred if coding else sum(anchors, given),
        1 / (1 + np.exp(-logits)),
        box_coding=coding,
        score_activation=1,
        score_threshold=0.3,
    )


@pytest.mark.parametrize(("rank", "count"), [(4999, 2), (5000, 1)])
def test_efficient_nms_looks_at_5000_candidates(g, rank, count):
    order = g.rng.permutation(5100)
    boxes = np.tile(f32([0, 0, 1, 1]), (1, 5100, 1))
    boxes[0, order == rank] += 5
    scores = f32(1 - order / 20000)[None, :, None]
    outputs = g.EfficientNMS_TRT(g.input(boxes), g.input(scores), outputs=4, **EFFICIENT)
    g.gives(outputs[0], np.int32([[count]]))


@pytest.mark.parametrize(("images", "count"), [(0, 5), (2, 0), (1, 1)])
def test_efficient_nms_on_few_boxes(g, images, count):
    boxes, scores = g.corners(images, count), g.uniform(0.6, 1, images, count, 2)
    check_efficient_nms(g, [boxes, scores], boxes, scores)


def test_efficient_nms_keeps_float16_and_passes_over_nan(g):
    boxes, scores = np.float16(g.corners(1, 20)), np.float16(g.uniform(0, 1, 1, 20, 2))
    scores[0, ::3] = np.nan
    check_efficient_nms(g, [boxes, scores], boxes, scores)


@pytest.mark.parametrize("sets", [1, 3])
@pytest.mark.parametrize(("topk", "background", "clip"), [(-1, -1, 0), (4, 2, 1), (100, 0, 0)])
def test_batched_nms(g, sets, topk, background, clip):
    boxes = f32(g.rng.integers(0, 3, (2, 40, sets, 4)) - np.array([1, 1, 0, 0])) / 1.5
    boxes[:, ::7] = boxes[:, ::7, :, ::-1]
    scores = f32(g.rng.integers(0, 16, (2, 40, 3)) / 16)
    scores[1, 4:] = 0.5
    select = formulas.by_class(0.5, 0.5, topk if topk > 0 else None, background=background)
    _, kept, best, labels, indices = formulas.detections(boxes, scores, 10, select)
    outputs = g.TRTBatchedNMS(
        *(g.free(array, 0, 1) for array in (boxes, scores)),
        outputs=3,
        domain="mmdeploy",
        num_classes=3,
        background_label_id=background,
        score_threshold=0.5,
        iou_threshold=0.5,
        topk=topk,
        keep_topk=10,
        is_normalized=0,
        clip_boxes=clip,
        return_index=1,
    )
    g.gives(outputs, np.dstack([kept.clip(0, 1) if clip else kept, best]), labels, indices)


@pytest.mark.parametrize(
    ("other", "overlap"),
    [
        ([0, 0, 2, 2, np.pi / 4], 2**-0.5),  # They share a regular octagon.
        ([0, 0, 4, 1, np.pi / 2], 1 / 3),
        ([0, 0, 1, 1, 1], 1 / 4),
        ([1, 1, 8**0.5, 0.2, np.pi / 4], (0.08**0.5 - 0.01) / (4.01 + 0.08**0.5)),
        ([1, 1, 8**0.5, 0.2, -np.pi / 4], 0.01 / (3.99 + 0.32**0.5)),
        ([0, 0, 2, 2, np.pi], 1),
    ],
)
@pytest.mark.parametrize("margin", [-1e-4, 1e-4])
def test_rotated_nms_measures_polygons(g, other, overlap, margin):
    boxes = f32([[other, [0, 0, 2, 2, 0], [9, 9, 1, 1, 0]]] * 2)
    scores = f32([[[0.8, 0.9, 0.5], [0.9, 0.8, 0.6]], [[0, 0, 0], [0, 0, 1]]])
    y = g.NMSRotated(
        g.free(boxes), g.free(scores), iou_threshold=overlap + margin, score_threshold=0.5
    )
    rows = np.int64([[0, 0, 1], [0, 0, 0], [0, 1, 0], [0, 1, 1], [0, 1, 2], [1, 1, 2]])
    g.gives(y, rows if margin > 0 else rows[[0, 2, 4, 5]], exports=False)
    with pytest.raises(lonnx.Error, match=r"NMSRotated.*not defined by standard operators"):
        exported(g.model(y))


def test_gather_topk(g):
    x, indices = g.floats(2, 6, 3, 2), g.rng.integers(0, 6, (2, 4), np.int32)
    g.gives(g.GatherTopk(g.free(x), g.free(indices)), x[[[0], [1]], indices])


@pytest.mark.parametrize(
    ("modulated", "biased", "padding", "groups", "sets"),
    [(1, 1, [1, 2], 2, 1), (1, 0, [1, 2], 1, 2), (0, 0, [1, 1, 2, 2], 1, 1), (0, 0, [1, 2], 2, 4)],
)
def test_deformable_convolutions(g, modulated, biased, padding, groups, sets):
    x, w, bias = g.floats(2, 4, 5, 4), g.floats(6, 4 // groups, 3, 2), g.floats(6) * biased
    offset, mask = g.floats(2, 12 * sets, 3, 6), g.floats(2, 6 * sets, 3, 6) ** modulated
    operands = [g.free(offset, 0, 2, 3), *[g.free(mask, 0, 2, 3)] * modulated, w, *[bias] * biased]
    y = (g.MMCVModulatedDeformConv2d if modulated else g.MMCVDeformConv2d)(
        g.free(x, 0, 2, 3),
        *operands,
        domain="mmcv",
        stride=[2, 1],
        padding=padding,
        dilation=[1, 2],
        groups=groups,
        deform_groups=sets,
        im2col_step=32,
    )
    dy, dx = offset[:, ::2], offset[:, 1::2]
    g.gives(y, formulas.deform_conv(x, w, dy, dx, mask, bias, [2, 1], [1, 2], [1, 2]))


@pytest.mark.parametrize(("mode", "rank"), [(0, 2), (1, 2), (2, 2), (0, 3)])
@pytest.mark.parametrize("padding", [0, 1, 2])
def test_grid_sampler_numbers_its_modes(g, mode, rank, padding):
    x, grid = g.floats(2, 3, *[4] * rank), g.uniform(-1.4, 1.4, 2, *[3] * rank, rank)
    standard = VisionGraph(20)
    named = standard.GridSample(
        x,
        grid,
        mode=["linear", "nearest", "cubic"][mode],
        padding_mode=["zeros", "border", "reflection"][padding],
        align_corners=mode % 2,
    )
    y = g.grid_sampler(
        g.free(x),
        g.free(grid),
        interpolation_mode=mode,
        padding_mode=padding,
        align_corners=mode % 2,
    )
    g.gives(y, *helpers.run_lonnx(standard.model(named), {}))


def pooling(ratio, aligned):
    return {"output_height": 2, "output_width": 3, "sampling_ratio": ratio, "aligned": aligned}


@pytest.mark.parametrize(("mode", "pool"), [("avg", np.mean), ("max", np.max)])
@pytest.mark.parametrize(("ratio", "aligned", "count"), [(0, 1, 6), (2, 0, 6), (0, 0, 0)])
def test_roi_align(g, mode, pool, ratio, aligned, count):
    x, rois = g.floats(2, 17, 6, 7), g.rois(2, g.corners(count, sizes=(0.5, 14)) - 4)
    rois[:1, 1:] = 3
    y = g.MMCVRoiAlign(
        g.free(x), g.free(rois), mode=mode, spatial_scale=0.5, **pooling(ratio, aligned)
    )
    g.gives(y, formulas.roi_align(x, rois, (2, 3), 0.5, ratio, aligned, pool))


@pytest.mark.parametrize(("ratio", "aligned", "clockwise"), [(0, 1, 0), (2, 0, 1), (0, 0, 1)])
def test_rotated_roi_align(g, ratio, aligned, clockwise):
    x, rois = g.floats(2, 3, 6, 7), g.rois(2, g.uniform(0.5, 13, 6, 5))
    rois[0, 1:5] = [-40, 10, 150, 30]  # Most of its samples are far from the image.
    attributes = pooling(ratio, aligned) | {"clockwise": clockwise, "spatial_scale": 0.5}
    y = g.MMCVRoIAlignRotated(g.free(x), g.free(rois), domain="mmdeploy", **attributes)
    turned = rois * [1, 1, 1, 1, 1, -1 if clockwise else 1]
    g.gives(y, formulas.roi_align(x, turned, (2, 3), 0.5, ratio, aligned))


def test_canns_rotated_roi_align_has_defaults(g):
    x, rois = g.floats(1, 2, 6, 7), g.rois(1, g.uniform(1, 6, 3, 5))
    y = g.RoiAlignRotated(g.input(x), rois, output_height=2, output_width=2, spatial_scale=1.0)
    g.gives(y, formulas.roi_align(x, rois, (2, 2), 1, 0, 1))


@pytest.mark.parametrize(
    ("mode", "ratio", "aligned", "factor", "count"),
    [(1, 0, 1, -1.0, 8), (0, 2, 0, 1.5, 8), (1, 2, 1, 0.0, 1), (1, 0, 1, 0.0, 0)],
)
def test_multi_level_roi_align(g, mode, ratio, aligned, factor, count):
    maps = [g.floats(2, 3, 16 >> level, 20 >> level) for level in range(3)]
    rois = g.rois(2, g.corners(count, sizes=(1, 30)))
    rois[:3, 1:] = f32([[1, 1, 9, 9], [0, 0, 0, 0], [1, 1, 8.9, 9]])[:count]
    y = g.MMCVMultiLevelRoiAlign(
        *map(g.free, [rois, *maps]),
        pool_mode=mode,
        roi_scale_factor=factor,
        finest_scale=4,
        featmap_strides=[2.0, 4.0, 8.0],
        **pooling(ratio, aligned),
    )
    scales, pool = [1 / 2, 1 / 4, 1 / 8], np.mean if mode else np.max
    g.gives(y, formulas.pyramid_align(maps, rois, scales, 4, factor, (2, 3), ratio, aligned, pool))


@pytest.mark.parametrize("is_tensorrt", [False, True])
def test_deformable_attention(g, is_tensorrt):
    value, shapes, starts = g.floats(2, 20, 3, 4), np.int32([[3, 4], [2, 3]]), np.int32([8, 1])
    locations, weights = g.uniform(-0.3, 1.3, 2, 5, 3, 2, 3, 2), g.floats(2, 5, 3, 2, 3)
    levels = [shapes, starts] if is_tensorrt else [g.free(np.int64(shapes)), g.free(starts)]
    add = (
        g.MultiscaleDeformableAttnPlugin_TRT if is_tensorrt else g.MMCVMultiScaleDeformableAttention
    )
    y = add(g.free(value), *levels, g.free(locations, 0, 1), g.free(weights), im2col_step=64)
    expected = formulas.deformable_attention(value, shapes, starts, locations, weights)
    g.gives(y, expected if is_tensorrt else expected.reshape(2, 5, 12))


ROI = {"output_height": 1, "output_width": 1}


@pytest.mark.parametrize(
    ("op", "shapes", "attributes", "complaint"),
    [
        ("NMSRotated", [(1, 3, 5), (1, 1, 3)], {"iou_threshold": 0.5}, "CANN's operator.*export"),
        ("EfficientNMS_TRT", [(1, 3, 2, 4), (1, 3, 5)], EFFICIENT, "boxes"),
        ("EfficientNMS_TRT", [(1, 3, 4), (1, 4, 5)], EFFICIENT, "boxes"),
        ("EfficientNMS_TRT", [(1, 3, 4), (1, 3, 5)], {}, "background_class is missing"),
        ("grid_sampler", [(1, 1, 2, 2)] * 2, {"padding_mode": 3}, "must be 0, 1 or 2"),
        ("MMCVRoiAlign", [(1, 1, 2, 2), (3, 4)], ROI, r"\[3, ?4\]"),
        ("MMCVDeformConv2d", [(1, 2, 1, 1)] * 3, {"stride": 1.0}, "stride must be an integer"),
        (
            "MMCVMultiLevelRoiAlign",
            [(1, 5), (1, 1, 2, 2), (1, 1, 1, 1)],
            ROI | {"featmap_strides": [1.0]},
            "2 maps and 1 scales",
        ),
    ],
)
def test_refusals(g, op, shapes, attributes, complaint):
    g.refuses(getattr(g, op)(*(g.input(g.floats(*s)) for s in shapes), **attributes), complaint)
