"""Services from an application's Maven or Gradle modules."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath

from invcheck.project.files import has_suffix, lies_under
from invcheck_ir.schema import Schema

_STARTS = re.compile(r"^\s*@(?:SpringBootApplication|SpringCloudApplication)\b|\bSpringApplication\.run\(", re.M)
_PACKAGE = re.compile(r"^\s*package\s+([\w.]+)", re.M)
_IMPORT = re.compile(r"^\s*import\s+(?:static\s+)?([\w.]+)", re.M)
_RELATIONAL = re.compile(r"\b(?:java\.sql\.(?:Conn|Prep|Stat|\*)|(?:javax|jakarta)\.persistence|jdbc|ibatis|jpa|jooq)")
_OTHER_STORE = re.compile(r"\.data\.(mongodb|cassandra|couchbase|elasticsearch|neo4j|redis)\b")
_TALKS = re.compile(r"FeignClient|RestTemplate|WebClient|RestClient|HttpExchange|Kafka|Rabbit|Jms|StreamBridge")
_PLUMBING = re.compile(r"@Enable(?:ConfigServer|EurekaServer|AdminServer|ZuulProxy)\b")
_GENERAL = re.compile(r"[-_.]?(?:micro)?service$")


@dataclass(frozen=True)
class Layout:
    sources: Mapping[str, tuple[str, ...]]  # Each service's own module, then the libraries that it uses.
    left_out: Mapping[str, str]  # Why, by module.


def find_layout(files: Mapping[str, str], name: str) -> Layout:
    """With fewer than two programs in the folder, there is one service called `name`, and it has all the code."""
    java: dict[str, dict[str, str]] = defaultdict(dict)
    for path, text in files.items():
        module, found, _ = f"/{path}".rpartition("/src/")
        if has_suffix(path, ".java") and found:
            java[module.lstrip("/") or "src"][path] = text
    programs = [module for module, texts in java.items() if any(map(_STARTS.search, texts.values()))]
    if len(programs) < 2:
        return Layout({name: ()}, {})
    libraries = {module: texts for module, texts in java.items() if module not in programs}
    sources, left_out = {}, {}
    for module in programs:
        folders = _with_libraries(module, java, libraries)
        if reason := _why_not("\n".join(text for folder in folders for text in java[folder].values())):
            left_out[module] = reason
        else:
            sources[module] = folders
    if not sources:
        return Layout({name: ()}, {})
    used = {folder for folders in sources.values() for folder in folders}
    left_out |= {module: "no service imports it" for module in libraries if module not in used}
    return Layout(dict(zip(_names(list(sources)), sources.values(), strict=True)), left_out)


def find_owners(tables: Schema, sources: Mapping[str, tuple[str, ...]], files: Mapping[str, str]) -> dict[str, str]:
    """A table that is defined outside every module goes to the service whose code names it most often."""
    words: dict[str, dict[str, int]] = {service: defaultdict(int) for service in sources}
    for path, text in files.items() if any(not table.service for table in tables.values()) else ():
        for service in (service for service, folders in sources.items() if lies_under(path, folders)):
            for word in re.findall(r"\w+", text):
                words[service][_plain(word)] += 1
    owners = {}
    for name, table in tables.items():
        uses = {service: counts[_plain(table.sql_name)] for service, counts in words.items()}
        if table.service or any(uses.values()):
            owners[name] = table.service or max(uses, key=lambda service: uses[service])
    return owners


def _plain(word: str) -> str:
    return word.lower().replace("_", "").removesuffix("entity").removesuffix("s")


def _why_not(code: str) -> str | None:
    if _RELATIONAL.search(code):
        return None
    if store := _OTHER_STORE.search(code):
        return f"its data is in {store[1]}, not in SQL tables"
    return None if _TALKS.search(code) and not _PLUMBING.search(code) else "it has no tables and calls no service"


def _with_libraries(
    module: str, java: Mapping[str, Mapping[str, str]], libraries: Mapping[str, Mapping[str, str]]
) -> tuple[str, ...]:
    """A library that imports one that is used, and that no other program could mean, is an adapter of this one."""
    folders = [module]
    for folder in folders:
        imported = _imports(java[folder].values())
        folders += [each for each in libraries if each not in folders and imported & _exports(libraries[each])]
    # Spring finds an adapter by scanning packages, so nothing imports it.
    scanned = [match[1] for text in java[module].values() if _STARTS.search(text) and (match := _PACKAGE.search(text))]
    around = PurePosixPath(module).parent
    for each, texts in libraries.items() if around.parts else ():
        inside = any(name.startswith(f"{package}.") for name in _exports(texts) for package in scanned)
        if each not in folders and inside and PurePosixPath(each).is_relative_to(around):
            folders.append(each)
    return tuple(folders)


def _imports(texts: Iterable[str]) -> set[str]:
    """Classes, and packages with a dot at their end."""
    names = {name for text in texts for name in _IMPORT.findall(text)}
    return names | {name.rpartition(".")[0] for name in names if re.search(r"\.[A-Z]\w*\.\w*$", name)}


def _exports(texts: Mapping[str, str]) -> set[str]:
    packages = {path: match[1] for path, text in texts.items() if (match := _PACKAGE.search(text))}
    return {f"{package}.{end}" for path, package in packages.items() for end in ("", PurePosixPath(path).stem)}


def _names(modules: list[str]) -> list[str]:
    """The shortest that tell them apart: `shop-order-service` and `shop-stock-service` are `order` and `stock`."""
    whole = [re.sub(r"\W+", "-", module) for module in modules]
    last = [PurePosixPath(module).name.replace(".", "-") for module in modules]
    ends = (at + 1 for at, character in enumerate(last[0]) if character == "-" and len(last) > 1)
    shared = max((end for end in ends if all(name.startswith(last[0][:end]) for name in last)), default=0)
    short = [_GENERAL.sub("", name[shared:]) for name in last]
    return next((names for names in (short, last, whole) if all(names) and len(set(names)) == len(names)), modules)
