"""Name what a photo shows, with an ImageNet classifier that takes 224 x 224 pixels.

pip install huggingface_hub pillow
python examples/photo.py resnet50.onnx photo.jpg
"""

import argparse
import json
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from PIL import Image, ImageOps

import lonnx

MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("model")
parser.add_argument("photo")
arguments = parser.parse_args()

settings = Path(hf_hub_download("microsoft/resnet-50", "config.json"))
labels = json.loads(settings.read_text())["id2label"]

photo = ImageOps.exif_transpose(Image.open(arguments.photo)).convert("RGB")
pixels = (np.asarray(ImageOps.fit(photo, (224, 224))) / 255 - MEAN) / DEVIATION
batch = pixels.astype(np.float32).transpose(2, 0, 1)[None]

session = lonnx.InferenceSession(arguments.model)
logits = session.run(None, {session.get_inputs()[0].name: batch})[0][0]

weights = np.exp(logits - logits.max())
for index in np.argsort(-logits)[:3]:
    print(f"{weights[index] / weights.sum():6.1%}  {labels[str(index)]}")
