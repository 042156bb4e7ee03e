"""The command line. A command imports the engine only when it runs, so that `--help` is fast."""

import atexit
import gc
import signal
import sys
from typing import NoReturn

import typer

from pointprior.cli import console
from pointprior.runtime.errors import PointpriorError
from pointprior.runtime.garbage_collection import defer_full_collections

EXIT_FAILURE = 1
EXIT_INTERRUPTED = 130


def main(arguments: list[str] | None = None) -> NoReturn:
    """Run the command in `arguments`, by default those of the process, and exit with its code."""
    # SIGTERM raises KeyboardInterrupt, so that temporary files are removed as after Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # Collecting numba's and torch's objects at exit would add half a second to each run.
    atexit.register(gc.freeze)
    console.configure_streams()

    if arguments is None:
        arguments = sys.argv[1:]
    with defer_full_collections(), console.print_warnings():
        exit_code = _run_command(arguments or ["--help"])
    if exit_code == EXIT_INTERRUPTED:
        console.print_error("interrupted; no output was left partly written")
    sys.exit(exit_code)


def _run_command(arguments: list[str]) -> int:
    """Return the exit code. A foreseen error is printed as one line."""
    try:
        from pointprior.cli.application import create_application

        application = create_application()
        return application(arguments, prog_name="pointprior", standalone_mode=False) or 0
    except PointpriorError as error:
        console.print_error(str(error))
        return error.exit_code
    except typer.TyperException as error:
        console.print_error(f"{error.format_message().rstrip('.')}; see --help")
        return error.exit_code
    except MemoryError:
        console.print_error("out of memory; lower --memory or --tile-points")
        return EXIT_FAILURE
    except OSError as error:
        console.print_error(str(error))
        return EXIT_FAILURE
    except (KeyboardInterrupt, typer.Abort):
        return EXIT_INTERRUPTED
