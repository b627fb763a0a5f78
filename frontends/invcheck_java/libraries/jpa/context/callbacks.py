"""Lifecycle callbacks, and the fields that auditing fills in."""

from invcheck_ir.expr import FALSE, TRUE, Expr
from invcheck_ir.program import Origin
from invcheck_ir.values import Type
from invcheck_java.interpreter import java
from invcheck_java.interpreter.state.machine import Machine
from invcheck_java.interpreter.state.values import Instance, Unknown, Value
from invcheck_java.libraries.jpa.context import paths
from invcheck_java.libraries.jpa.context.columns import typed
from invcheck_java.libraries.jpa.context.records import cell_of
from invcheck_java.libraries.jpa.context.statements import Database
from invcheck_java.libraries.jpa.metamodel.mapping import Basic, Entity
from invcheck_java.libraries.jpa.metamodel.marks import class_marks, field_marks, method_marks
from invcheck_java.libraries.jpa.metamodel.reading import is_generated
from invcheck_java.libraries.spring.aop import validation
from invcheck_java.libraries.spring.context.application import application

_STAMPED = {"PrePersist": ("CreationTimestamp", "UpdateTimestamp"), "PreUpdate": ("UpdateTimestamp",)}
_AUDITED = {
    "PrePersist": ("CreatedDate", "CreatedBy", "LastModifiedDate", "LastModifiedBy"),
    "PreUpdate": ("LastModifiedDate", "LastModifiedBy"),
}


def call_back(database: Database, entity: Entity, instance: Instance, event: str) -> None:
    """Listeners run before the entity's own methods, and those of a superclass first."""
    m, lineage = database.m, entity.cls.lineage[::-1]
    listeners = [class_marks(cls)("EntityListeners") for cls in lineage]
    audited = any("AuditingEntityListener" in each.values("value") for each in listeners)
    if audited and database.mappings.settings(entity.cls).auditing:
        _fill_in(m, entity, instance, _AUDITED.get(event, ()))
    for listener in (cls for each in listeners for cls in each.classes("value")):
        for method in listener.methods:
            if method_marks(method)(event):
                java.call_method(m, method, java.component_of(m, listener), [instance])
    names = (method.declaration.name for cls in lineage for method in cls.methods if method_marks(method)(event))
    for name in dict.fromkeys(names):
        java.invoke(m, instance, name)
    _fill_in(m, entity, instance, _STAMPED.get(event, ()))
    for field in (each.field for each in entity.attributes if event == "PrePersist" and is_generated(each.field)):
        made = Unknown(f"the generated {entity.name}.{field.declaration.name}", m.span, nullable=False)
        m.write(cell_of(m, instance, field), java.coerce(m, made, field.declaration.type, field.owner))


def _fill_in(m: Machine, entity: Entity, instance: Instance, annotations: tuple[str, ...]) -> None:
    now: Expr | None = None
    for attribute in entity.attributes:
        mark = field_marks(attribute.field)(*annotations)
        value: Value
        if mark.name.endswith("By"):
            auditor = m.local("auditor", lambda: Unknown("the current auditor", m.span, nullable=False))
            value = java.coerce(m, auditor, attribute.field.declaration.type, attribute.field.owner)
        elif mark and isinstance(attribute, Basic):
            now = now or clock(m, f"@{mark.name}")
            value = typed(m, now, attribute.kind, FALSE)
        else:
            continue
        m.write(cell_of(m, instance, attribute.field), value)


def clock(m: Machine, label: str) -> Expr:
    return m.choose(Type.TIMESTAMP, Origin.CLOCK, label)


def validate(database: Database, entity: Entity, instance: Instance) -> None:
    """Bean Validation runs before each INSERT and UPDATE."""
    m = database.m
    app = application(m.environment.classes, entity.cls.service)
    if app.properties.get("spring.jpa.properties.jakarta.persistence.validation.mode") in ("none", "NONE"):
        return
    valid = validation.Validator(m).contents(instance)
    if valid != TRUE and validation.has_validator(m, app):
        m.fail("ConstraintViolationException", paths.witness(m, m.terms.not_(valid)))
