"""Peak memory and time per point on very large simulated files, with --memory 2GB. Linux only.

python benchmarks/scale.py [POINTS:DENSITY...]

145 million points need about 25 GB of disk space in the working directory.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tables import print_header, print_row
from timing import build_command_line, write_simulated_file

DEFAULT_CASES = ("14500000:15", "145000000:15", "14500000:2", "14500000:800")
COMMANDS = ("classify", "refine", "features", "evaluate")


def measure_command(command, input_path, output_path):
    """Return the duration in seconds and the peak resident memory in GB."""
    paths = (output_path, "--truth", input_path) if command == "evaluate" else (input_path, output_path)
    command_line = build_command_line(command, *paths, "--memory", "2GB")
    start_time = time.perf_counter()
    process = subprocess.Popen(command_line, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, wait_status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start_time
    if wait_status != 0:
        raise subprocess.CalledProcessError(os.waitstatus_to_exitcode(wait_status), command_line)
    peak_bytes = usage.ru_maxrss * 1024
    return seconds, peak_bytes / 1e9


def main():
    print_header("Command", "Points", "Per m²", "Seconds", "Microseconds per point", "Peak memory, GB")
    for case in sys.argv[1:] or DEFAULT_CASES:
        point_count, density = map(int, case.split(":"))
        with tempfile.TemporaryDirectory(dir=".") as directory:
            input_path = write_simulated_file(Path(directory), point_count, density)
            for command in COMMANDS:
                seconds, peak_gigabytes = measure_command(command, input_path, Path(directory) / "output.laz")
                microseconds = 1e6 * seconds / point_count
                print_row(f"`{command}`", f"{point_count:,}", density, round(seconds), microseconds, peak_gigabytes)


if __name__ == "__main__":
    main()
