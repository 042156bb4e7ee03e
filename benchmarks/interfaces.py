"""Times each interface on small and large, sparse and dense simulated clouds, and each stage of the command line.

python benchmarks/interfaces.py [POINTS:DENSITY:ROUNDS...]

The default cases take about an hour. CloudCompare is replaced by the tests' fake of its Python API.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import pointprior
import pointprior_cloudcompare
from data_paths import REPOSITORY_ROOT
from tables import print_header, print_row
from timing import measure_seconds, run_command, time_call, write_simulated_file

sys.path.insert(0, str(REPOSITORY_ROOT / "tests"))
from support import fake_cloudcompare as fakes

DEFAULT_CASES = ("50000:2:3", "50000:800:3", "640000:2:3", "640000:800:3", "14500000:800:3", "14500000:2:1")
CASE_TITLES = ("Command", "Points", "Per m²")
INTERFACE_TITLES = ("API, s", "Command line, s", "Plugin ÷ API", "PDAL ÷ (API + no-op stage)")
STAGE_NAMES = ("reading", "sorting", "features", "network", "rules", "smoothing", "writing")
PDAL_PREFIX = REPOSITORY_ROOT / ".hosts" / "pdal"
NO_OP_STAGE_SOURCE = "def run(ins, outs): return True"
# Times the API in a new process, as every host starts one. The imports are timed, and loading the arrays is not.
API_SCRIPT = """
import sys, time, numpy
command, arrays_path = sys.argv[1:]
arrays = dict(numpy.load(arrays_path))
start_time = time.perf_counter()
import pointprior
getattr(pointprior, command)(pointprior.Cloud(arrays.pop("xyz"), arrays))
print(time.perf_counter() - start_time)
"""


def measure_pdal_pipeline(command, input_path, output_path, stage_overrides):
    reader, stage, writer = json.loads((REPOSITORY_ROOT / "pdal_filters" / f"{command}.json").read_text())
    pipeline = [
        reader | {"filename": str(input_path)},
        stage | stage_overrides,
        writer | {"filename": str(output_path)},
    ]
    environment = os.environ | {
        "PATH": f"{PDAL_PREFIX / 'bin'}{os.pathsep}{os.defpath}",
        "PDAL_DRIVER_PATH": str(next(PDAL_PREFIX.glob("lib/python3.*/site-packages/pdal"))),
    }
    return measure_seconds(
        subprocess.run,
        [PDAL_PREFIX / "bin" / "pdal", "pipeline", "--stdin"],
        input=json.dumps(pipeline).encode(),
        env=environment,
        check=True,
        capture_output=True,
    )


def measure_round(command, cloud, input_path, arrays_path, output_path):
    """Return one value for each of `INTERFACE_TITLES`, followed by one for each of `STAGE_NAMES`."""
    api_seconds = float(subprocess.check_output([sys.executable, "-c", API_SCRIPT, command, arrays_path]))
    host_cloud = fakes.FakePyccCloud(cloud, fakes.Field214)
    plugin_seconds = measure_seconds(getattr(pointprior_cloudcompare, command), host_cloud)
    pdal_ratio = np.nan
    if PDAL_PREFIX.exists():
        pdal_seconds = measure_pdal_pipeline(command, input_path, output_path, {})
        no_op_seconds = measure_pdal_pipeline(command, input_path, output_path, {"source": NO_OP_STAGE_SOURCE})
        pdal_ratio = pdal_seconds / (api_seconds + no_op_seconds)
    command_seconds, report_text = time_call(run_command, command, input_path, output_path, "--json")
    seconds_by_stage = json.loads(report_text)["seconds"]
    stage_seconds = [seconds_by_stage.get(name, 0) for name in STAGE_NAMES]
    return [api_seconds, command_seconds, plugin_seconds / api_seconds, pdal_ratio, *stage_seconds]


def measure_case(point_count, density, round_count, directory):
    """Yield each command and its medians. Each round runs all interfaces, so that load on the machine affects all."""
    input_path = write_simulated_file(directory, point_count, density)
    arrays_path = directory / "arrays.npz"
    output_path = directory / "output.laz"
    cloud = pointprior.read(input_path)
    np.savez(arrays_path, xyz=cloud.xyz, **{name: cloud[name] for name in cloud.dimensions})
    for command in ("classify", "refine"):
        rounds = [measure_round(command, cloud, input_path, arrays_path, output_path) for _ in range(round_count)]
        yield command, np.median(rounds, axis=0)


def main():
    os.environ["POINTPRIOR_ENGINE"] = sys.executable
    sys.modules["pycc"] = fakes.FakePycc()
    stage_rows = []
    print_header(*CASE_TITLES, *INTERFACE_TITLES)
    with tempfile.TemporaryDirectory() as directory:
        for case in sys.argv[1:] or DEFAULT_CASES:
            point_count, density, round_count = map(int, case.split(":"))
            for command, medians in measure_case(point_count, density, round_count, Path(directory)):
                case_cells = [f"`{command}`", f"{point_count:,}", density]
                interface_values, stage_seconds = np.split(medians, [len(INTERFACE_TITLES)])
                print_row(*case_cells, *interface_values)
                stage_rows.append([*case_cells, *(f"{seconds:.1f}" for seconds in stage_seconds)])
    print_header(*CASE_TITLES, *(name.capitalize() for name in STAGE_NAMES))
    for cells in stage_rows:
        print_row(*cells)


if __name__ == "__main__":
    main()
