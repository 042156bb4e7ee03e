"""The public calls. Each validates its keywords with an options model, and imports its implementation on first use.

A keyword that takes a list also takes comma-separated text, as on the command line. A class is a code, or a name in
the class scheme.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from pointprior.data.class_scheme import ClassScheme
from pointprior.data.cloud import Cloud
from pointprior.data.metrics import Scores
from pointprior.elevation.options import TerrainOptions
from pointprior.elevation.report import TerrainReport
from pointprior.evaluation.options import EvaluateOptions, SweepOptions
from pointprior.execution.result import Batch, Result
from pointprior.fitting.options import FitOptions
from pointprior.io.options import ReadOptions
from pointprior.knowledge.schema import Knowledge
from pointprior.models.model_file import Model
from pointprior.refinement.options import SpreadOptions
from pointprior.runtime.options import describe_options
from pointprior.runtime.progress import ProgressCallback
from pointprior.runtime.validation import StrictModel
from pointprior.simulation.options import Landscape
from pointprior.stages.audit import AuditOptions, AuditStage
from pointprior.stages.base import Stage
from pointprior.stages.classify import ClassifyOptions, ClassifyStage
from pointprior.stages.features import DEFAULT_FEATURES, FeatureOptions, FeaturesStage
from pointprior.stages.refine import RefineOptions, RefineStage
from pointprior.stages.registry import STAGES, create_stage

if TYPE_CHECKING:
    from pointprior.evaluation.sweep import SweepRow
    from pointprior.fitting.cross_validation import Fit
    from pointprior.training.recipe import Recipe
    from pointprior.training.run import TrainingResult

type CloudSource = Cloud | str | Path
type Classes = int | str | Sequence[int | str] | np.ndarray
type ClassPairs = str | Mapping[int, int | str] | Mapping[str, int | str]
type Names = str | Sequence[str]
type Numbers = float | str | Sequence[float] | np.ndarray

_DEFAULT_INGREDIENTS = FitOptions.model_fields["ingredients"].default


def read(path: str | Path, *, units: str | None = None, columns: Names = ()) -> Cloud:
    """Read a LAS, LAZ, COPC, PLY, E57 or text file.

    Args:
        path: The file.
        units: m, ft, us-ft or degrees; or horizontal,vertical. Default: from the CRS.
        columns: The names of a text table's columns, such as x,y,z,intensity.

    Returns:
        All its points, with coordinates in metres.

    Raises:
        InputError: The file is missing, damaged or too large to hold in memory, or an option is invalid.
    """
    options = _validate_options(ReadOptions, locals())
    from pointprior.io.reading import read_cloud

    return read_cloud(path, options)


def write(cloud: Cloud | Result, path: str | Path, *, overwrite: bool = False) -> None:
    """Write a cloud. In the format that it was read from, all that was not modified stays bit for bit.

    Args:
        cloud: A cloud, or a result whose cloud to write.
        path: The file to write. Its extension selects the format.
        overwrite: Whether `path` may replace an existing file.

    Raises:
        OutputError: `path` exists, has an unknown extension, or cannot be written.
    """
    from pointprior.io.writing import write_cloud

    write_cloud(cloud if isinstance(cloud, Cloud) else cloud.cloud, path, overwrite=overwrite)


def classify(
    source: CloudSource,
    output: str | Path | None = None,
    *,
    overwrite: bool = False,
    progress: ProgressCallback | None = None,
    model: str | Path | Model = "default",
    refine: bool = True,
    detailed_classes: bool = False,
    colour_bits: int | None = None,
    noise: bool = True,
    device: str = "auto",
    knowledge: str | Path | Knowledge | None = None,
    scheme: str | Path | ClassScheme | None = None,
    buildings: str | Path | None = None,
    water: str | Path | None = None,
    dtm: str | Path | None = None,
    strength: float | None = None,
    neighbours: int | None = None,
    falloff: float | None = None,
    penalty: float | None = None,
    sweeps: int | None = None,
    tolerance: float | None = None,
    lock: Classes = (),
    freeze: Classes = (),
    keep_unknown: bool = True,
    class_map: ClassPairs | None = None,
    profile: str | Path | None = None,
    min_confidence: float = 0.0,
    extras: Names = (),
    probabilities: bool = False,
    seed: int = 0,
    tile_points: int = 1_000_000,
    memory: int | str | None = None,
    units: str | None = None,
    columns: Names = (),
) -> Result:
    """Label a cloud with a network, then refine the labels with knowledge.

    Args:
        source: A cloud, or the path of a point cloud file.
        output: The file to write. With it, the input is streamed and may exceed the memory.
        overwrite: Whether `output` may replace an existing file. It never replaces an input.
        progress: Called with a step's name and its completed fraction. It cancels by returning False.
        model: The name of a shipped model, a model file or a `Model`.
        refine: Whether to correct the network's labels with knowledge.
        detailed_classes: Whether to write the classes that the model otherwise merges into broader ones.
        colour_bits: The bit depth of the colours. Default: 8 or 16, by the largest value.
        noise: Whether to assign the scheme's noise classes to outliers.
        device: The device that runs the network: auto, cpu, cuda or cuda:N.
        knowledge: A preset, a knowledge file, a model or a `Knowledge`. Default: the model's own.
        scheme: The class scheme that names the codes. Default: the model's.
        buildings: A polygon layer of building footprints, in any CRS: a path, or "map.gpkg|layername=NAME".
        water: A polygon layer of water bodies.
        dtm: A raster of bare-earth elevations. Its height unit and datum offset are estimated.
        strength: λ, the weight of the MRF's smoothing term; 64 is one bit, and 0 turns it off. This and the next five
            override the values in the knowledge.
        neighbours: N, the number of nearest neighbours that each point has edges to.
        falloff: ω, the distance in metres over which an edge's weight falls to 1/e.
        penalty: R, the cost of a pair of classes that the knowledge marks as unreliable.
        sweeps: The maximum number of solver sweeps over all classes.
        tolerance: The solver stops when a sweep changes at most this fraction of the points.
        lock: Classes whose points keep their label.
        freeze: Classes that neither lose nor gain a point. A point that would gain one keeps its label.
        keep_unknown: Whether to keep existing labels, other than 0 and 1, that this run cannot produce.
        class_map: Class codes to replace in the output, such as `{3: 5, 4: 5}`.
        profile: A delivery profile: usgs, asprs, detailed or a file. `report["profile"]` has the outcome of its checks.
        min_confidence: Points whose class has a lower probability are left unclassified.
        extras: Dimensions to add: confidence, entropy, previous_class, changed.
        probabilities: Whether to write the classifier's probabilities as `prob_<code>` dimensions.
        seed: The seed of the voxel sampling and of the solver's move order.
        tile_points: The maximum number of points in a tile, without its buffer.
        memory: The memory limit, in bytes or as text such as "2GB". It does not affect the result.
        units: m, ft, us-ft or degrees; or horizontal,vertical. Default: from the CRS.
        columns: The names of a text table's columns, such as x,y,z,intensity.

    Returns:
        The labelled cloud, the network's probabilities and a report.

    Raises:
        InputError: The input lacks what the model needs, or the input or an option is invalid.
        OutputError: `output` exists, is an input, or cannot be written.
        Cancelled: `progress` returned False.
    """
    stage = ClassifyStage(_validate_options(ClassifyOptions, locals()))
    return _run_stage(stage, source, output, overwrite, progress)


def refine(
    source: CloudSource,
    output: str | Path | None = None,
    *,
    overwrite: bool = False,
    progress: ProgressCallback | None = None,
    evidence: Literal["auto", "probabilities", "logits", "labels"] = "auto",
    scores: str | Path | np.ndarray | None = None,
    codes: Classes = (),
    confidence: str | None = None,
    trust: float = 0.8,
    knowledge: str | Path | Knowledge | None = None,
    scheme: str | Path | ClassScheme | None = None,
    buildings: str | Path | None = None,
    water: str | Path | None = None,
    dtm: str | Path | None = None,
    strength: float | None = None,
    neighbours: int | None = None,
    falloff: float | None = None,
    penalty: float | None = None,
    sweeps: int | None = None,
    tolerance: float | None = None,
    lock: Classes = (),
    freeze: Classes = (),
    keep_unknown: bool = True,
    class_map: ClassPairs | None = None,
    profile: str | Path | None = None,
    min_confidence: float = 0.0,
    extras: Names = (),
    probabilities: bool = False,
    seed: int = 0,
    tile_points: int = 1_000_000,
    memory: int | str | None = None,
    units: str | None = None,
    columns: Names = (),
) -> Result:
    """Correct the probabilities or labels of any classifier with knowledge.

    Args:
        source: A cloud, or the path of a point cloud file.
        output: The file to write. With it, the input is streamed and may exceed the memory.
        overwrite: Whether `output` may replace an existing file. It never replaces an input.
        progress: Called with a step's name and its completed fraction. It cancels by returning False.
        evidence: The kind of class scores to read. "auto" takes probabilities, else logits, else the labels.
        scores: An array or a .npy file of probabilities or logits, with one row per point.
        codes: The class of each column of `scores`.
        confidence: The dimension with each label's confidence. Default: confidence, if the input has it.
        trust: The probability of a label that has no confidence.
        knowledge: A preset, a knowledge file, a model or a `Knowledge`. Default: estimated from the cloud.
        scheme: The class scheme that names the codes. Default: the one recorded in the input.
        buildings: A polygon layer of building footprints, in any CRS: a path, or "map.gpkg|layername=NAME".
        water: A polygon layer of water bodies.
        dtm: A raster of bare-earth elevations. Its height unit and datum offset are estimated.
        strength: λ, the weight of the MRF's smoothing term; 64 is one bit, and 0 turns it off. This and the next five
            override the values in the knowledge.
        neighbours: N, the number of nearest neighbours that each point has edges to.
        falloff: ω, the distance in metres over which an edge's weight falls to 1/e.
        penalty: R, the cost of a pair of classes that the knowledge marks as unreliable.
        sweeps: The maximum number of solver sweeps over all classes.
        tolerance: The solver stops when a sweep changes at most this fraction of the points.
        lock: Classes whose points keep their label.
        freeze: Classes that neither lose nor gain a point. A point that would gain one keeps its label.
        keep_unknown: Whether to keep existing labels, other than 0 and 1, that this run cannot produce.
        class_map: Class codes to replace in the output, such as `{3: 5, 4: 5}`.
        profile: A delivery profile: usgs, asprs, detailed or a file. `report["profile"]` has the outcome of its checks.
        min_confidence: Points whose class has a lower probability are left unclassified.
        extras: Dimensions to add: confidence, entropy, previous_class, changed.
        probabilities: Whether to write the classifier's probabilities as `prob_<code>` dimensions.
        seed: The seed of the voxel sampling and of the solver's move order.
        tile_points: The maximum number of points in a tile, without its buffer.
        memory: The memory limit, in bytes or as text such as "2GB". It does not affect the result.
        units: m, ft, us-ft or degrees; or horizontal,vertical. Default: from the CRS.
        columns: The names of a text table's columns, such as x,y,z,intensity.

    Returns:
        The relabelled cloud, the classifier's probabilities and a report.

    Raises:
        InputError: The input has neither scores nor labels, or the input or an option is invalid.
        OutputError: `output` exists, is an input, or cannot be written.
        Cancelled: `progress` returned False.
    """
    stage = RefineStage(_validate_options(RefineOptions, locals()))
    return _run_stage(stage, source, output, overwrite, progress)


def audit(
    source: CloudSource,
    output: str | Path | None = None,
    *,
    overwrite: bool = False,
    progress: ProgressCallback | None = None,
    review: str | Path | None = None,
    report: str | Path | None = None,
    min_confidence: float = 0.5,
    model: str | Path | Model = "default",
    colour_bits: int | None = None,
    device: str = "auto",
    knowledge: str | Path | Knowledge | None = None,
    scheme: str | Path | ClassScheme | None = None,
    buildings: str | Path | None = None,
    water: str | Path | None = None,
    dtm: str | Path | None = None,
    strength: float | None = None,
    neighbours: int | None = None,
    falloff: float | None = None,
    penalty: float | None = None,
    sweeps: int | None = None,
    tolerance: float | None = None,
    lock: Classes = (),
    freeze: Classes = (),
    keep_unknown: bool = False,
    class_map: ClassPairs | None = None,
    extras: Names = (),
    probabilities: bool = False,
    seed: int = 0,
    tile_points: int = 1_000_000,
    memory: int | str | None = None,
    units: str | None = None,
    columns: Names = (),
) -> Result:
    """Find and correct the errors in a classification that is mostly right. It assigns only the input's own codes.

    Args:
        source: A cloud, or the path of a point cloud file.
        output: The file to write. With it, the input is streamed and may exceed the memory.
        overwrite: Whether `output`, `review` and `report` may replace existing files. None replaces an input.
        progress: Called with a step's name and its completed fraction. It cancels by returning False.
        review: A GeoPackage to write, with a ranked polygon for each changed or suspect object. Needs the gis extra.
        report: An HTML file to write, with the worst objects in plan and section.
        min_confidence: An object with less confidence keeps its label, and is listed as suspect. 1 changes nothing.
        model: The name of a shipped model, a model file or a `Model`.
        colour_bits: The bit depth of the colours. Default: 8 or 16, by the largest value.
        device: The device that runs the network: auto, cpu, cuda or cuda:N.
        knowledge: A preset, a knowledge file, a model or a `Knowledge`. It adjusts the network's probabilities.
        scheme: The class scheme that names the codes. Default: the model's.
        buildings: A polygon layer of building footprints, in any CRS: a path, or "map.gpkg|layername=NAME".
        water: A polygon layer of water bodies.
        dtm: A raster of bare-earth elevations. Its height unit and datum offset are estimated.
        strength: λ, the weight of the MRF's smoothing term; 64 is one bit, and 0 turns it off. This and the next five
            override the audit's own values.
        neighbours: N, the number of nearest neighbours that each point has edges to.
        falloff: ω, the distance in metres over which an edge's weight falls to 1/e.
        penalty: R, the cost of a pair of classes that the knowledge marks as unreliable.
        sweeps: The maximum number of solver sweeps over all classes.
        tolerance: The solver stops when a sweep changes at most this fraction of the points.
        lock: Classes whose points keep their label.
        freeze: Classes that neither lose nor gain a point. A point that would gain one keeps its label.
        keep_unknown: Whether to keep labels that the model has no class for, instead of estimating their meaning.
        class_map: Class codes to replace in the output, such as `{3: 5, 4: 5}`.
        extras: Dimensions to add: confidence, previous_class, changed.
        probabilities: Whether to write the classifier's probabilities as `prob_<code>` dimensions.
        seed: The seed of the voxel sampling and of the solver's move order.
        tile_points: The maximum number of points in a tile, without its buffer.
        memory: The memory limit, in bytes or as text such as "2GB". It does not affect the result.
        units: m, ft, us-ft or degrees; or horizontal,vertical. Default: from the CRS.
        columns: The names of a text table's columns, such as x,y,z,intensity.

    Returns:
        The corrected cloud, the ranked objects as `findings`, and a report.

    Raises:
        InputError: The input has no labels, or the input or an option is invalid.
        OutputError: An output exists, is an input, or cannot be written.
        Cancelled: `progress` returned False.
    """
    stage = AuditStage(_validate_options(AuditOptions, locals()))
    return _run_stage(stage, source, output, overwrite, progress)


def features(
    source: CloudSource,
    output: str | Path | None = None,
    *,
    overwrite: bool = False,
    progress: ProgressCallback | None = None,
    features: Names = DEFAULT_FEATURES,
    radius: Numbers = (1.0,),
    tile_points: int = 1_000_000,
    memory: int | str | None = None,
    units: str | None = None,
    columns: Names = (),
) -> Result:
    """Add geometric features to a cloud, as float32 dimensions.

    Args:
        source: A cloud, or the path of a point cloud file.
        output: The file to write. With it, the input is streamed and may exceed the memory.
        overwrite: Whether `output` may replace an existing file. It never replaces an input.
        progress: Called with a step's name and its completed fraction. It cancels by returning False.
        features: The features to compute, or "all".
        radius: One or more search radii, in metres. With several, dimension names end in the radius: planarity_50cm.
        tile_points: The maximum number of points in a tile, without its buffer.
        memory: The memory limit, in bytes or as text such as "2GB". It does not affect the result.
        units: m, ft, us-ft or degrees; or horizontal,vertical. Default: from the CRS.
        columns: The names of a text table's columns, such as x,y,z,intensity.

    Returns:
        The cloud with its new dimensions, and a report.

    Raises:
        InputError: `radius` includes too many neighbours, or the input or an option is invalid.
        OutputError: `output` exists, is an input, or cannot be written.
        Cancelled: `progress` returned False.
    """
    stage = FeaturesStage(_validate_options(FeatureOptions, locals()))
    return _run_stage(stage, source, output, overwrite, progress)


def terrain(
    source: CloudSource | Result | Iterable[str | Path],
    output: str | Path,
    *,
    overwrite: bool = False,
    progress: ProgressCallback | None = None,
    resolution: float = 1.0,
    dsm: str | Path | None = None,
    chm: str | Path | None = None,
    ground: Literal["auto", "labels", "estimate"] = "auto",
    ground_classes: Classes = (),
    scheme: str | Path | ClassScheme | None = None,
    min_void_width: float | None = None,
    max_gap: float = 400.0,
    tile_points: int = 4_000_000,
    memory: int | str | None = None,
    units: str | None = None,
    columns: Names = (),
) -> TerrainReport:
    """Write terrain, surface and canopy height rasters, as cloud-optimised GeoTIFFs in the input's CRS and units.

    Args:
        source: A cloud, a `Result`, or files and directories that form one survey. They may exceed the memory.
        output: The GeoTIFF to write with the terrain (DTM).
        overwrite: Whether the rasters may replace existing files. They never replace an input.
        progress: Called with a step's name and its completed fraction. It cancels by returning False.
        resolution: The width of a cell, in metres whatever the units of the CRS.
        dsm: A GeoTIFF to write with the highest point of each cell, without noise and withheld points.
        chm: A GeoTIFF to write with the DSM minus the DTM.
        ground: Take the ground from the labels, or estimate it. "auto" estimates it for a file without any.
        ground_classes: The classes that form the terrain. Default: ground, its model key points and water.
        scheme: The class scheme that defines ground, water and noise. Default: the input's, or else asprs.
        min_void_width: An area this many metres wide without points is no-data. Default: 5, or 6 point spacings.
        max_gap: The width, in metres, up to which the terrain is interpolated under buildings and canopy.
        tile_points: The maximum number of points, without the buffer, whose ground is estimated together.
        memory: The memory limit, in bytes or as text such as "2GB". It does not affect the result.
        units: m, ft, us-ft or degrees; or horizontal,vertical. Default: from the CRS.
        columns: The names of a text table's columns, such as x,y,z,intensity.

    Returns:
        A report with the paths, the rasters' size and the notes.

    Raises:
        InputError: There is no ground, the files have different CRSs, or an input or an option is invalid.
        OutputError: A raster exists, is an input, or cannot be written.
        Cancelled: `progress` returned False.
    """
    options = _validate_options(TerrainOptions, locals())
    from pointprior.elevation.pipeline import create_elevation_rasters

    if isinstance(source, Result):
        source = source.report.get("output") or source.cloud
    return create_elevation_rasters(source, output, options, overwrite=overwrite, progress=progress)


def batch(
    command: str,
    inputs: str | Path | Iterable[str | Path],
    output: str | Path,
    *,
    overwrite: bool = False,
    scheduler: str | None = None,
    progress: ProgressCallback | None = None,
    **options: Any,
) -> Batch:
    """Run a command on many files.

    Adjacent tiles of one survey share their estimates and agree at their borders. Any other file is processed as if it
    were alone. A file that fails does not stop the rest, and a second call skips the files that are up to date.

    Args:
        command: The name of a stage, such as "classify", "refine" or "features".
        inputs: Files, or directories to search with their subdirectories.
        output: The output directory. It mirrors the subdirectories.
        overwrite: Whether to replace outputs that are out of date. An input is never replaced.
        scheduler: The address of a Dask scheduler. Its workers must see the files under the same paths.
        progress: Called with a step's name and its completed fraction. It cancels by returning False.
        **options: The keywords of the call that `command` names.

    Returns:
        The status and the report or error of each file.

    Raises:
        InputError: There is no input file, two inputs have one output name, or an option is invalid.
        OutputError: `output` holds an input, is in use by another batch, or cannot be written.
        PointpriorError: The scheduler stopped, or had no workers.
        Cancelled: `progress` returned False.
    """
    stage = create_stage(command, options)
    from pointprior.execution.batch import execute_batch

    return execute_batch(stage, inputs, output, overwrite=overwrite, scheduler=scheduler, progress=progress)


def spread(
    cloud: Cloud, earlier: np.ndarray, *, progress: ProgressCallback | None = None, reach: float | None = None
) -> Cloud:
    """Extend manual corrections to the whole objects that they lie on, and lock the new labels.

    Args:
        cloud: The cloud with its corrected labels.
        earlier: The label of each point before the corrections.
        progress: Called with a step's name and its completed fraction. It cancels by returning False.
        reach: The largest distance, in metres, from a correction to a point that follows it. Default: the whole
            object, or 2 m on open terrain and in forest.

    Returns:
        The cloud with new `classification` and `locked` dimensions.

    Raises:
        InputError: `earlier` does not have one label per point, or `reach` is out of range.
        Cancelled: `progress` returned False.
    """
    options = _validate_options(SpreadOptions, locals())
    from pointprior.refinement.spread import spread_corrections

    return spread_corrections(cloud, earlier, options, progress=progress)


def evaluate(
    result: CloudSource | Result,
    truth: CloudSource | None = None,
    *,
    report: str | Path | None = None,
    before: CloudSource | None = None,
    overwrite: bool = False,
    progress: ProgressCallback | None = None,
    ignore: Classes = (),
    class_map: ClassPairs | None = None,
    truth_map: ClassPairs | None = None,
    scheme: str | Path | ClassScheme | None = None,
    knowledge: str | Path | Knowledge | None = None,
    tile_points: int = 1_000_000,
    memory: int | str | None = None,
    units: str | None = None,
    columns: Names = (),
) -> Scores:
    """Score a classification against the truth, or write a report on it.

    Args:
        result: A classified cloud, file or directory, or a `Result`.
        truth: The same points, in any order, with their true classes. Directories are paired by file name.
        report: An HTML file to write. It needs no `truth`.
        before: The labels that the report compares the result with.
        overwrite: Whether `report` may replace an existing file. It never replaces an input.
        progress: Called with a step's name and its completed fraction. It cancels by returning False.
        ignore: True classes that are not scored.
        class_map: Class codes to merge in both clouds, such as `{3: 5, 4: 5}`.
        truth_map: Class codes to replace in the truth only, before `class_map` is applied.
        scheme: The class scheme for names and colours. Default: the one recorded in the result.
        knowledge: The costs and rules that the report checks. Default: those recorded in the result.
        tile_points: The maximum number of points in a tile, without its buffer.
        memory: The memory limit, in bytes or as text such as "2GB". It does not affect the result.
        units: m, ft, us-ft or degrees; or horizontal,vertical. Default: from the CRS.
        columns: The names of a text table's columns, such as x,y,z,intensity.

    Returns:
        The confusion matrix, and the scores overall and by class.

    Raises:
        InputError: There is neither `truth` nor `report`, the points differ, or an input or an option is invalid.
        OutputError: `report` exists, is an input, or cannot be written.
        Cancelled: `progress` returned False.
    """
    options = _validate_options(EvaluateOptions, locals())
    from pointprior.evaluation.evaluate import evaluate as evaluate_result

    labelled = result if isinstance(result, Cloud | str | Path) else result.cloud
    return evaluate_result(
        labelled, truth, options, report=report, before=before, overwrite=overwrite, progress=progress
    )


def fit(
    labelled: CloudSource | Iterable[CloudSource],
    output: str | Path | None = None,
    *,
    overwrite: bool = False,
    progress: ProgressCallback | None = None,
    knowledge: str | Path | Knowledge | None = None,
    scheme: str | Path | ClassScheme | None = None,
    model: str | Path | Model | None = None,
    ignore: Classes = (),
    objective: Literal["both", "oa", "f1", "iou"] = "both",
    ingredients: Names = _DEFAULT_INGREDIENTS,
    folds: int = 3,
    units: str | None = None,
    columns: Names = (),
) -> Fit:
    """Fit knowledge to labelled tiles, and keep the components that gain under spatial cross-validation.

    Args:
        labelled: Clouds, files or directories whose classification is the truth.
        output: The knowledge file to write.
        overwrite: Whether `output` may replace an existing file. It never replaces an input.
        progress: Called with a step's name and its completed fraction. It cancels by returning False.
        knowledge: The knowledge to start from. The weights of its rules are learned.
        scheme: The class scheme that names the classes in the knowledge. Default: the model's or the input's.
        model: A model to run on the tiles. Without it, the tiles need `prob_<code>` dimensions.
        ignore: True classes that are not scored.
        objective: What to maximise: overall accuracy and mean F1 together, either alone, or mean IoU.
        ingredients: The components to try. Default: all.
        folds: The number of spatial folds.
        units: m, ft, us-ft or degrees; or horizontal,vertical. Default: from the CRS.
        columns: The names of a text table's columns, such as x,y,z,intensity.

    Returns:
        The knowledge, the classifier's scores without it, and the scores expected with it.

    Raises:
        InputError: The tiles have no probabilities or too few labels, or an input or an option is invalid.
        OutputError: `output` exists, is an input, or cannot be written.
        Cancelled: `progress` returned False.
    """
    options = _validate_options(FitOptions, locals())
    from pointprior.fitting.entry_point import fit_tiles

    return fit_tiles(labelled, output, options, overwrite=overwrite, progress=progress)


def sweep(
    labelled: CloudSource,
    output: str | Path | None = None,
    *,
    overwrite: bool = False,
    progress: ProgressCallback | None = None,
    knowledge: str | Path | Knowledge | None = None,
    scheme: str | Path | ClassScheme | None = None,
    ignore: Classes = (),
    strengths: Numbers = (3, 10, 25, 50, 100, 200, 400, 800),
    neighbours: Numbers = (10, 40),
    falloffs: Numbers = (1.0, 0.4),
    penalties: Numbers = (1, 5, 20, 100),
    units: str | None = None,
    columns: Names = (),
) -> list[SweepRow]:
    """Refine a labelled tile at many settings of the MRF, and score each result.

    Args:
        labelled: A cloud or a file with probabilities, whose classification is the truth.
        output: The plot to write: .png, .pdf or .svg.
        overwrite: Whether `output` may replace an existing file. It never replaces an input.
        progress: Called with a step's name and its completed fraction. It cancels by returning False.
        knowledge: The knowledge to vary. Default: estimated from the cloud.
        scheme: The class scheme for names and colours. Default: the one recorded in the input.
        ignore: True classes that are not scored.
        strengths: Values of the smoothing weight λ.
        neighbours: Values of the neighbour count N.
        falloffs: Values of the distance scale ω, in metres.
        penalties: Values of the cost R of an unreliable pair of classes.
        units: m, ft, us-ft or degrees; or horizontal,vertical. Default: from the CRS.
        columns: The names of a text table's columns, such as x,y,z,intensity.

    Returns:
        One row of settings and scores for each run.

    Raises:
        InputError: The tile has no probabilities or no labels, or the input or an option is invalid.
        OutputError: `output` exists, is an input, or cannot be written.
        Cancelled: `progress` returned False.
    """
    options = _validate_options(SweepOptions, locals())
    from pointprior.evaluation.sweep import sweep as sweep_settings

    return sweep_settings(labelled, output, options, overwrite=overwrite, progress=progress)


def train(
    recipe: Recipe | Mapping[str, Any] | str | Path,
    *,
    overwrite: bool = False,
    progress: ProgressCallback | None = None,
    on_note: Callable[[str], None] | None = None,
) -> TrainingResult:
    """Train or fine-tune a model, and fit its knowledge.

    Args:
        recipe: A recipe file, its content as a dict, or a `Recipe`.
        overwrite: Whether the model may replace an existing file. It never replaces an input.
        progress: Called with a step's name and its completed fraction. It cancels by returning False.
        on_note: Called with each note as it arises.

    Returns:
        The path of the model file, its validation scores, the fitted knowledge and the notes.

    Raises:
        InputError: The recipe or its data is invalid.
        OutputError: The model file exists, is an input, or cannot be written.
        Cancelled: `progress` returned False.
    """
    from pointprior.training.run import train as train_model

    return train_model(recipe, overwrite=overwrite, progress=progress, on_note=on_note)


def simulate(
    points: int,
    density: float = 15.0,
    seed: int = 0,
    scheme: Literal["asprs", "hessigheim"] = "asprs",
    probabilities: bool = False,
    landscape: Landscape = "town",
) -> Cloud:
    """Simulate an airborne survey with its true classes.

    Args:
        points: The number of points.
        density: Points per square metre.
        seed: Selects the scene.
        scheme: The class scheme of the labels: asprs or hessigheim.
        probabilities: Whether to add the `prob_<code>` dimensions of a simulated classifier that makes errors.
        landscape: The type of scene.

    Returns:
        The simulated cloud.

    Raises:
        InputError: An option is invalid.
    """
    from pointprior.simulation.survey import simulate as simulate_survey

    return simulate_survey(points, density, seed, scheme, probabilities, landscape)


def create_stage_function(name: str) -> Callable[..., Result]:
    """Return a call like `classify` for a registered stage that has no function in this module."""
    stage_class = STAGES[name]

    def run_stage(
        source: CloudSource,
        output: str | Path | None = None,
        *,
        overwrite: bool = False,
        progress: ProgressCallback | None = None,
        **options: Any,
    ) -> Result:
        return _run_stage(create_stage(name, options), source, output, overwrite, progress)

    option_lines = [f"    {option.name}: {option.help}" for option in describe_options(stage_class.options_model)]
    run_stage.__doc__ = "\n".join([stage_class.description, "", "Keyword Args:", *option_lines])
    run_stage.__name__ = name
    return run_stage


def _validate_options[OptionsT: StrictModel](model: type[OptionsT], arguments: Mapping[str, Any]) -> OptionsT:
    """Build `model` from the arguments of a public call. None selects an option's default."""
    return model.from_mapping({name: arguments[name] for name in model.model_fields if arguments[name] is not None})


def _run_stage(
    stage: Stage[Any],
    source: CloudSource,
    output: str | Path | None,
    overwrite: bool,
    progress: ProgressCallback | None,
) -> Result:
    from pointprior.execution.executor import execute_stage

    return execute_stage(stage, source, output, overwrite=overwrite, progress=progress, return_probabilities=True)
