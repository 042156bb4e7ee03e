"""The figures of docs/terrain.md.

python benchmarks/terrain.py accuracy
python benchmarks/terrain.py speed [POINT_COUNT]     needs PDAL: set POINTPRIOR_PDAL, or run ./build.sh test
python benchmarks/terrain.py picture docs/pictures/terrain.png
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import rasterio
from scipy.interpolate import LinearNDInterpolator

import pointprior
from data_paths import DATA_DIRECTORY, REPOSITORY_ROOT
from tables import print_header, print_row
from timing import measure_seconds, run_command

ACCURACY_PATHS = [
    DATA_DIRECTORY / "ign" / "val" / "town_77055_627760.laz",
    DATA_DIRECTORY / "corpus" / "canada" / "quebec_lakes.laz",
    DATA_DIRECTORY / "corpus" / "afghanistan" / "afghan_mountain.laz",
    DATA_DIRECTORY / "corpus" / "netherlands" / "ahn_2463_9714.laz",
]
PICTURE_PATH = DATA_DIRECTORY / "corpus" / "france" / "sete_cemetery_cliff.laz"
TERRAIN_CODES = [2, 8, 9]
PDAL_PREFIX = Path(os.environ.get("POINTPRIOR_PDAL", REPOSITORY_ROOT / ".hosts" / "pdal"))
RESOLUTION = 1.0
REPEAT_COUNT = 3


def read_raster(path):
    """Return the values, with NaN for no-data, and the x and y of the cell centres."""
    with rasterio.open(path) as dataset:
        values = dataset.read(1, masked=True).filled(np.nan)
        rows, columns = np.indices(values.shape) + 0.5
        return values, *(dataset.transform * (columns, rows))


def measure_accuracy(directory):
    """Compare the DTM with scipy's triangulation of all the producer's ground points."""
    print_header("File", "Ground", "Median error (cm)", "95th percentile (cm)", "RMSE (cm)", "No-data (%)")
    output = directory / "dtm.tif"
    for path in ACCURACY_PATHS:
        cloud = pointprior.read(path)
        ground_xyz = cloud.xyz[np.isin(cloud.labels, TERRAIN_CODES)]
        origin = ground_xyz[0, :2]
        interpolate = LinearNDInterpolator(ground_xyz[:, :2] - origin, ground_xyz[:, 2])
        for ground in ("labels", "estimate"):
            report = pointprior.terrain(path, output, resolution=RESOLUTION, ground=ground, overwrite=True)
            dtm, x, y = read_raster(output)
            errors = 100 * np.abs(dtm - interpolate(x - origin[0], y - origin[1]))
            errors = errors[np.isfinite(errors)]
            rmse = np.sqrt(np.mean(errors**2))
            print_row(path.stem, ground, *np.percentile(errors, [50, 95]), rmse, 100 * report["no_data_fraction"])


def run_pdal(source, output):
    pipeline = [
        str(source),
        {"type": "filters.smrf"},
        {
            "type": "writers.gdal",
            "filename": str(output),
            "where": "Classification == 2",
            "resolution": RESOLUTION,
            "output_type": "idw",
            "data_type": "float32",
            "window_size": 6,
        },
    ]
    environment = os.environ | {"PROJ_DATA": str(PDAL_PREFIX / "share" / "proj")}
    command = [PDAL_PREFIX / "bin" / "pdal", "pipeline", "--stdin"]
    subprocess.run(command, input=json.dumps(pipeline), text=True, env=environment, check=True)


def measure_speed(directory, point_count="5000000"):
    """Time whole processes from LAZ to GeoTIFF, on a simulated town."""
    cloud = pointprior.simulate(int(point_count))
    labelled_path = directory / "labelled.laz"
    unlabelled_path = directory / "unlabelled.laz"
    pointprior.write(cloud, labelled_path)
    pointprior.write(cloud.with_attributes({"classification": np.zeros(len(cloud), np.uint8)}), unlabelled_path)
    output = directory / "dtm.tif"
    surface_options = ["--dsm", directory / "dsm.tif", "--chm", directory / "chm.tif"]
    runs = {
        "`terrain`, unclassified": ["terrain", unlabelled_path, output],
        "`terrain`, unclassified, with DSM and CHM": ["terrain", unlabelled_path, output, *surface_options],
        "`terrain`, classified": ["terrain", labelled_path, output],
    }
    print_header(f"{len(cloud):,} points", "Seconds", "Speed-up")
    pdal_seconds = measure_seconds(run_pdal, unlabelled_path, directory / "pdal.tif", repeat_count=REPEAT_COUNT)
    print_row("PDAL `filters.smrf` and `writers.gdal`", pdal_seconds, 1.0)
    for title, arguments in runs.items():
        # The median omits a first run that compiles the kernels.
        seconds = measure_seconds(run_command, *arguments, "--resolution", RESOLUTION, repeat_count=REPEAT_COUNT)
        print_row(title, seconds, pdal_seconds / seconds)


def draw_picture(directory, picture_path):
    from matplotlib.colors import LightSource
    from matplotlib.figure import Figure

    resolution = 0.5
    paths = {name: directory / f"{name}.tif" for name in ("dtm", "dsm", "chm")}
    pointprior.terrain(PICTURE_PATH, paths["dtm"], dsm=paths["dsm"], chm=paths["chm"], resolution=resolution)
    figure = Figure(figsize=(10, 3.4), layout="constrained")
    for axes, (name, path) in zip(figure.subplots(1, len(paths)), paths.items(), strict=True):
        values = read_raster(path)[0]
        if name == "chm":
            figure.colorbar(axes.imshow(values, vmin=0, vmax=15), label="m", shrink=0.8)
        else:
            hillshade = LightSource().hillshade(np.ma.masked_invalid(values), dx=resolution, dy=resolution)
            axes.imshow(hillshade, cmap="gray")
        axes.set(title=name.upper(), xticks=[], yticks=[], facecolor="lightblue")
    figure.savefig(picture_path, dpi=90)


if __name__ == "__main__":
    commands = {"accuracy": measure_accuracy, "speed": measure_speed, "picture": draw_picture}
    if len(sys.argv) < 2 or sys.argv[1] not in commands:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as directory_name:
        commands[sys.argv[1]](Path(directory_name), *sys.argv[2:])
