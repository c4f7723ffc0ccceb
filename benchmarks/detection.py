"""Detectors against OpenCV: training, scanning, its stock cascades, cars and pedestrians."""

import resource
import tempfile
from collections import Counter
from functools import partial
from pathlib import Path

import _opencv_peers as peers
import _scenes as scenes
import cv2
import numpy as np
from _common import best_time, print_row, run_parts, threads
from distributed import Client

from distsel.engine import local_cluster
from distsel.vision import CascadeDetector, list_pictures, read_boxes, score_detections
from distsel.vision._merging import suppress_overlaps, vote_and_count

STOCK = [f"{cv2.data.haarcascades}haarcascade_frontalface_{n}.xml" for n in ("default", "alt")]
# The true boxes of the MIT+CMU faces are loose, and CBCL's end at the brows and the mouth.
FACE_IOU, CBCL_GROWTH = 0.3, 1.5


def cbcl_faces(data):
    stored = scenes.patches(data, "cbcl_faces/train.npz")
    return np.random.default_rng(0).permutation(stored["X"][stored["y"] == 1])


def compile_kernels(data):
    faces = cbcl_faces(data)
    noise = np.random.default_rng(0).integers(256, size=(1, 99, 99))
    CascadeDetector(n_stages=1, max_features=2000).fit(faces[:50], noise).detect(faces[0])


def judge_faces(data, detector, growth):
    found = detector.detect_all(data / "images/mit_cmu_faces")
    found = {Path(name).name: boxes for name, boxes in found.items()}
    for boxes in found.values():
        boxes[:, :2] -= boxes[:, 2:4] * (growth - 1) / 2
        boxes[:, 2:4] *= growth
    return score_detections(found, read_boxes(data / "images/mit_cmu_faces/boxes.csv"), FACE_IOU)


def training(arguments):
    data, count, n_stages = arguments.data, arguments.samples, arguments.stages
    faces, folder = cbcl_faces(data), data.absolute() / "images/nonface_scenes"
    compile_kernels(data)
    same = {"mirror": False, "jitter": False, "slack": 0, "n_negatives": count}
    rates = {"min_detection_rate": 0.995, "max_false_positive_rate": 0.5}
    trained = []
    for name, searched in ("distsel", None), ("distsel, 5,000 features a stage", 5000):
        ours = CascadeDetector(n_stages=n_stages, max_features=searched, **same, **rates)
        with threads(1):
            trained.append((name, *best_time(partial(ours.fit, faces[:count], folder), 2)))
    work = arguments.keep or Path(tempfile.mkdtemp())
    theirs = peers.train_cascade(
        arguments.traincascade, work, faces, list_pictures(folder), count, n_stages
    )
    print_row("trainer", "seconds", "stumps", "boxes", "recall", "average precision", header=True)
    peer = CascadeDetector.from_opencv(work / "cascade.xml")
    for name, time, detector in *trained, ("OpenCV", theirs, peer):
        scores, stumps = judge_faces(data, detector, CBCL_GROWTH), len(detector.cascade_.thresholds)
        print_row(name, time, stumps, scores.n_detections, *scores[1:3])


def faces(arguments):
    data = arguments.data
    compile_kernels(data)
    folder = data / "images/nonface_scenes"
    caltech = scenes.patches(data, "caltech_faces36.npz")["X"]
    print_row("cascade", "seconds", "stumps", "precision", "recall", "AP", header=True)
    for name, positives, growth in ("CBCL", cbcl_faces(data), CBCL_GROWTH), ("Caltech", caltech, 1):
        with threads(2):
            seconds, ours = best_time(partial(CascadeDetector().fit, positives, folder), 1)
        print_row(name, seconds, len(ours.cascade_.votes), *judge_faces(data, ours, growth)[:3])
    stock = CascadeDetector.from_opencv(STOCK[0])
    print_row("OpenCV's", "-", len(stock.cascade_.votes), *judge_faces(data, stock, 1)[:3])


def memory(arguments):
    positives = scenes.patches(arguments.data, "caltech_faces36.npz")["X"][:5000]
    detector = CascadeDetector((24, 24), n_stages=2, max_features=None, mirror=False, jitter=False)
    with threads(2):
        detector.fit(positives, arguments.data / "images/nonface_scenes")
    stage, peak = detector.stages_[-1], resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(f"{stage.n_positives + stage.n_negatives} windows: {peak * 1024 / 1e9:.2f} GB at most")


def scanning(arguments):
    photos = list(scenes.pictures(arguments.data, "mit_cmu_faces").values())
    sets = {
        "22 photographs": photos[::3],
        "100 x 100, 65 of them": [cv2.resize(photo, (100, 100)) for photo in photos],
        "4,000 x 3,000": [cv2.resize(photos[0], (4000, 3000))],
    }
    print_row("cascade", "pictures", "threads", "distsel", "OpenCV", "lead", header=True)
    for path, names in zip(STOCK, (sets, list(sets)[:1]), strict=True):
        ours, theirs = CascadeDetector.from_opencv(path), cv2.CascadeClassifier(path)
        ours.detect(photos[0])
        for name, count in ((name, count) for name in names for count in (1, 2)):
            cv2.setNumThreads(count)
            with threads(count):
                times = [
                    time_each(detect, sets[name])[0]
                    for detect in (ours.detect, theirs.detectMultiScale)
                ]
            print_row(Path(path).stem.split("_")[-1], name, count, *times, times[1] / times[0])


def time_each(function, pictures):
    return best_time(lambda: [function(picture) for picture in pictures], 1)


def stock(arguments):
    """Every cascade that OpenCV ships, with raw windows on one thread."""
    photos = list(scenes.pictures(arguments.data, "mit_cmu_faces").values())
    sets = {
        "photographs": photos[::8],
        "3,000 x 2,000": [cv2.resize(photos[0], (3000, 2000))],
        "1,001 x 37": [cv2.resize(photo, (1001, 37)) for photo in photos[::3]],
        "100 x 100": [cv2.resize(photo, (100, 100)) for photo in photos[::2]],
        "flat": [np.full((480, 640), 128, np.uint8)] * 5,
    }
    cv2.setNumThreads(1)
    print_row("cascade", "windows", "differ", "OpenCV's seconds", *sets, header=True)
    for path in sorted(Path(cv2.data.haarcascades).glob(f"haarcascade_{arguments.cascades}.xml")):
        ours = partial(CascadeDetector.from_opencv(path).detect, merge=False)
        theirs = partial(cv2.CascadeClassifier(str(path)).detectMultiScale, minNeighbors=0)
        ours(photos[0])
        with threads(1):
            runs = [[time_each(find, each) for each in sets.values()] for find in (ours, theirs)]
        a, b = (
            Counter(
                (s, i, *map(int, box[:4]))
                for s, (_, found) in enumerate(run)
                for i, boxes in enumerate(found)
                for box in boxes
            )
            for run in runs
        )
        leads = [peer / own for (own, _), (peer, _) in zip(*runs, strict=True)]
        name, differ = path.stem.removeprefix("haarcascade_"), (a - b).total() + (b - a).total()
        print_row(name, b.total(), differ, runs[1][0][0], *leads)


def cluster(arguments):
    detector = CascadeDetector.from_opencv(STOCK[0])
    folder = arguments.data / "images/nonface_scenes"
    print_row("workers", "seconds", header=True)
    for workers in 1, 2:
        with local_cluster(workers, threads_per_worker=1) as pool, Client(pool):
            detector.detect_all(list(list_pictures(folder))[:8])
            print_row(workers, best_time(lambda: detector.detect_all(folder), 1)[0])


def cars(arguments):
    data = arguments.data
    stored = scenes.patches(data, "uiuc_cars/train.npz")
    backgrounds = [*stored["X"][stored["y"] == 0], data / "images/nonface_scenes"]
    photos = scenes.pictures(data, "uiuc_cars/test_single")
    truth = read_boxes(data / "images/uiuc_cars/test_single_boxes.csv")
    zooms = (1, 0.75, 1.5, 2.2)
    print_row("features", "stumps", "one scale", *(f"x {z}" for z in zooms), "P", "R", header=True)
    for kind in arguments.features:
        detector = CascadeDetector(features=kind).fit(stored["X"][stored["y"] == 1], backgrounds)

        def find(zoom, detector=detector, **options):
            return {
                n: detector.detect(scenes.rescale(p, zoom), **options) for n, p in photos.items()
            }

        single = find(1, min_size=100, max_size=100, min_neighbors=0)
        recalls = [scenes.equal_error_recall(find(z, min_neighbors=0), truth, z) for z in zooms]
        recalls.insert(0, scenes.equal_error_recall(single, truth))
        defaults = score_detections(find(1), truth)[:2]
        print_row(kind, len(detector.cascade_.thresholds), *recalls, *defaults)


def miss_rates(score, sets, backgrounds):
    """The share of each set that is missed where one background window in 10,000 passes."""
    negatives = np.sort(np.concatenate([score(picture) for picture in backgrounds]))
    threshold = negatives[-(len(negatives) // 10_000) - 1]
    return [np.mean([score(patch)[0] <= threshold for patch in patches]) for patches in sets]


def cascade_scores(detector, picture):
    """As `hog_scores`, in another order, with 0 for the rejected."""
    found = detector.detect(picture, merge=False, max_size=detector.window_, step=4)[:, 4]
    count = np.prod((np.subtract(picture.shape[::-1], detector.window_) // 4 + 1).clip(min=0))
    return np.append(found, np.zeros(count - len(found)))


# Each detector's settings, and whether it has the scenes besides the negative patches.
PEDESTRIANS = {
    "soft": ({}, True),
    "patches": ({}, False),
    "stages": ({"soft": False, "distort": False, "slack": 0}, True),
}


def pedestrians(arguments):
    stored = scenes.patches(arguments.data, "inria_patches.npz")
    X, is_person = stored["X"], stored["y"] == 1
    is_test = np.unique(stored["group"], return_inverse=True)[1] % 4 == 0
    backgrounds, held_out = scenes.split_backgrounds(arguments.data)
    examples = X[is_person & ~is_test], [*X[~is_person & ~is_test]]
    detectors = {}
    for name in arguments.detectors:
        settings, more = PEDESTRIANS[name]
        fit = CascadeDetector(features="channels", **settings).fit
        with threads(arguments.threads):
            seconds, detectors[name] = best_time(
                partial(fit, examples[0], examples[1] + backgrounds * more), 1
            )
        print(f"{name}: {len(detectors[name].cascade_.thresholds)} splits in {seconds:.0f} s\n")

    people, others = X[is_person & is_test], X[~is_person & is_test]
    ways = ("moved", "blurred", "hidden")
    sets = [people, *(scenes.roughened(people, others, how) for how in ways)]
    levels = [scenes.rescale(scene, zoom) for scene in held_out for zoom in (1, 0.5)]
    levels = [level for level in levels if min(level.shape) >= 64]
    print_row("share of people", "as they are", *ways, header=True)
    for name, detector in detectors.items():
        score = partial(cascade_scores, detector)
        print_row(f"{name}, missed", *miss_rates(score, sets, levels))
        print_row(f"{name}, rejected", *(np.mean([score(p)[0] == 0 for p in s]) for s in sets))
    hog = peers.fit_hog(X[~is_test], is_person[~is_test])
    print_row("HOG and SVM, missed", *miss_rates(partial(peers.hog_scores, hog), sets, levels))

    large = [scenes.rescale(scene, 2) for scene in held_out]
    streets, truth = scenes.compose(people[::2], others, large[::2], zooms=(2, 3))
    stock = peers.people_detector()

    def merged_hog(picture, scale_factor):
        """Merged as ours are, so that only the windows and their scores differ."""
        return suppress_overlaps(vote_and_count(peers.hog_windows(stock, picture, scale_factor))[0])

    finders = {
        "OpenCV's HOG": partial(peers.hog_boxes, stock),
        "its windows, our merging": partial(merged_hog, scale_factor=1.05),
    }
    for name, detector in detectors.items():
        finders[name] = partial(detector.detect, min_size=(64, 128))
        finders[f"{name}, from 32 x 64"] = detector.detect
    print()
    print_row("scenes", "seconds", "average precision", "people", header=True)
    cv2.setNumThreads(1)
    for name, find in finders.items():
        with threads(1):
            seconds, found = time_each(find, streets.values())
        scores = score_detections(dict(enumerate(found)), truth)
        print_row(name, seconds, scores.average_precision, scores.n_objects)


def configure(parser):
    parser.add_argument("--traincascade", default="opencv_traincascade", help="from OpenCV 3.4")
    parser.add_argument("--keep", type=Path, help="an empty folder for that program's files")
    parser.add_argument("--samples", type=int, default=1000, help="per class, in training")
    parser.add_argument("--stages", type=int, default=7, help="in training")
    parser.add_argument("--detectors", nargs="+", default=PEDESTRIANS, help="of pedestrians")
    parser.add_argument("--threads", type=int, default=2, help="that train those")
    parser.add_argument("--features", nargs="+", default=["haar", "channels"], help="for cars")
    parser.add_argument("--cascades", default="*", help="a pattern for the names, in stock")


if __name__ == "__main__":
    parts = (memory, training, faces, scanning, stock, cluster, cars, pedestrians)
    run_parts(__doc__, {part.__name__: part for part in parts}, configure)
