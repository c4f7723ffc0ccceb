"""Train and run object detectors: cascades of boosted stumps over rectangle features."""

from distsel.vision._detector import CascadeDetector
from distsel.vision._evaluation import DetectionScores, score_detections
from distsel.vision._merging import merge_windows
from distsel.vision._pictures import draw_boxes, list_pictures, read_boxes, read_picture
from distsel.vision._source import rectangle_features

__all__ = [
    "CascadeDetector",
    "DetectionScores",
    "draw_boxes",
    "list_pictures",
    "merge_windows",
    "read_boxes",
    "read_picture",
    "rectangle_features",
    "score_detections",
]
