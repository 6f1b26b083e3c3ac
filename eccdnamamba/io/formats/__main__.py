"""`python -m eccdnamamba.io.formats` prints the table for docs/formats.md."""

from . import markdown_table

print(markdown_table())
