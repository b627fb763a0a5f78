"""The JDK's values, collections and streams."""

from invcheck_java.interpreter.state.models import Models
from invcheck_java.libraries.jdk import (
    algorithms,
    arrays,
    calendars,
    collections,
    collectors,
    concurrency,
    guava,
    iterators,
    lang,
    maps,
    numbers,
    ordering,
    streams,
    strings,
    times,
)

_JAVA_LANG = (calendars, concurrency, lang, numbers, strings, times)
_JAVA_UTIL = (algorithms, arrays, collections, collectors, guava, iterators, maps, ordering, streams)
JDK = Models(*(module.MODELS for module in (*_JAVA_LANG, *_JAVA_UTIL)))
