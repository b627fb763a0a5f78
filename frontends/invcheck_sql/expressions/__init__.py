"""Lowers expressions and queries to the IR. The modules call each other as SQL nests."""
