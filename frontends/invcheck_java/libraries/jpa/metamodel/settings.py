"""What a service's configuration and build file say about Hibernate."""

import re
from dataclasses import dataclass

from invcheck_java.index.builds import Builds, ClassPath, Version
from invcheck_java.index.classes import Classes
from invcheck_java.libraries.spring.context.application import Application, application

PROPERTIES = "spring.jpa.properties."
_MODELLED = """org.hibernate.flushMode hibernate.check_nullability hibernate.enable_lazy_load_no_trans hibernate.cache.*
    hibernate.javax.cache.* hibernate.hbm2ddl.auto jakarta.persistence.validation.mode javax.persistence.validation.mode
    jakarta.persistence.sharedCache.mode javax.persistence.sharedCache.mode"""
MODELLED_SETTINGS = " ".join(f"{PROPERTIES}{each}" for each in _MODELLED.split())
_WORD_BREAK = re.compile(r"(?<=[a-z0-9])(?=[A-Z][a-z0-9])")
# The Hibernate that each Spring Boot brings, at the releases where the model differs. The newest comes first.
_HIBERNATE_OF_BOOT = {(4,): (7, 1), (3, 4): (6, 6), (3, 1): (6, 2), (3,): (6, 1), (): (5, 6)}
_USUAL_HIBERNATE = (6, 4)  # With no build file, and no sign of an old one.
_VALIDATORS = ("spring-boot-starter-validation", "hibernate-validator", "bval*")
_CACHES = (
    "hibernate-jcache",
    "hibernate-ehcache",
    "hibernate-infinispan",
    "hazelcast-hibernate*",
    "redisson-hibernate*",
)


@dataclass(frozen=True)
class Hibernate:
    version: Version
    underscores: bool  # Names go from camel case to snake case.
    spring_names: bool  # A join table is named after its owner and the attribute, and not after both ends.
    updates_schema: bool  # It adds the columns that the DDL lacks.
    strict_delete: bool  # `deleteById` throws where there is no such row.
    lazy_outside: bool  # Lazy loading works after the session has closed.
    auditing: bool
    flush_mode: str
    validates: bool  # Bean Validation runs before each write.
    checks_nullability: bool  # Hibernate itself refuses a null where the mapping does.
    caches: str  # Which entities the second-level cache holds: "NONE", "ALL" or those marked, "ENABLE_SELECTIVE".

    @property
    def strict_merge(self) -> bool:
        """Whether merging an entity whose row is gone throws, and does not insert it."""
        return self.version >= (6, 6)

    @property
    def unique_one_to_one(self) -> bool:
        """Whether even an optional one has a unique key."""
        return self.version >= (6, 2)

    def physical(self, name: str) -> str:
        name = name.strip('"`[]').replace(".", "_")
        return (_WORD_BREAK.sub("_", name) if self.underscores else name).lower()


def hibernate(classes: Classes, service: str | None) -> Hibernate:
    app = application(classes, service)
    path = Builds(classes.files).class_path(app.paths)
    boot = path.boot_version or ((2,) if app.mentions(r"\bjavax\.persistence\b") else None)
    validates = _has_validator(app, path) and _setting(app, "persistence.validation.mode") != "NONE"
    schema_action = (
        app.properties.get("spring.jpa.hibernate.ddl-auto") or _setting(app, "hibernate.hbm2ddl.auto")
    ).upper()
    implicit = app.properties.get("spring.jpa.hibernate.naming.implicit-strategy") or "Spring"
    return Hibernate(
        version=path.version("hibernate-core") or _version_with(boot),
        underscores="StandardImpl" not in (app.properties.get("spring.jpa.hibernate.naming.physical-strategy") or ""),
        spring_names=not implicit.startswith("org.hibernate"),
        updates_schema=schema_action in ("UPDATE", "CREATE", "CREATE-DROP")
        or (not schema_action and app.properties.get("spring.jpa.generate-ddl") == "true"),
        strict_delete=boot is not None and boot < (3,),
        lazy_outside=_setting(app, "hibernate.enable_lazy_load_no_trans") == "TRUE",
        auditing=any("EnableJpaAuditing" in classes.files[each] for each in classes.paths),
        flush_mode=_setting(app, "org.hibernate.flushMode") or "AUTO",
        validates=validates,
        checks_nullability=(_setting(app, "hibernate.check_nullability") or str(not validates).upper()) == "TRUE",
        caches=_cache_mode(app, path),
    )


def _setting(app: Application, key: str) -> str:
    """A property of the persistence unit in upper case, or "" if it is not set."""
    prefixes = ("jakarta.", "javax.") if key.startswith("persistence.") else ("",)
    return next(filter(None, (app.properties.get(f"{PROPERTIES}{each}{key}") for each in prefixes)), "").upper()


def _version_with(boot: Version | None) -> Version:
    if boot is None:
        return _USUAL_HIBERNATE
    return next(version for first, version in _HIBERNATE_OF_BOOT.items() if boot >= first)


def _has_validator(app: Application, path: ClassPath) -> bool:
    """Code that uses the annotations, where the build does not name their API alone, has both from some library."""
    brought_by_web = path.boot_version is not None and path.boot_version < (2, 3) and path.has("*-starter-web*")
    if path.has(*_VALIDATORS) or brought_by_web:
        return True
    return not path.has("*validation-api") and app.mentions(
        r"\b(jakarta|javax)\.validation\b|@(NotNull|NotBlank|Min)\b"
    )


def _cache_mode(app: Application, path: ClassPath) -> str:
    switch = _setting(app, "hibernate.cache.use_second_level_cache")
    provided = switch == "TRUE" or bool(_setting(app, "hibernate.cache.region.factory_class")) or path.has(*_CACHES)
    if switch == "FALSE" or not provided:
        return "NONE"
    mode = _setting(app, "persistence.sharedCache.mode")
    return {"NONE": "NONE", "ALL": "ALL", "DISABLE_SELECTIVE": "ALL"}.get(mode, "ENABLE_SELECTIVE")
