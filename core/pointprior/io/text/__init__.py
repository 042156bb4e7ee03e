"""Text tables. A table is written in its own format line for line, with only the modified cells changed."""

from pointprior.io.format import Format, Writer
from pointprior.io.text.reader import TextSource
from pointprior.io.text.writer import check_text_output, write_text_table

FORMAT = Format(
    (".txt", ".csv", ".xyz", ".pts", ".tsv", ".asc"),
    TextSource,
    Writer(check_text_output, write_text_table),
    is_generic=True,
)
