"""Inputs for image models, cut by default from scikit-learn's two sample photos."""

from collections.abc import Sequence

import numpy as np
from PIL import Image
from sklearn.datasets import load_sample_images

from bench.arrays import Array

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)
CALIBRATION_SEED = 0
TEST_SEED = 1


def crops(count: int, size: int, seed: int, photos: Sequence[Image.Image] = ()) -> Array:
    """Return random square crops as float32 NCHW, normalised as for ImageNet."""
    rng = np.random.default_rng(seed)
    photos = photos or [Image.fromarray(photo) for photo in load_sample_images().images]
    batch = []
    for index in range(count):
        photo = photos[index % len(photos)]
        side = int(min(photo.size) * rng.uniform(0.4, 1))
        left, top = (int(rng.integers(extent - side + 1)) for extent in photo.size)
        crop = photo.resize((size, size), box=(left, top, left + side, top + side))
        batch.append((np.asarray(crop) / 255 - IMAGENET_MEAN) / IMAGENET_STD)
    return np.ascontiguousarray(np.transpose(batch, (0, 3, 1, 2)), np.float32)
