"""Vendors' vision operators, against torch, torchvision and mmdeploy's library for onnxruntime."""

from importlib import metadata

import helpers
import numpy as np
import onnx
import onnxruntime
import pytest
from dialects import exported
from onnx import TensorProto
from vision_formulas import VisionGraph, detections, f32

pytestmark = pytest.mark.makers


@pytest.fixture
def g():
    return VisionGraph()


@pytest.fixture
def torch():
    import torch

    return torch


@pytest.fixture
def ops():
    from torchvision import ops

    return ops


def in_mmdeploy(g, output, dtype=TensorProto.FLOAT):
    library = "mmdeploy/lib/libmmdeploy_onnxruntime_ops.so"
    options = onnxruntime.SessionOptions()
    options.register_custom_ops_library(str(metadata.distribution("mmdeploy").locate_file(library)))
    model = helpers.make_model(g.nodes, g.inputs, [output], g.constants, 11, {"mmdeploy": 1})
    model.graph.output[0].type.tensor_type.elem_type = dtype
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, g.feed)[0]


@pytest.mark.parametrize("op", ["efficient", "agnostic", "batched", "multi_class"])
def test_suppression(g, torch, ops, op):
    boxes, scores = g.corners(2, 400, extent=40, sizes=(10, 30)), g.uniform(0, 1, 2, 400, 5)

    def select(boxes, scores):
        pairs = np.nonzero(scores > 0.3)
        groups = pairs[1] * (op != "agnostic")
        kept = ops.batched_nms(*map(torch.tensor, (boxes[pairs], scores[pairs], groups)), 0.2)
        return [(pairs[0][i], pairs[1][i]) for i in kept]

    count, kept, best, labels, indices = detections(boxes, scores, 70, select)
    inputs = g.input(boxes[:, :, None]), g.input(scores)
    limits = {"score_threshold": 0.3, "iou_threshold": 0.2}
    if op == "batched":
        outputs = g.TRTBatchedNMS(*inputs, outputs=3, keep_topk=70, return_index=1, **limits)
        g.gives(outputs, np.dstack([kept, best]), labels, indices)
    elif op == "multi_class":
        limits |= {"max_size_per_class": 70, "max_total_size": 70}
        outputs = g.BatchMultiClassNMS(*inputs, outputs=4, **limits)
        g.gives(outputs, kept, best, f32(labels.clip(0)), count)
    else:
        limits |= {"max_output_boxes": 70, "class_agnostic": int(op == "agnostic")}
        outputs = g.EfficientNMS_TRT(
            *inputs, outputs=4, background_class=-1, score_activation=0, box_coding=0, **limits
        )
        g.gives(outputs, count[:, None], kept, best, labels.clip(0))


def test_a_trained_yolo_finds_a_face(torch, ops):
    """Ultralytics' export of a YOLOv8n, with the tail that its TensorRT exporters append."""
    from matplotlib import cbook
    from PIL import Image

    plain = onnx.load(str(metadata.distribution("nudenet").locate_file("nudenet/320n.onnx")))
    photo = Image.open(cbook.get_sample_data("grace_hopper.jpg", False)).resize((320, 320))
    feed = {plain.graph.input[0].name: f32(photo).transpose(2, 0, 1)[None] / 255}
    rows = torch.tensor(helpers.run_onnxruntime(plain, feed)[0][0].T)
    indices, labels = torch.nonzero(rows[:, 4:] >= 0.05, as_tuple=True)
    boxes, scores = ops.box_convert(rows[indices, :4], "cxcywh", "xyxy"), rows[indices, 4 + labels]
    kept = ops.batched_nms(boxes, scores, labels, 0.45)

    g = VisionGraph()
    transposed = g.Transpose(plain.graph.output[0].name, perm=[0, 2, 1])
    outputs = g.EfficientNMS_TRT(
        *g.Split(transposed, [4, rows.shape[1] - 4], axis=2, outputs=2),
        outputs=4,
        domain="TRT",
        score_threshold=0.05,
        iou_threshold=0.45,
        max_output_boxes=100,
        background_class=-1,
        score_activation=0,
        box_coding=1,
    )
    plain.graph.ClearField("output")
    plain.graph.MergeFrom(g.model(*outputs).graph)
    for run, model in (helpers.run_lonnx, plain), (helpers.run_onnxruntime, exported(plain)):
        count, *found = run(model, feed)
        assert 0 < count[0, 0] == len(kept) < len(boxes)
        expected = [each[kept].numpy() for each in (boxes, scores, labels.int())]
        helpers.assert_same([each[0, : len(kept)] for each in found], expected, atol=1e-4)


@pytest.mark.parametrize("limit", [0.05, 0.3, 0.6])
def test_rotated_nms(g, limit):
    boxes = g.uniform(0, 1, 2, 200, 5) * f32([40, 40, 20, 20, 7]) + f32([0, 0, 2, 2, -3.5])
    inputs = g.input(boxes), g.input(g.uniform(0, 1, 2, 3, 200))
    y = g.NMSRotated(*inputs, domain="mmdeploy", iou_threshold=limit, score_threshold=0.2)
    g.gives(y, in_mmdeploy(g, y, TensorProto.INT64), exports=False)


@pytest.mark.parametrize("op", ["plain", "modulated", "cann", "npu"])
def test_deformable_convolutions(g, torch, ops, op):
    x, w, bias = g.floats(2, 8, 9, 10), g.floats(6, 4, 3, 3), g.floats(6)
    offset, mask = 2 * g.floats(2, 36, 5, 10), g.floats(2, 18, 5, 10)
    window = {"stride": [2, 1], "padding": [1, 2], "dilation": [1, 2]}
    planes = np.concatenate([offset[:, 1::2], offset[:, ::2], mask], 1)
    if op == "plain":
        y = g.MMCVDeformConv2d(g.input(x), g.input(offset), w, groups=2, deform_groups=2, **window)
        bias, mask = 0 * bias, mask**0
    elif op == "modulated":
        operands = *map(g.input, (x, offset, mask)), w, bias
        y = g.MMCVModulatedDeformConv2d(*operands, groups=2, deform_groups=2, **window)
    else:
        add, own = g.DeformableConv2D, {"strides": [2, 1], "pads": [1, 2], "dilations": [1, 2]}
        if op == "npu":
            add = g.NPUDeformableConv2d
            own = {"strides": [1, 1, 2, 1], "paddings": [1, 1, 2, 2], "dilations": [1, 1, 1, 2]}
        y = add(g.input(x), w, g.input(planes), bias, groups=2, deformable_groups=2, **own)
    *operands, mask = map(torch.tensor, (x, offset, w, bias, mask))
    g.gives(y, ops.deform_conv2d(*operands, mask=mask, **window).numpy())


@pytest.mark.parametrize("mode", [0, 1, 2])
@pytest.mark.parametrize("padding", [0, 1, 2])
@pytest.mark.parametrize("aligned", [0, 1])
def test_grid_sampler(g, torch, mode, padding, aligned):
    x, grid = g.floats(2, 3, 6, 7), g.uniform(-2, 2, 2, 9, 8, 2)
    attributes = {"interpolation_mode": mode, "padding_mode": padding, "align_corners": aligned}
    y = g.grid_sampler(g.input(x), g.input(grid), domain="mmdeploy", **attributes)
    expected = torch.grid_sampler(torch.tensor(x), torch.tensor(grid), mode, padding, bool(aligned))
    g.gives(y, expected.numpy())
    g.gives(y, in_mmdeploy(g, y))


@pytest.mark.parametrize("ratio", [0, 2])
@pytest.mark.parametrize("aligned", [0, 1])
def test_roi_align(g, torch, ops, ratio, aligned):
    x, rois = g.floats(2, 5, 9, 11), g.rois(2, g.corners(20, sizes=(0.5, 20)) - 4)
    inputs, scale = (g.input(x), g.input(rois)), {"spatial_scale": 0.5}
    outputs = [
        g.MMCVRoiAlign(
            *inputs, output_height=3, output_width=2, sampling_ratio=ratio, aligned=aligned, **scale
        ),
        g.NPURoiAlign(
            *inputs,
            pooled_height=3,
            pooled_width=2,
            sample_num=ratio,
            roi_end_mode=2 * aligned,
            **scale,
        ),
    ]
    expected = ops.roi_align(torch.tensor(x), torch.tensor(rois), (3, 2), 0.5, ratio, bool(aligned))
    g.gives(outputs, expected.numpy(), expected.numpy())


def test_pyramids(g, torch, ops):
    maps = [g.floats(1, 3, 128 >> level, 128 >> level) for level in range(4)]
    rois = g.rois(1, g.corners(40, extent=40, sizes=(10, 700)))
    *names, boxes = map(g.input, [*maps, rois])
    outputs = [
        g.RoiExtractor(*names, boxes, sample_num=2, aligned=0),
        g.MMCVMultiLevelRoiAlign(
            boxes,
            *names,
            output_height=7,
            output_width=7,
            pool_mode=1,
            sampling_ratio=2,
            roi_scale_factor=-1.0,
            finest_scale=56,
            featmap_strides=[4.0, 8.0, 16.0, 32.0],
            aligned=0,
        ),
    ]
    named = {str(level): torch.tensor(x) for level, x in enumerate(maps)}
    pooler = ops.MultiScaleRoIAlign(list(named), 7, 2)
    expected = pooler(named, [torch.tensor(rois[:, 1:])], [(512, 512)]).numpy()
    g.gives(outputs, expected, expected)


@pytest.mark.parametrize("ratio", [0, 2])
@pytest.mark.parametrize("aligned", [0, 1])
@pytest.mark.parametrize("clockwise", [0, 1])
def test_rotated_roi_align(g, ratio, aligned, clockwise):
    y = g.MMCVRoIAlignRotated(
        g.input(g.floats(2, 5, 9, 11)),
        g.input(g.rois(2, g.uniform(0.5, 22, 20, 5))),
        domain="mmdeploy",
        output_height=3,
        output_width=2,
        spatial_scale=0.5,
        sampling_ratio=ratio,
        aligned=aligned,
        clockwise=clockwise,
    )
    g.gives(y, in_mmdeploy(g, y))


@pytest.mark.parametrize("cells", [(1, 1), (4, 5), (3, 6), (13, 7)])
def test_adaptive_pools(g, torch, cells):
    x = np.round(g.floats(2, 3, 12, 10))
    mean = torch.nn.functional.adaptive_avg_pool2d(torch.tensor(x), cells)
    most, places = torch.nn.functional.adaptive_max_pool2d(torch.tensor(x), cells, True)
    outputs = [
        g.AdaptiveAvgPool2d(g.input(x), output_size=cells),
        *g.AdaptiveMaxPool2d(g.input(x), output_size=cells, outputs=2),
    ]
    g.gives(outputs, mean.numpy(), most.numpy(), places.numpy())


def test_group_norm_relu(g, torch):
    x, gamma, beta = g.floats(2, 6, 3, 4), g.floats(6), g.floats(6)
    expected = torch.group_norm(torch.tensor(x), 2, torch.tensor(gamma), torch.tensor(beta), 1e-3)
    y = g.GroupNormRelu(g.input(x), gamma, beta, num_groups=2, eps=1e-3)
    g.gives(y, expected.relu().numpy())
