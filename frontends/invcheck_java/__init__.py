"""Reads an application's Java, and lowers each of its functionalities to the IR."""

from invcheck_java.accounting.effects import Effects
from invcheck_java.codebase import Codebase
from invcheck_java.entries.entry import Entry
from invcheck_java.index.settings import Settings
from invcheck_java.libraries.jpa import entity_tables
from invcheck_java.syntax.parser import parse

__all__ = ["Codebase", "Effects", "Entry", "Settings", "entity_tables", "parse"]
