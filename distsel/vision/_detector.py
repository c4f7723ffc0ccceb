"""The detector: its parameters, training, detection and files."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from numbers import Integral, Real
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
from distsel.vision._features import N_PLANES, FeatureSamples, Size
from distsel.vision._mining import Miner, fingerprint
from distsel.vision._opencv import opencv_xml, read_opencv
from distsel.vision._pictures import list_pictures, read_picture
from distsel.vision._positives import Positives, read_positives
from distsel.vision._soft import SoftTrainer

_FEWEST_NEGATIVES = 1000
# A soft cascade's stage has so many negatives for each positive, within this range.
_SOFT_PER_POSITIVE, _SOFT_NEGATIVES = 7, (3000, 12_000)
# The defaults of min_detection_rate and max_false_positive_rate.
_USUAL_RATES = (0.999, 0.3)


class CascadeDetector(BaseEstimator):
    """Finds one kind of object in pictures, with a cascade of trees over rectangle features.

    Each stage trains on the positives, and on background windows that pass the stages before it.

    Parameters
    ----------
    window : (width, height) or None, default=None
        The smallest object that is found. By default the positives' median size, shrunk to at
        most about 200,000 Haar features, or to 2,048 pixels for channels.
    features : {"haar", "channels"}, default="haar"
        See `rectangle_features`. Haar suits faces, and runs in OpenCV. Channels suit objects that
        are known by their outline, such as pedestrians and cars.
    soft : bool or "auto", default="auto"
        A soft cascade adds up the real votes of all its trees, and may reject a window after any
        of them. Otherwise each stage decides by its own votes, as in OpenCV. "auto" is soft for
        channels, unless one of the two rates below is changed.
    n_stages : int, default=12
        The most stages. Those of a soft cascade add 16, 32 and 64 trees, and then 96 each.
    max_depth : int or None, default=None
        Of the trees. By default 2 in a soft cascade, and else 1: stumps with discrete votes.
    learning_rate : float, default=0.33
        Shrinks real votes.
    max_rejected : float, default=0.03
        The share of its held-out positives that a soft cascade may reject. More scans faster.
    min_detection_rate : float, default=0.999
        The share of its positives that each stage keeps, unless the cascade is soft.
    max_false_positive_rate : float, default=0.3
        Such a stage grows until it passes at most this share of its negatives.
    slack : float, default=0.5
        The votes by which such stages' thresholds are lowered at the end, since new objects get
        fewer votes than those that were trained on.
    max_stumps : int, default=300
        The most stumps, or trees, in a stage.
    n_negatives : int or None, default=None
        How many negatives a stage trains on. By default as many as positives, and at least 1,000.
        In a soft cascade, seven times the positives, from 3,000 to 12,000.
    max_features : int or None, default=5000
        Each stage searches its own random sample of so many features. None searches all.
        For channels it also tries each of them less a rectangle beside or around it.
    mirror : bool or "auto", default="auto"
        Whether to add the positives' mirror images. "auto" does if their mean is about symmetric.
    jitter : bool, default=True
        Whether each stage draws its positives, at least 3,000, from slightly moved and zoomed
        copies, as a scan would meet them, and takes small parts of them as negatives.
    distort : bool, default=True
        Whether `jitter` also makes copies that are turned, relit, blurred, partly hidden, and
        spliced from two positives. Without both, a soft cascade takes the positives as they are.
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
    cascade_
        The trees and stages as plain arrays, which is all that detection needs.
    stop_reason_
        "target met", "negatives used up" or "no progress". None if read from OpenCV.
    stages_
        List of Stage, with each one's rates in training. Not saved.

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
        "slack": [Interval(Real, 0, None, closed="left")],
        "distort": ["boolean"],
        "soft": ["boolean", StrOptions({"auto"})],
        "max_depth": [*CascadeClassifier._parameter_constraints["max_depth"], None],
        "max_rejected": [Interval(Real, 0, 1, closed="left")],
    }
    _saved_attributes: ClassVar[tuple[str, ...]] = ("cascade_", "stop_reason_")
    cascade_: Cascade
    stop_reason_: str | None

    def __init__(
        self,
        window: Size | None = None,
        features: str = "haar",
        *,
        soft: bool | str = "auto",
        n_stages: int = 12,
        max_depth: int | None = None,
        learning_rate: float = 0.33,
        max_rejected: float = 0.03,
        min_detection_rate: float = 0.999,
        max_false_positive_rate: float = 0.3,
        slack: float = 0.5,
        max_stumps: int = 300,
        n_negatives: int | None = None,
        max_features: int | None = 5000,
        mirror: bool | str = "auto",
        jitter: bool = True,
        distort: bool = True,
        screen_error: float | None = None,
        rebalance: bool = False,
        random_state: Any = 0,
        checkpoint_dir: str | PathLike[str] | None = None,
        verbose: bool = False,
    ) -> None:
        self.window = window
        self.features = features
        self.soft = soft
        self.n_stages = n_stages
        self.max_depth = max_depth
        self.learning_rate = learning_rate
        self.max_rejected = max_rejected
        self.min_detection_rate = min_detection_rate
        self.max_false_positive_rate = max_false_positive_rate
        self.slack = slack
        self.max_stumps = max_stumps
        self.n_negatives = n_negatives
        self.max_features = max_features
        self.mirror = mirror
        self.jitter = jitter
        self.distort = distort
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
        # A checkpoint knows its fit by these pixels, and by the backgrounds' checksums.
        count = len(examples.given)
        record_data(f"{count:,} positives, {len(pictures):,} backgrounds")
        pixels, codes = as_matrix(examples.given.reshape(count, -1)), np.zeros(count, int)
        training = Training(pixels, np.arange(count), count, Classes(np.array([1]), codes), None)
        with Job("detector", verbose=self.verbose) as job:
            splits = None if self.checkpoint_dir is None else fingerprint(job, pictures)
            solve = partial(self._solve, job, pictures, examples)
            state = run_rounds(self, job, training, solve, CascadeState, splits)
        self.stages_, self.stop_reason_ = state.stages, state.stop_reason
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

    def _is_soft(self) -> bool:
        if self.soft != "auto":
            return bool(self.soft)
        # Whoever sets the rates of stages wants stages.
        rates = (self.min_detection_rate, self.max_false_positive_rate)
        return self.features == "channels" and rates == _USUAL_RATES

    def _solve(
        self, job: Job, pictures: list[Any], examples: Positives, start: CascadeState | None
    ) -> Iterator[CascadeState]:
        """Yield a state after each stage, and then set `cascade_`."""
        state = start or CascadeState(
            self.n_stages, draw_seed(self.random_state), soft=self._is_soft()
        )
        settings = CascadeSettings.of(self, max_depth=self.max_depth or (2 if state.soft else 1))
        features = FeatureSamples(self.features, examples.window, self.max_features, state.seed)
        # A checkpoint of an earlier release goes on as it began: in stages, and undistorted.
        vary = bool(self.jitter and self.distort) and state.soft is not None
        trainer: SoftTrainer | Miner
        if state.soft:
            usual = int(np.clip(_SOFT_PER_POSITIVE * len(examples.given), *_SOFT_NEGATIVES))
            options = (self.n_negatives or usual, vary, self.max_rejected)
            trainer = SoftTrainer(job, pictures, examples, features, *options)
            states = trainer.solve(settings, state)
        else:
            examples = examples.distort(np.random.default_rng(state.seed)) if vary else examples
            n_negatives = self.n_negatives or max(examples.per_stage, _FEWEST_NEGATIVES)
            trainer = Miner(job, pictures, examples, features, n_negatives)
            states = solve_cascade(job, trainer.supply, settings, state)
        for state in states:
            yield state
        cascade = trainer.cascade(state.stages)
        slack = np.float32(self.slack if state.soft is False else 0)
        self.cascade_ = replace(cascade, stage_thresholds=cascade.stage_thresholds - slack)

    @property
    def window_(self) -> Size:
        return self.cascade_.window

    def detect(
        self,
        image: Any,
        scale_factor: float | None = Detection.scale_factor,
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
        scale_factor : float, optional
            The ratio of one size of window to the next. By default 1.1, and in a soft cascade
            1.21 below twice the window's size.
        merge : bool, default=True
            Whether to merge windows by `merge_windows`, and drop boxes that are nested with a
            better one. If not, a Haar cascade gives the windows that OpenCV would. A soft cascade
            weighs the windows by their scores.
        min_size, max_size : width, or (width, height), optional
            Limits on the objects' size. None is smaller than `window_`.
        step : int, optional
            The pixels between windows, in the shrunk picture. By default 2, and for Haar features
            1 from scale 2 on. A soft cascade goes 4 down if its window is 48 or more high.
        min_score : float, default=0
            A window's score is its mean margin over the stages. A merged box has its windows' sum.
            In a soft cascade it is the margin after the last tree, and a box has the 3-norm.
        min_neighbors : int, default=3
            How many windows a merged box needs besides its first.
        overhang : float, optional
            The share of a window that may stick out of the picture: 0.15, or 0 without merging.

        Returns
        -------
        ndarray of shape (n_boxes, 5)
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
