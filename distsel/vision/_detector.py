"""The detector: its parameters, training, detection and files."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from functools import partial
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from distsel._base import Classes, Training, draw_seed, record_data, recorded, run_rounds
from distsel._base._sklearn import Interval, StrOptions, check_parameters
from distsel.boost import CascadeClassifier, CascadeSettings, CascadeState, solve_cascade
from distsel.data import as_matrix
from distsel.engine import Job
from distsel.io import atomic_output
from distsel.vision._cascade import Cascade
from distsel.vision._detection import Detection
from distsel.vision._features import N_PLANES, Size
from distsel.vision._mining import Miner
from distsel.vision._opencv import opencv_xml, read_opencv
from distsel.vision._pictures import list_pictures, read_picture
from distsel.vision._positives import read_positives

_FEWEST_NEGATIVES = 1000


class CascadeDetector(BaseEstimator):
    """Finds one kind of object in pictures, with a cascade of stumps over rectangle features.

    Each stage trains on the positives, and on background windows that pass the stages before it.

    Parameters
    ----------
    window : (width, height) or None, default=None
        The smallest object that is found. By default the positives' median size, shrunk to at
        most about 200,000 Haar features, or to 2,048 pixels for channels.
    features : {"haar", "channels"}, default="haar"
        See `rectangle_features`. Haar suits faces, and runs in OpenCV. Channels suit objects that
        are known by their outline, such as pedestrians and cars.
    n_stages : int, default=12
        The most stages.
    min_detection_rate : float, default=0.999
        The share of its positives that each stage keeps.
    max_false_positive_rate : float, default=0.3
        A stage grows until it passes at most this share of its negatives.
    max_stumps : int, default=300
        The most stumps in a stage.
    n_negatives : int or None, default=None
        How many negatives a stage trains on. By default as many as positives, and at least 1,000.
    max_features : int or None, default=5000
        Each stage searches its own random sample of so many features. None searches all.
        For channels it also tries each of them less a rectangle beside or around it.
    mirror : bool or "auto", default="auto"
        Whether to add the positives' mirror images. "auto" does if their mean is about symmetric.
    jitter : bool, default=True
        Whether each stage draws its positives, at least 3,000, from slightly moved and zoomed
        copies, as a scan would meet them, and takes small parts of them as negatives.
    screen_error : float or None, default=None
    rebalance : bool, default=False
        As in `CascadeClassifier`.
    random_state : int, RandomState or None, default=0
        Draws each stage's positives, negatives and features.
    checkpoint_dir : path or None, default=None
        Where the fit saves each stage, and from where it resumes.
    verbose : bool, default=False
        Whether to show a progress bar.

    Attributes
    ----------
    window_ : (width, height)
    cascade_ : the stumps and stages as plain arrays, which is all that detection needs.
    stop_reason_ : "target met", "negatives used up" or "no progress". None if read from OpenCV.
    stages_ : list of Stage, with each one's rates in training. Not saved.

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> ring = 150 * (abs(np.hypot(*np.mgrid[-5.5:6, -5.5:6]) - 4) < 1)
    >>> positives = ring + rng.integers(99, size=(50, 12, 12))
    >>> backgrounds = rng.integers(99, size=(10, 100, 100))
    >>> detector = CascadeDetector().fit(positives, backgrounds)
    >>> picture = rng.integers(99, size=(60, 80))
    >>> picture[20:44, 30:54] += ring.repeat(2, 0).repeat(2, 1)
    >>> x, y, width, height, score = detector.detect(picture)[0]
    >>> bool(abs(x + width / 2 - 42) < 3 and abs(y + height / 2 - 32) < 3)
    True
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **CascadeClassifier._parameter_constraints,
        "window": ["array-like", None],
        "features": [StrOptions(set(N_PLANES))],
        "max_features": [Interval(Integral, 1, None, closed="left"), None],
        "mirror": ["boolean", StrOptions({"auto"})],
        "jitter": ["boolean"],
    }
    _saved_attributes: ClassVar[tuple[str, ...]] = ("cascade_", "stop_reason_")
    cascade_: Cascade
    stop_reason_: str | None

    def __init__(
        self,
        window: Size | None = None,
        features: str = "haar",
        *,
        n_stages: int = 12,
        min_detection_rate: float = 0.999,
        max_false_positive_rate: float = 0.3,
        max_stumps: int = 300,
        n_negatives: int | None = None,
        max_features: int | None = 5000,
        mirror: bool | str = "auto",
        jitter: bool = True,
        screen_error: float | None = None,
        rebalance: bool = False,
        random_state: Any = 0,
        checkpoint_dir: str | PathLike[str] | None = None,
        verbose: bool = False,
    ) -> None:
        self.window = window
        self.features = features
        self.n_stages = n_stages
        self.min_detection_rate = min_detection_rate
        self.max_false_positive_rate = max_false_positive_rate
        self.max_stumps = max_stumps
        self.n_negatives = n_negatives
        self.max_features = max_features
        self.mirror = mirror
        self.jitter = jitter
        self.screen_error = screen_error
        self.rebalance = rebalance
        self.random_state = random_state
        self.checkpoint_dir = checkpoint_dir
        self.verbose = verbose

    @recorded("detector")
    def fit(self, positives: Any, backgrounds: Any, boxes: Any = None) -> Self:
        """Train the stages.

        Parameters
        ----------
        positives : folder, list file, or sequence of arrays or files
            Crops of the object, of any size. With `boxes`, whole pictures.
        backgrounds : folder, list file such as bg.txt, or sequence of arrays or files
            Pictures without the object. Workers read files themselves, at the same paths.
        boxes : CSV file, OpenCV's info.dat, or one array of boxes per picture, optional
            Rows of x, y, w and h. A CSV also has the column image, with paths within the folder
            `positives`. A file that lies in that folder may be given as `positives` instead.
        """
        check_parameters(self)
        pictures, kind = list(list_pictures(backgrounds).values()), self.features
        examples = read_positives(positives, boxes, kind, self._window(), self.mirror, self.jitter)
        n_negatives = self.n_negatives or max(examples.per_stage, _FEWEST_NEGATIVES)
        # A checkpoint knows its fit by these pixels, and by the backgrounds' checksums.
        count = len(examples.given)
        record_data(f"{count:,} positives, {len(pictures):,} backgrounds")
        pixels, codes = as_matrix(examples.given.reshape(count, -1)), np.zeros(count, int)
        training = Training(pixels, np.arange(count), count, Classes(np.array([1]), codes), None)
        with Job("detector", verbose=self.verbose) as job:
            miner = Miner(job, pictures, examples, kind, n_negatives, self.max_features)
            splits = None if self.checkpoint_dir is None else miner.fingerprint()
            solve = partial(self._solve, job, miner)
            state = run_rounds(self, job, training, solve, CascadeState, splits)
        self.stages_, self.stop_reason_ = state.stages, state.stop_reason
        self.cascade_ = miner.cascade(state.seed, state.stages)
        if not state.stages:
            warnings.warn(
                f"No stage was trained ({state.stop_reason}), so the detector finds nothing."
                f" Backgrounds must be at least {self.window_[0]} x {self.window_[1]} pixels, not"
                " flat, and unlike the positives.",
                stacklevel=3,
            )
        return self

    def _window(self) -> Size | None:
        if self.window is None:
            return None
        if np.shape(self.window) != (2,) or np.asarray(self.window).dtype.kind not in "iu":
            raise ValueError(f"window must be (width, height) in pixels, not {self.window!r}.")
        return int(self.window[0]), int(self.window[1])

    def _solve(self, job: Job, miner: Miner, start: CascadeState | None) -> Iterator[CascadeState]:
        start = start or CascadeState(self.n_stages, draw_seed(self.random_state))
        settings = CascadeSettings.of(self)
        return solve_cascade(job, partial(miner.supply, start.seed), settings, start)

    @property
    def window_(self) -> Size:
        return self.cascade_.window

    def detect(
        self,
        image: Any,
        scale_factor: float = Detection.scale_factor,
        merge: bool = True,
        *,
        min_size: Any = None,
        max_size: Any = None,
        step: int | None = None,
        min_score: float = Detection.min_score,
        min_neighbors: int = Detection.min_neighbors,
        overhang: float | None = None,
    ) -> np.ndarray:
        """Find the objects in one picture, on this process's threads.

        Parameters
        ----------
        image : array, file or Pillow image
        scale_factor : float, default=1.1
            The ratio of one size of window to the next.
        merge : bool, default=True
            Whether to merge windows by `merge_windows`, and drop boxes that are nested with a
            better one. If not, a Haar cascade gives the windows that OpenCV would.
        min_size, max_size : width, or (width, height), optional
            Limits on the objects' size. None is smaller than `window_`.
        step : int, optional
            The pixels between windows, in the shrunk picture. By default 2, and for Haar features
            1 from scale 2 on.
        min_score : float, default=0
            A window's score is its mean margin over the stages. A merged box has its windows' sum.
        min_neighbors : int, default=3
            How many windows a merged box needs besides its first.
        overhang : float, optional
            The share of a window that may stick out of the picture: 0.15, or 0 without merging.

        Returns
        -------
        Rows of x, y, width, height and score, best first. Boxes are clipped to the picture.
        """
        check_is_fitted(self)
        options = (min_size, max_size, step, min_score, min_neighbors, overhang)
        detection = Detection(self.cascade_, scale_factor, merge, *options)
        return detection.run(read_picture(image))

    def detect_all(self, pictures: Any, **options: Any) -> dict[Any, np.ndarray]:
        """`detect` on a folder or a sequence of pictures, spread over the current workers.

        Returns the boxes of each file by its path, and those of each array by its position.
        """
        check_is_fitted(self)
        return Detection(self.cascade_, **options).run_all(list_pictures(pictures))

    def to_opencv(self, path: str | PathLike[str], *, overwrite: bool = False) -> None:
        """Write a Haar cascade as XML that `cv2.CascadeClassifier` loads."""
        check_is_fitted(self)
        text = opencv_xml(self.cascade_)
        with atomic_output(path, overwrite=overwrite) as draft:
            Path(draft).write_bytes(text)

    @classmethod
    def from_opencv(cls, path: str | PathLike[str]) -> Self:
        """Read a Haar cascade from OpenCV's XML, in its present layout or the old one."""
        cascade = read_opencv(path)
        detector = cls(cascade.window, n_stages=len(cascade.stage_sizes))
        detector.cascade_, detector.stop_reason_ = cascade, None
        return detector
