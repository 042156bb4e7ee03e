"""The pass that reads a stage's input as point records."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from pointprior.data.cloud import Cloud
from pointprior.data.point_records import cloud_to_records
from pointprior.io import reading
from pointprior.io.source import Source
from pointprior.runtime.progress import Progress
from pointprior.stages.base import CloudSchema, Stage
from pointprior.stages.summary import DatasetSummary


class ScannedChunk(NamedTuple):
    cloud: Cloud
    """As it was read."""
    offset: int
    """The index of its first point in the input."""
    labels: np.ndarray
    records: np.ndarray
    """Its coordinates and the stage's input dimensions."""
    schema: CloudSchema
    """The input's, taken from its first chunk."""

    def summarize(self, earlier_summary: DatasetSummary | None) -> DatasetSummary:
        """Return the summary of the input up to the end of this chunk. Any thread may call this."""
        summary = DatasetSummary.from_records(self.schema, self.records, self.labels)
        return summary if earlier_summary is None else earlier_summary.merge(summary)


def scan_input(stage: Stage[Any], source: Source, progress: Progress) -> Iterator[ScannedChunk]:
    """Yield the chunks of `source`; at least one."""
    offset = 0
    schema = None
    dimensions: list[str] = []
    for chunk in source.read_chunks(reading.CHUNK_POINTS):
        stage_input = stage.attach_inputs(chunk, offset, source.point_count)
        if schema is None:
            schema = CloudSchema.from_cloud(stage_input)
            dimensions = stage.get_input_dimensions(schema)
        yield ScannedChunk(chunk, offset, chunk.labels, cloud_to_records(stage_input, dimensions), schema)
        offset += len(chunk)
        progress.report(offset / max(source.point_count, 1))
