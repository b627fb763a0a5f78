"""What a request brings besides its parameters: the current user, headers, and what filters left on the thread."""

import re

from invcheck_ir.expr import TRUE, Expr
from invcheck_java.entries.entry import further_input
from invcheck_java.index.classes import Field, JavaClass, Kind
from invcheck_java.interpreter import java
from invcheck_java.interpreter.state.machine import Machine
from invcheck_java.interpreter.state.models import Call, Models, UnmodelledError
from invcheck_java.interpreter.state.values import NULL, Cell, Instance, Object, Scalar, Unknown, Value
from invcheck_java.libraries.spring.aop import advice
from invcheck_java.libraries.spring.context import beans
from invcheck_java.syntax import tree

MODELS = Models()
USER_TYPES = (
    *("Principal", "Authentication", "UserDetails", "User", "Jwt", "OAuth2User", "OidcUser", "JwtAuthenticationToken"),
    *("OAuth2AuthenticationToken", "UsernamePasswordAuthenticationToken"),
)
REQUEST_TYPES = ("HttpServletRequest", "ServletRequest", "WebRequest", "NativeWebRequest", "HttpSession")
_STRING = tree.TypeName("String")
_TEXTS = ("getHeader", "getParameter", "getClaimAsString", "getEmail", "getPreferredUsername")
_Path = tuple[str | int, ...]


class Supplied(Object):
    """An object that comes with the request. Each thing that is asked of it is an input, or else one unknown."""

    kind = "Supplied"

    def __init__(self, path: _Path, context: JavaClass, element: tree.TypeName = tree.OBJECT) -> None:
        self.path, self.context, self.element = path, context, element

    def is_a(self, m: Machine, kind: Kind) -> Expr:
        return TRUE if kind in (*USER_TYPES, *REQUEST_TYPES, "Map", "Object") else super().is_a(m, kind)

    def changes(self, m: Machine, key: str) -> Cell:
        return m.local((self.path, key), Cell)

    def part(self, m: Machine, name: str, declared: tree.TypeName, nullable: bool = False) -> Value:
        if declared.simple != "Object":
            return further_input(m, (*self.path, name), declared, self.context)
        label = ".".join(map(str, (*self.path, name)))
        return m.shared(label, lambda: Unknown(label, m.span, nullable=nullable))


def current_user(m: Machine, name: str = "currentUser") -> Supplied:
    """It is named after the first parameter that holds it, if any does."""
    return m.shared("current user", lambda: Supplied((name,), m.context))


@MODELS.static("SecurityContextHolder", "getContext")
def _security_context(call: Call) -> Value:
    return current_user(call.m)


@MODELS.provider(" ".join(REQUEST_TYPES))
def _request(m: Machine) -> Value:
    return Supplied(("httpRequest",), m.context)


@MODELS.static("RequestContextHolder", "getRequestAttributes currentRequestAttributes")
def _request_attributes(call: Call) -> Value:
    return _request(call.m)


def _key(call: Call) -> str | None:
    """The constant that a call asks for, as it can stand in an input's name."""
    first = call[0] if call.arguments else None
    constant = first.constant if isinstance(first, Scalar) else None
    return None if constant is None else re.sub(r"\W", "_", str(constant))


@MODELS.method("Supplied", "getAuthentication getUserPrincipal getToken")
def _user(call: Call, supplied: Supplied) -> Value:
    return current_user(call.m)


@MODELS.method("Supplied", "getName getUsername getSubject getRemoteUser")
def _user_name(call: Call, supplied: Supplied) -> Value:
    return current_user(call.m).part(call.m, "name", _STRING)


@MODELS.method("Supplied", "getRequest getSession getClaims getAttributes getTokenAttributes")
def _view(call: Call, supplied: Supplied) -> Value:
    return supplied


@MODELS.method("Supplied", "isAuthenticated containsKey")
def _has(call: Call, supplied: Supplied) -> Value:
    return supplied.part(call.m, f"has_{_key(call)}" if call.arguments else "authenticated", tree.TypeName("boolean"))


@MODELS.method("Supplied", "setAttribute removeAttribute put remove")
def _keep(call: Call, supplied: Supplied) -> None:
    if (key := _key(call)) is None:
        raise UnmodelledError
    call.m.write(supplied.changes(call.m, key), call[1] if len(call.arguments) > 1 else NULL)


@MODELS.method("Supplied", "*")
def _ask(call: Call, supplied: Supplied) -> Value:
    m, key = call.m, _key(call)
    if call.name.startswith(("put", "clear", "compute", "merge", "forEach")):
        raise UnmodelledError
    if call.arguments and key is None:
        return Unknown(f"{supplied.path[0]}.{call.name}()", m.span)
    if key == "sub":
        return _user_name(call, supplied)
    declared = _STRING if call.name in _TEXTS else supplied.element if key else tree.OBJECT
    name = key or call.name.removeprefix("get")
    brought = supplied.part(m, name if key else name[0].lower() + name[1:], declared, call.name == "getAttribute")
    return m.merge([*supplied.changes(m, name).content, (TRUE, brought)])


@MODELS.method("Supplied", "getPrincipal")
def _principal(call: Call, supplied: Supplied) -> Value:
    """An object of the application's own class for users, if it has one."""
    m, user = call.m, current_user(call.m)
    classes = beans.running(m).mentioning(r"\b(UserDetails|OAuth2User|OidcUser)\b")
    own = [
        cls
        for cls in classes
        if cls.concrete and {"UserDetails", "OAuth2User", "OidcUser"} & set(cls.library_supertypes)
    ]
    if len(own) == 1:
        return further_input(m, (*user.path, "principal"), tree.TypeName(own[0].name), own[0])
    return user.part(m, "principal", tree.OBJECT)


def fill_thread_local(m: Machine, holder: Instance, field: Field) -> None:
    """A ThreadLocal that a filter or an aspect may have set holds an input, such as the user's id."""
    variable, owner = field.declaration, field.owner
    if not variable.type.simple.endswith("ThreadLocal") or m.setting_up or field not in holder.fields:
        return
    filled: set[Field] = m.local("thread locals", set)
    if field not in filled:
        filled.add(field)
        app = beans.running(m)
        setters = (*advice.interceptors(app), *app.mentioning(r"@Aspect\b"))
        if any(owner.name in app.classes.files[cls.file.path] for cls in setters):
            with m.under(TRUE):
                value = further_input(m, (owner.name, variable.name), variable.type.argument(0), owner)
                java.invoke(m, m.read(holder.fields[field]), "set", value)
