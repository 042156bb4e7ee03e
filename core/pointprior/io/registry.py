"""The file formats. To add one, write a module that defines a `FORMAT`, and list it here."""

from pathlib import Path

from pointprior.io import e57, las, ply, text
from pointprior.io.format import Format
from pointprior.io.las import copc

FORMATS: dict[str, Format] = {
    "copc": copc.FORMAT,
    "las": las.FORMAT,
    "ply": ply.FORMAT,
    "text": text.FORMAT,
    "e57": e57.FORMAT,
}


def get_input_extensions() -> tuple[str, ...]:
    return tuple(extension for file_format in FORMATS.values() for extension in file_format.extensions)


def get_output_extensions() -> tuple[str, ...]:
    writable_formats = [file_format for file_format in FORMATS.values() if file_format.writer]
    return tuple(extension for file_format in writable_formats for extension in file_format.extensions)


def find_extension(path: Path) -> str:
    """Return the longest registered extension of `path`, in lower case, or ""."""
    name = path.name.lower()
    return max((extension for extension in get_input_extensions() if name.endswith(extension)), key=len, default="")


def find_format(path: Path) -> Format | None:
    extension = find_extension(path)
    return next((file_format for file_format in FORMATS.values() if extension in file_format.extensions), None)
