"""Prints accuracy metrics, for `evaluate` and `train`."""

from typing import Any

from pointprior.cli import console
from pointprior.data.metrics import Scores

_CLASS_METRICS = ("precision", "recall", "f1", "iou")


def print_scores(scores: Scores) -> None:
    console.print_text(
        f"OA {scores.overall_accuracy:.2f} %, mean F1 {scores.mean_f1:.2f} %, mean IoU {scores.mean_iou:.2f} %"
    )
    summary: Any = scores.to_dict()
    console.print_text()
    _print_class_table(summary)
    console.print_text()
    _print_confusion_matrix(summary["confusion"]["codes"], summary["confusion"]["counts"])


def _print_class_table(summary: dict[str, Any]) -> None:
    rows = []
    for entry in summary["classes"]:
        metrics = [entry[metric] if entry["points"] else "-" for metric in _CLASS_METRICS]
        rows.append([entry["name"], entry["code"], f"{entry['points']:,}", *metrics])
    means = [summary[f"mean_{metric}"] for metric in _CLASS_METRICS]
    rows.append(["mean", "", f"{summary['points']:,}", *means])
    console.print_table(["Class", "Code", "Points", "Precision", "Recall", "F1", "IoU"], rows)


def _print_confusion_matrix(codes: list[int], counts: list[list[int]]) -> None:
    rows = [[code, *row] for code, row in zip(codes, counts, strict=True) if any(row)]
    console.print_table(["True \\ predicted", *map(str, codes)], rows)
