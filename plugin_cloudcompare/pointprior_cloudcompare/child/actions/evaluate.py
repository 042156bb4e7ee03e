"""The Evaluate action: scores one field against another, and opens the report."""

import webbrowser
from typing import Any

import numpy as np

import pointprior
from pointprior.data.cloud import Cloud
from pointprior.evaluation.options import EvaluateOptions
from pointprior.hosts.job import Job
from pointprior.hosts.summary import format_scores
from pointprior_cloudcompare.child.actions.multiple_clouds import get_cloud_output_path
from pointprior_cloudcompare.child.options import EvaluateActionOptions
from pointprior_cloudcompare.child.remote_cloud import RemoteCloud
from pointprior_cloudcompare.protocol import LABEL_FIELD, PREVIOUS_LABEL_FIELD


def evaluate_fields(job: Job, remotes: list[RemoteCloud], values: dict[str, Any]) -> dict[str, Any]:
    """The first cloud's report is `output`, and the others are numbered. Only the first may replace a file."""
    options = EvaluateActionOptions.from_mapping(values)
    evaluate_options = options.model_dump(include=set(EvaluateOptions.model_fields), exclude_unset=True)
    summary = []
    for remote in remotes:
        report_path = get_cloud_output_path(remote, options.output)
        result, truth = _load_labelled_clouds(remote, options)
        scores = pointprior.evaluate(
            result,
            truth,
            report=report_path,
            overwrite=options.overwrite and remote.index == 0,
            progress=job.report_progress,
            **evaluate_options,
        )
        if truth is not None:
            summary.append(f"{remote.name}: {format_scores(scores)}")
        summary.append(f"Wrote {report_path}")
        webbrowser.open(report_path.as_uri())
    return {"summary": summary}


def _load_labelled_clouds(remote: RemoteCloud, options: EvaluateActionOptions) -> tuple[Cloud, Cloud | None]:
    cloud = remote.load_cloud(options.units)
    result = cloud.with_attributes({LABEL_FIELD: np.nan_to_num(cloud[options.field])})
    if options.truth is None:
        return result, None
    truth = Cloud(cloud.xyz, {LABEL_FIELD: np.nan_to_num(cloud[options.truth])}, cloud.name)
    if PREVIOUS_LABEL_FIELD in cloud and np.array_equal(cloud[PREVIOUS_LABEL_FIELD], truth.labels):
        result = result.without_dimensions([PREVIOUS_LABEL_FIELD])  # The truth cannot also be the report's baseline.
    return result, truth
