"""What the HTML reports share."""

import base64
from io import BytesIO

import jinja2
from matplotlib.figure import Figure

_IMAGE_DPI = 100


def load_template(package_name: str, file_name: str) -> jinja2.Template:
    """Return a template that escapes all values, and has the filter `number(format_specification=",")`."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(package_name, ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    environment.filters["number"] = _format_number
    return environment.get_template(file_name)


def encode_figure(figure: Figure) -> str:
    """Return the figure as the data URL of a PNG image."""
    buffer = BytesIO()
    figure.savefig(buffer, format="png", dpi=_IMAGE_DPI)
    return "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode()


def _format_number(value: float, format_specification: str = ",") -> str:
    return format(value, format_specification)
