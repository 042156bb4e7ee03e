"""Times functions, and runs the command line in a new process."""

import subprocess
import sys
import time

import numpy as np


def time_call(function, *arguments, repeat_count=1, **keywords):
    """Return the median duration in seconds of `repeat_count` calls, and the result of the last one."""
    durations = []
    for _ in range(repeat_count):
        start_time = time.perf_counter()
        result = function(*arguments, **keywords)
        durations.append(time.perf_counter() - start_time)
    return float(np.median(durations)), result


def measure_seconds(function, *arguments, **keywords):
    """Return only the duration from `time_call`."""
    return time_call(function, *arguments, **keywords)[0]


def build_command_line(*arguments):
    return [sys.executable, "-m", "pointprior", *map(str, arguments), "--overwrite"]


def run_command(*arguments):
    """Run a pointprior command, and return its standard output."""
    return subprocess.run(build_command_line(*arguments), check=True, capture_output=True, text=True).stdout


def write_simulated_file(directory, point_count, density=15):
    path = directory / f"{point_count}-{density}.laz"
    run_command("simulate", path, "--points", point_count, "--density", density, "--probabilities")
    return path
