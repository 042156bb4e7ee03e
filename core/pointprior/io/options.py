"""The options of the readers."""

from typing import Annotated

from pydantic import Field

from pointprior.runtime.options import CommaSeparated, create_option_metadata
from pointprior.runtime.validation import StrictModel


class ReadOptions(StrictModel):
    """What a file may not state itself: its units, and the column names of a text table."""

    units: str | None = Field(
        None,
        title="Units",
        description="Units of the coordinates: m, ft, us-ft, degrees or a number of metres per unit; "
        "or horizontal,vertical. Default: from the CRS, or else metres.",
        json_schema_extra=create_option_metadata(advanced=True),
    )
    columns: Annotated[tuple[str, ...], CommaSeparated] = Field(
        (),
        title="Column names",
        description="Names of the columns of a text table, such as x,y,z,intensity. A column named _ is not read.",
        json_schema_extra=create_option_metadata(advanced=True),
    )
