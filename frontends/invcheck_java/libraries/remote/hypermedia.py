"""Spring HATEOAS. Links are only ever rendered, so they have no effect."""

from invcheck_java.interpreter.state.models import Call, Models
from invcheck_java.interpreter.state.values import Instance, Unknown, Value
from invcheck_java.libraries.spring.context.observers import Bystander

MODELS = Models()
_BASES = ("RepresentationModel", "ResourceSupport")
_ON_LINKS = ("add", "addIf", "addAllIf", "removeLinks", "getLink", "getLinks", "getRequiredLink", "hasLink", "hasLinks")


@MODELS.static(" ".join(_BASES), "new")
def _new_model(call: Call) -> None:
    pass


@MODELS.static("WebMvcLinkBuilder ControllerLinkBuilder", "linkTo afford")
def _link(call: Call) -> Value:
    return Bystander("a link")


@MODELS.static("WebMvcLinkBuilder ControllerLinkBuilder", "methodOn")
def _recorder(call: Call) -> Value:
    """A call on it only names a method."""
    return Unknown("a link's target", call.m.span, nullable=False, excused=True)


def on_model(call: Call) -> Value | None:
    """A method that one of the application's classes inherits for its links. None for any other."""
    model = call.receiver
    if not isinstance(model, Instance) or call.name not in _ON_LINKS or not {*_BASES} & {*model.cls.library_supertypes}:
        return None
    return Unknown(f"{call.name}()", call.m.span, nullable=False) if call.name.startswith(("get", "has")) else model
