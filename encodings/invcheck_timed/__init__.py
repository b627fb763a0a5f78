"""An exact checker for networks of timed automata, in the language of UPPAAL.

A `Model` is text, as in a file. `instantiate` turns it into a `Network` of processes, `check` answers a query by
exploring zones, and `mutate` finds what the answers depend on.
"""

from invcheck_timed.checker import MOST_STATES, Answer, check
from invcheck_timed.instances import instantiate
from invcheck_timed.model import Location, Model, Template, Text, Transition
from invcheck_timed.mutants import Deletion, Limit, Mutants, Slack, mutate
from invcheck_timed.network import Network, Query
from invcheck_timed.traces import Change, Ending, Trace
from invcheck_timed.uppaal import read_model, write_model

__all__ = [
    "MOST_STATES",
    "Answer",
    "Change",
    "Deletion",
    "Ending",
    "Limit",
    "Location",
    "Model",
    "Mutants",
    "Network",
    "Query",
    "Slack",
    "Template",
    "Text",
    "Trace",
    "Transition",
    "check",
    "instantiate",
    "mutate",
    "read_model",
    "write_model",
]
