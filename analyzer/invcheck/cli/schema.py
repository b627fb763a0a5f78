"""`invcheck schema`."""

import json

from invcheck.cli import console
from invcheck.cli.options import examples

EXAMPLES = examples("schema > invcheck.schema.json")


def schema() -> None:
    """Print the JSON Schema of the manifest's full form, for editors."""
    from invcheck.project.manifest import Manifest  # It is slow to import, and --help does not need it.

    dialect = "https://json-schema.org/draft/2020-12/schema"
    described = {"$schema": dialect, **Manifest.model_json_schema(), "title": "invcheck manifest"}
    console.emit(json.dumps(described, indent=2) + "\n")
