"""The gain from refining other classifiers' output: with default knowledge, or fitted on the survey's other tiles.

python benchmarks/knowledge.py [default] [labels] [fit] [ingredients]
"""

import sys
import time
from typing import NamedTuple

import numpy as np

import pointprior
from accuracy import clear_dimension
from data_paths import IGN_IGNORED_CODES, PREDICTED_DIRECTORY
from pointprior.data.metrics import Scores, compute_confusion_matrix
from pointprior.fitting.components.registry import COMPONENTS
from pointprior.fitting.gain_estimator import COMMON_CLASS_POINTS
from tables import print_header, print_row

FIRST_REPORTED_COMPONENT = "borders"


class Dataset(NamedTuple):
    name: str
    glob_pattern: str
    ignored_codes: list[int]

    def list_paths(self):
        return sorted(PREDICTED_DIRECTORY.glob(self.glob_pattern))


DATASETS = [
    Dataset("IGN, RandLA-Net", "randlanet/town*", IGN_IGNORED_CODES),
    Dataset("IGN, forest", "forest/town*", IGN_IGNORED_CODES),
    Dataset("Oakland, forest", "forest/oakland*", [0]),
    Dataset("Oakland, RandLA-Net", "randlanet/oakland*", [0]),
]


def compute_argmax_labels(cloud):
    names = [name for name in cloud.dimensions if name.startswith("prob_")]
    codes = np.array([int(name.removeprefix("prob_")) for name in names], np.uint8)
    return codes[np.argmax([cloud[name] for name in names], axis=0)]


def score_labels(clouds, label_arrays, ignored_codes):
    truths = [np.where(np.isin(cloud.labels, ignored_codes), -1, cloud.labels.astype(int)) for cloud in clouds]
    return Scores(sum(map(compute_confusion_matrix, truths, label_arrays)))


def refine_with_defaults(cloud, other_clouds, ignored_codes):
    return pointprior.refine(clear_dimension(cloud, "classification")).labels


def refine_from_labels(cloud, other_clouds, ignored_codes):
    return pointprior.refine(pointprior.Cloud(cloud.xyz, {"classification": compute_argmax_labels(cloud)})).labels


def refine_with_fitted_knowledge(cloud, other_clouds, ignored_codes):
    knowledge = pointprior.fit(other_clouds, ignore=ignored_codes).knowledge
    return pointprior.refine(clear_dimension(cloud, "classification"), knowledge=knowledge).labels


def format_gains(before, after):
    """Return the changes of OA, of mean F1 and of the worst common class's F1, and the worst rare recall ratio."""
    is_common = before.support > COMMON_CLASS_POINTS
    is_rare = ~is_common & (before.recall > 0)
    recall_ratios = after.recall[is_rare] / before.recall[is_rare]
    return [
        f"{after.overall_accuracy - before.overall_accuracy:+.2f}",
        f"{after.mean_f1 - before.mean_f1:+.2f}",
        f"{(after.f1 - before.f1)[is_common].min():+.1f}",
        f"{recall_ratios.min():.2f}" if is_rare.any() else "no rare class",
    ]


def print_method_table(title, refine_cloud):
    print(f"\n{title}")
    print_header("Probabilities", "OA", "Mean F1", "Worst common F1", "Worst rare recall", "Seconds")
    for dataset in DATASETS:
        clouds = [pointprior.read(path) for path in dataset.list_paths()]
        start_time = time.perf_counter()
        label_arrays = []
        for cloud in clouds:
            other_clouds = [other for other in clouds if other is not cloud]
            label_arrays.append(refine_cloud(cloud, other_clouds, dataset.ignored_codes))
        seconds_per_cloud = (time.perf_counter() - start_time) / len(clouds)
        before = score_labels(clouds, map(compute_argmax_labels, clouds), dataset.ignored_codes)
        after = score_labels(clouds, label_arrays, dataset.ignored_codes)
        print_row(dataset.name, *format_gains(before, after), f"{seconds_per_cloud:.1f}")


def print_component_table():
    """Print the cross-validated gain on all tiles of each survey, after each component of the fit in turn."""
    fits = [pointprior.fit(dataset.list_paths(), ignore=dataset.ignored_codes) for dataset in DATASETS]
    print_header("OA / mean F1, up to", *(dataset.name for dataset in DATASETS))
    component_names = list(COMPONENTS)
    for name in component_names[component_names.index(FIRST_REPORTED_COMPONENT) :]:
        cells = []
        for fit in fits:
            accuracy_gain = fit.steps[name].overall_accuracy - fit.before.overall_accuracy
            f1_gain = fit.steps[name].mean_f1 - fit.before.mean_f1
            cells.append(f"{accuracy_gain:+.1f} / {f1_gain:+.1f}")
        print_row(f"`{name}`", *cells)


def main():
    table_names = sys.argv[1:] or ["default", "labels", "fit"]
    if "default" in table_names:
        print_method_table("No knowledge file", refine_with_defaults)
    if "labels" in table_names:
        print_method_table("No knowledge file, labels only", refine_from_labels)
    if "fit" in table_names:
        print_method_table("Fitted on the other tiles", refine_with_fitted_knowledge)
    if "ingredients" in table_names:
        print_component_table()


if __name__ == "__main__":
    main()
