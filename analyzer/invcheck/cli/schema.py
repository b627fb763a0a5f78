"""`invcheck schema`."""

from invcheck.cli import console
from invcheck.cli.options import examples
from invcheck.project.shapes import json_schema
from invcheck.report.data import dump

EXAMPLES = examples("schema > invcheck.schema.json")


def schema() -> None:
    """Print the JSON Schema of the manifest's full form, for editors."""
    from invcheck.project.manifest import Manifest  # Slow to import.

    dialect = "https://json-schema.org/draft/2020-12/schema"
    about = {"title": "invcheck manifest", "description": Manifest.__doc__}
    console.emit(dump({"$schema": dialect, **json_schema(Manifest), **about}))
