"""Train a detector of warning signs, and draw what it finds in a picture that it has not seen.

The signs are drawn here, and the two photographs come with scikit-learn.
"""

import argparse

import numpy as np
from PIL import Image, ImageDraw
from sklearn.datasets import load_sample_images

from distsel.vision import CascadeDetector, draw_boxes, score_detections


def add_sign(picture, x, y, size, rng):
    """Paint a triangular sign, a little turned and in some light."""
    light = rng.uniform(0.6, 1)
    red, white = (tuple(int(light * v) for v in rgb) for rgb in ((200, 20, 20), (255, 255, 245)))
    sign = Image.new("RGBA", (100, 100))
    pen = ImageDraw.Draw(sign)
    pen.polygon([(50, 6), (96, 90), (4, 90)], fill=white, outline=red, width=9)
    pen.line([(50, 40), (50, 74)], fill="black", width=8)
    sign = sign.rotate(rng.uniform(-8, 8), Image.Resampling.BICUBIC).resize((size, size))
    picture.paste(sign, (x, y), sign)


def crop_with_sign(photo, rng):
    size = int(rng.integers(24, 64))
    x, y = (int(rng.integers(side - size)) for side in photo.size)
    crop = photo.crop((x, y, x + size, y + size))
    add_sign(crop, 0, 0, size, rng)
    return crop


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", nargs="?", default="detections.png", help="the picture to write")
    out = parser.parse_args().out
    rng = np.random.default_rng(0)
    temple, flower = map(Image.fromarray, load_sample_images().images)
    backgrounds, scene = [temple.crop((0, 0, 320, 427)), flower], temple.crop((320, 0, 640, 427))

    positives = [crop_with_sign(backgrounds[i % 2], rng) for i in range(300)]
    detector = CascadeDetector(verbose=True).fit(positives, backgrounds)
    print(f"{len(detector.stages_)} stages at {detector.window_}: {detector.stop_reason_}")

    signs = [(20, 30, 40), (170, 40, 110), (30, 230, 70), (200, 300, 32), (270, 377, 50)]
    for sign in signs:
        add_sign(scene, *sign, rng)
    boxes = detector.detect(scene)
    scores = score_detections({0: boxes}, {0: [(x, y, size, size) for x, y, size in signs]})
    print(f"Precision {scores.precision:.0%}, recall {scores.recall:.0%}")
    draw_boxes(scene, boxes).save(out)
    print(f"Wrote {out}")


if __name__ == "__main__":
    main()
