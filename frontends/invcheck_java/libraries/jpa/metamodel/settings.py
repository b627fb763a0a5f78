"""What a service's configuration and build file say about Hibernate."""

import re
from dataclasses import dataclass

from invcheck_java.index.classes import Classes
from invcheck_java.libraries.spring.context.application import application

_WORD_BREAK = re.compile(r"(?<=[a-z0-9])(?=[A-Z][a-z0-9])")
_STRICT_MERGE = (3, 4)  # The first Spring Boot with Hibernate 6.6.
_UNIQUE_ONE_TO_ONE = (3, 1)  # And the first with Hibernate 6.2.


@dataclass(frozen=True)
class Hibernate:
    underscores: bool  # Names go from camel case to snake case.
    updates_schema: bool  # It adds the columns that the DDL lacks.
    strict_merge: bool  # Merging an entity whose row is gone throws, and does not insert it.
    strict_delete: bool  # `deleteById` throws where there is no such row.
    unique_one_to_one: bool  # Even an optional one has a unique key.
    lazy_outside: bool  # Lazy loading works after the session has closed.
    auditing: bool

    def physical(self, name: str) -> str:
        name = name.strip('"`[]').replace(".", "_")
        return (_WORD_BREAK.sub("_", name) if self.underscores else name).lower()


def hibernate(classes: Classes, service: str | None) -> Hibernate:
    app = application(classes, service)
    get = app.properties.get
    boot = app.boot_version or ((2,) if app.mentions(r"\bjavax\.persistence\b") else None)
    return Hibernate(
        underscores="StandardImpl" not in (get("spring.jpa.hibernate.naming.physical-strategy") or ""),
        updates_schema=get("spring.jpa.hibernate.ddl-auto") in ("update", "create", "create-drop"),
        strict_merge=boot is not None and boot >= _STRICT_MERGE,
        strict_delete=boot is not None and boot < (3,),
        unique_one_to_one=boot is None or boot >= _UNIQUE_ONE_TO_ONE,
        lazy_outside=get("spring.jpa.properties.hibernate.enable_lazy_load_no_trans") == "true",
        auditing=any("EnableJpaAuditing" in classes.files[path] for path in classes.paths),
    )
