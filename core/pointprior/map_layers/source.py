"""The location of a map layer: a local file or directory, and one of its layers."""

import os
from pathlib import Path
from typing import NamedTuple, Self

from pointprior.knowledge.map_layers import SOURCE_SEPARATOR
from pointprior.runtime.errors import InputError

_SIDECAR_EXTENSIONS_BY_EXTENSION = {
    ".shp": (".shx", ".dbf", ".prj", ".cpg", ".qix"),
    ".tab": (".dat", ".map", ".id"),
    ".mif": (".mid",),
    ".tif": (".tfw", ".prj"),
    ".tiff": (".tfw", ".prj"),
    ".asc": (".prj",),
    ".csv": (".prj", ".csvt"),
}
_SIDECAR_SUFFIXES = (".aux.xml", "-wal")  # GDAL's metadata, and the uncommitted edits of an open GeoPackage
_MAX_CAUSE_LENGTH = 200


class LayerSource(NamedTuple):
    name: str
    """The layer's name in the options and the rules."""
    path: Path
    selector: str | int | None = None
    """The name or the index of a layer in the file."""

    @classmethod
    def parse(cls, name: str, text: str) -> Self:
        """Parse `PATH`, `PATH|layername=NAME` or `PATH|layerid=INDEX`.

        Raises:
            InputError: The path does not exist, or is followed by another parameter.
        """
        file_name, *parameters = text.split(SOURCE_SEPARATOR)
        source = cls(name, Path(file_name).absolute())
        for parameter in parameters:
            key, _, value = parameter.partition("=")
            if key == "layername" and value:
                source = source._replace(selector=value)
            elif key == "layerid" and value.isdecimal():
                source = source._replace(selector=int(value))
            else:
                raise source.create_error(
                    f"has the unsupported parameter '{parameter}'",
                    "use |layername=NAME only, and export a filtered layer to its own file",
                )
        # Unlike `Path.exists`, this is false for every invalid name. GDAL would treat a URL as a file to download.
        if not file_name or not os.path.exists(source.path):  # noqa: PTH110
            raise source.create_error("does not exist", "give the path of a local file")
        return source

    def __str__(self) -> str:
        return f"the map layer `{self.name}` ({self.path})"

    def list_files(self) -> list[Path]:
        """Return the file with its sidecar files, or the files of a directory such as a geodatabase."""
        if self.path.is_dir():
            return sorted(path for path in self.path.iterdir() if path.is_file() and path.suffix != ".lock")
        extensions = _SIDECAR_EXTENSIONS_BY_EXTENSION.get(self.path.suffix.lower(), ())
        if self.path.suffix.isupper():
            extensions = tuple(extension.upper() for extension in extensions)
        sidecars = [self.path.with_suffix(extension) for extension in extensions]
        sidecars += [self.path.with_name(self.path.name + suffix) for suffix in _SIDECAR_SUFFIXES]
        return [self.path, *(path for path in sidecars if path.is_file() and path.stat().st_size)]

    def create_error(self, cause: str, remedy: str) -> InputError:
        return InputError(f"{self} {cause}; {remedy}")

    def create_read_error(self, error: Exception, remedy: str) -> InputError:
        """Return the error for an exception of GDAL."""
        cause = str(error).split(";")[0].split("\n")[0][:_MAX_CAUSE_LENGTH]
        return self.create_error(f"cannot be read ({cause})", remedy)
