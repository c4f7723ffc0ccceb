"""OpenCV's trainer and its HOG, as the peers of the detection benchmark."""

import struct
import subprocess
import time

import cv2
import numpy as np
from sklearn.svm import LinearSVC


def train_cascade(program, folder, positives, backgrounds, count, n_stages):
    """Run opencv_traincascade on one thread, with all feature values cached. Gives its seconds."""
    height, width = positives.shape[1:]
    records = b"".join(b"\0" + patch.astype("<i2").tobytes() for patch in positives)
    header = struct.pack("<iihh", len(positives), width * height, 0, 0)
    (folder / "positives.vec").write_bytes(header + records)
    (folder / "backgrounds.txt").write_text("".join(f"{path}\n" for path in backgrounds))
    command = (
        f"-data . -vec positives.vec -bg backgrounds.txt -numPos {count} -numNeg {count}"
        f" -numStages {n_stages} -w {width} -h {height} -numThreads 1 -mode BASIC"
        " -minHitRate 0.995 -maxFalseAlarmRate 0.5 -precalcValBufSize 4096 -precalcIdxBufSize 4096"
    )
    start = time.perf_counter()
    subprocess.run([program, *command.split()], cwd=folder, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def fit_hog(patches, labels):
    """Dalal and Triggs's descriptor, halved to suit 32 x 64 patches, with their C."""
    hog = cv2.HOGDescriptor((32, 64), (8, 8), (4, 4), (4, 4), 9)
    svm = LinearSVC(C=0.01).fit([hog.compute(patch).ravel() for patch in patches], labels)
    hog.setSVMDetector(np.append(svm.coef_, svm.intercept_).astype(np.float32))
    return hog


def hog_scores(hog, picture):
    """The score of every fourth window, across and down."""
    return np.ravel(hog.detect(picture, hitThreshold=-1e9, winStride=(4, 4))[1])


def people_detector():
    hog = cv2.HOGDescriptor()
    hog.setSVMDetector(cv2.HOGDescriptor.getDefaultPeopleDetector())
    return hog


def hog_boxes(hog, picture):
    """With OpenCV's own defaults and grouping."""
    boxes, scores = hog.detectMultiScale(picture, padding=(16, 16))
    return np.column_stack([np.reshape(boxes, (-1, 4)), np.ravel(scores)])


def hog_windows(hog, picture, scale_factor):
    """Raw windows with scores, from a threshold low enough to trace the whole curve."""
    boxes, scores = hog.detectMultiScale(picture, -0.5, (8, 8), (16, 16), scale_factor, 0)
    return np.column_stack([np.reshape(boxes, (-1, 4)), np.ravel(scores) + 0.5])
