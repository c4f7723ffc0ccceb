"""The detector commands on drawn pictures, each with a script that does the same in OpenCV."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

PEER = """
import glob, cv2
cascade = cv2.CascadeClassifier("rings.xml")
for path in sorted(glob.glob("{}/*")):
    for box in cascade.detectMultiScale(cv2.imread(path, cv2.IMREAD_GRAYSCALE)):
        print(path, *box, sep=",")
"""
# Each folder's number of pictures, their width and height, and the rings in each.
FOLDERS = {
    "backgrounds": (12, 320, 240, 0),
    "small": (1, 100, 100, 1),
    "large": (1, 4000, 3000, 40),
    "many": (100, 640, 480, 3),
}


def draw_scene(width, height, rings, rng):
    """Strokes and blots on a mottled ground, and a ring in each square of x, y and side."""
    ground = rng.integers(40, 200, (height // 16 + 2, width // 16 + 2), np.uint8)
    picture = Image.fromarray(ground).resize((width, height), Image.Resampling.BICUBIC)
    pen = ImageDraw.Draw(picture)
    for x, y in rng.integers((width, height), size=(width * height // 600, 2)).tolist():
        across, down, grey = rng.integers((2, 2, 0), (30, 30, 256)).tolist()
        shape = (pen.line, pen.ellipse, pen.rectangle)[grey % 3]
        shape((x, y, x + across, y + down), fill=grey)
    for x, y, side in rings:
        box = np.array([x, y, x, y]) + side * np.array([0.1, 0.1, 0.9, 0.9])
        pen.ellipse(box.tolist(), outline=int(rng.integers(200, 256)), width=side // 8)
    return picture.filter(ImageFilter.BoxBlur(1))


def detector_commands(stopwatch):
    """Draw the pictures and train a cascade. Lists what is scanned, the command and its peer."""
    folder, rng = stopwatch.folder, np.random.default_rng(0)
    for name in "rings", *FOLDERS:
        Path(folder, name).mkdir()
    for number in range(200):
        draw_scene(24, 24, [(0, 0, 24)], rng).save(Path(folder, "rings", f"{number}.png"))
    for name, (count, width, height, n_rings) in FOLDERS.items():
        for number in range(count):
            rings = rng.integers((0, 0, 24), (width - 80, height - 80, 80), (n_rings, 3)).tolist()
            draw_scene(width, height, rings, rng).save(Path(folder, name, f"{number}.jpg"))
    stopwatch.distsel("train-detector rings backgrounds --out rings.xml")
    scanned = {"small": "a small picture", "large": "a large picture", "many": "100 pictures"}
    return [(text, f"detect rings.xml {name}", PEER.format(name)) for name, text in scanned.items()]
