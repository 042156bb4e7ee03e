"""Runs any stage on each selected cloud."""

from typing import Any

from pointprior.data.cloud import Cloud
from pointprior.execution.executor import execute_stage
from pointprior.execution.result import Result
from pointprior.hosts.catalog import describe_command
from pointprior.hosts.job import Job
from pointprior.hosts.resources import remember_user_resources
from pointprior.hosts.summary import format_stage_report
from pointprior.stages.registry import create_stage
from pointprior_cloudcompare.child.actions.multiple_clouds import create_cloud_progress, get_cloud_output_path
from pointprior_cloudcompare.child.corrections import create_lock_fields, find_corrections, lock_manual_work
from pointprior_cloudcompare.child.remote_cloud import RemoteCloud
from pointprior_cloudcompare.child.results import (
    create_metadata,
    create_run_fields,
    save_field_change,
    save_label_change,
)
from pointprior_cloudcompare.protocol import STANDARD_FIELDS, SavedChange


def run_stage(name: str, job: Job, remotes: list[RemoteCloud], options: dict[str, Any]) -> dict[str, Any]:
    """`overwrite` applies to the files that the stage writes for the first cloud. The others get numbered names."""
    options = dict(options)
    overwrite = options.pop("overwrite", False)
    output_names = [option["name"] for option in describe_command(name)["options"] if option["output_suffix"]]
    job_result: dict[str, Any] = {"changes": [], "reports": [], "summary": [], "notes": []}
    for remote in remotes:
        outputs = {key: get_cloud_output_path(remote, options[key]) for key in output_names if options.get(key)}
        stage = create_stage(name, options | outputs)
        cloud = remote.load_cloud(stage.options.units)
        progress = create_cloud_progress(remote, len(remotes))
        result = execute_stage(
            stage, lock_manual_work(cloud), overwrite=overwrite and remote.index == 0, progress=progress
        )
        summary = format_stage_report(result.report, list(result.output_dimensions))
        summary += [f"Wrote {path}" for path in stage.side_output_paths]
        job_result["changes"].append(_save_result(remote, cloud, result, stage.options.units))
        job_result["reports"].append(result.report)
        job_result["summary"] += [f"{remote.name}: {line}" for line in summary]
        job_result["notes"] += [f"{remote.name}: {note}" for note in result.report["notes"]]
    remember_user_resources(options)
    return job_result


def _save_result(remote: RemoteCloud, cloud: Cloud, result: Result, units: str | None) -> SavedChange:
    """The stale fields are deleted, so that a later Refine cannot read another classifier's probabilities."""
    names = [name for name in result.output_dimensions if name != "classification"]
    fields = {_get_field_name(cloud, name): result.cloud[name] for name in names}
    if "classification" not in result.output_dimensions:
        return save_field_change(remote, fields, create_metadata(units), result.dropped_dimensions)
    fields |= create_run_fields(cloud, result.labels)
    fields |= create_lock_fields(cloud, find_corrections(cloud))
    metadata = create_metadata(units, result.provenance)
    return save_label_change(remote, cloud, result.labels, result.scheme, fields, metadata, result.dropped_dimensions)


def _get_field_name(cloud: Cloud, dimension: str) -> str:
    return STANDARD_FIELDS.get(dimension) or cloud.resolve_dimension_name(dimension) or dimension
