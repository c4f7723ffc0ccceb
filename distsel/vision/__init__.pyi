from ._detector import CascadeDetector
from ._evaluation import DetectionScores, score_detections
from ._merging import merge_windows
from ._pictures import draw_boxes, list_pictures, read_boxes, read_picture
from ._source import rectangle_features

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
