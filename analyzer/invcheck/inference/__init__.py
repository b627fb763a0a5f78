"""Drafts a manifest for an application that has none.

`modules` and `database` read the folder's layout and settings. With those the application is lowered as `analyze`
would lower it, and `flows` follows values from statement to statement. Each kind of invariant then has a module that
looks for its evidence there. No solver runs.
"""

from invcheck.inference.draft import Draft, draft_manifest

__all__ = ["Draft", "draft_manifest"]
