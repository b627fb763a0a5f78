"""From a model's text to a network: declarations get slots, and each process a compiled copy of its template."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product
from operator import itemgetter

from invcheck_ir.source import Span
from invcheck_timed.model import Model, Template, Text, Transition, mistake, unsupported
from invcheck_timed.network import (
    Assignment,
    ClockReset,
    Condition,
    Edge,
    Network,
    Place,
    Process,
    Query,
    Synchronisation,
)
from invcheck_timed.scopes import MOST_ELEMENTS, Observations, Scope, Symbol, process_name, unknown
from invcheck_timed.syntax import Declaration, Expr, Initialiser, Instance, Name, Number, Parser, Type
from invcheck_timed.terms import LARGEST, Term, apply, constant, within

MOST_PROCESSES = 1000
MOST_CLOCKS = 200


def instantiate(model: Model, changed: Mapping[str, int] | None = None) -> Network:
    """Return the model's network. `changed` gives other values to parameters, named as in `Network.parameters`."""
    try:
        return _Builder(model, changed or {}).network()
    except RecursionError:
        raise unsupported(Span(model.system.span.path), "an expression of hundreds of operators") from None


class _Builder:
    def __init__(self, model: Model, changed: Mapping[str, int]) -> None:
        self.model = model
        self.changed = changed
        self.templates = {template.name: template for template in model.templates}
        self.initial: list[int] = []
        self.variables: dict[int, str] = {}
        self.clocks = ["0"]
        self.channels: list[str] = []
        self.parameters: dict[str, int] = {}
        self.processes: list[Process] = []
        self.scopes: dict[str, Scope] = {}  # By process.
        self.shared = Scope()

    def network(self) -> Network:
        for declaration in Parser(self.model.declarations).declarations():
            self._declare(declaration, self.shared, "")
        declared, listed = Parser(self.model.system).system()
        instances: dict[str, Instance] = {}
        for each in declared:
            if isinstance(each, Declaration):
                self._declare(each, self.shared, "")
            elif instances.setdefault(each.name, each) is not each:
                raise mistake(each.span, f"{each.name} is declared twice", "rename one of them")
        for name in listed:
            for instance in [instances[name.name]] if name.name in instances else self._family(name, list(instances)):
                self._add_process(instance)
        queries = tuple(self._query(text) for text in self.model.queries if not Parser(text).empty)
        return Network(
            tuple(self.processes),
            tuple(self.initial),
            self.variables,
            tuple(self.clocks),
            tuple(self.channels),
            self.parameters,
            queries,
            self.model.system.span.path,
        )

    def _family(self, name: Name, instances: list[str]) -> list[Instance]:
        """Return the processes that a listed template stands for: one for each value of its parameters."""
        if name.name not in self.templates:
            raise unknown("process or template", name.name, [*instances, *self.templates], name.span)
        parameters = Parser(self.templates[name.name].parameters).parameters()
        if not any(each.reference or each.type.name in ("clock", "chan") for each in parameters):
            ranges = [self.shared.allowed(each.type) for each in parameters]
            if math.prod(map(len, ranges)) <= MOST_PROCESSES:
                return [
                    Instance(
                        process_name(name.name, values),
                        name.name,
                        tuple(Number(n, name.span) for n in values),
                        name.span,
                    )
                    for values in product(*ranges)
                ]
        raise mistake(name.span, f"{name.name} needs arguments", f"write `P = {name.name}(...);` and list P instead")

    def _add_process(self, instance: Instance) -> None:
        if instance.template not in self.templates:
            raise unknown("template", instance.template, list(self.templates), instance.span)
        if instance.name in self.scopes:
            raise mistake(instance.span, f"{instance.name} is listed twice", "list each process once")
        if len(self.processes) == MOST_PROCESSES:
            raise unsupported(instance.span, f"more than {MOST_PROCESSES} processes")
        template = self.templates[instance.template]
        scope = self.scopes[instance.name] = self.shared.inner()
        self._pass_arguments(instance, Parser(template.parameters).parameters(), scope)
        for declaration in Parser(template.declarations).declarations():
            self._declare(declaration, scope, f"{instance.name}.")
        numbers = {location.name: n for n, location in enumerate(template.locations)}
        slot = len(self.initial)
        self.initial.append(numbers[template.initial])
        edges = [
            self._edge(transition, n, numbers, chosen)
            for n, transition in enumerate(template.transitions)
            for chosen in scope.choices(Parser(transition.select).selections())
        ]
        places = []
        for n, location in enumerate(template.locations):
            invariant = scope.condition(Parser(location.invariant).condition())
            leaving = tuple(edge for edge in edges if edge.source == n)
            places.append(
                Place(location.name, invariant, location.urgent or location.committed, location.committed, leaving)
            )
        self.processes.append(Process(instance.name, slot, tuple(places), _transition_names(template)))
        current = Term(itemgetter(slot), 0, len(numbers))
        for name, n in numbers.items():  # Only now, since queries see locations and labels do not.
            here = apply("==", [current, constant(n)], instance.span)
            scope.define(name, Symbol("location", (here,)), template.declarations.span)

    def _pass_arguments(self, instance: Instance, parameters: Sequence[Declaration], scope: Scope) -> None:
        if len(parameters) != len(instance.arguments):
            message = f"{instance.template} takes {len(parameters)} arguments, not {len(instance.arguments)}"
            raise mistake(
                instance.span, message, f"its parameters are: {', '.join(p.name for p in parameters) or 'none'}"
            )
        for parameter, argument in zip(parameters, instance.arguments, strict=True):
            by_value = not parameter.reference or "const" in parameter.type.prefixes
            if by_value and not parameter.sizes and parameter.type.name not in ("clock", "chan"):
                value = Number(self.shared.constant(argument), argument.span)
                self._declare(replace(parameter, initialiser=value), scope, f"{instance.name}.")
            else:
                scope.define(parameter.name, self._referred(parameter, argument, scope), parameter.span)

    def _referred(self, parameter: Declaration, argument: Expr, scope: Scope) -> Symbol:
        """Return the clock, channel, variable or part of an array that is passed by reference."""
        kind = _kind(parameter.type)
        if isinstance(argument, Name) and (parameter.reference or kind != "variable"):
            whole = self.shared.lookup(argument)
            given, rest = whole.dimensions[: len(argument.indices)], whole.dimensions[len(argument.indices) :]
            if whole.kind == kind and list(map(len, rest)) == [
                len(_dimension(size, scope)) for size in parameter.sizes
            ]:
                for index in argument.indices:
                    self.shared.constant(index)
                count = math.prod(map(len, rest))
                first = self.shared.offset(argument, replace(whole, dimensions=given)).evaluate(()) * count
                elements = whole.elements[first : first + count]
                return replace(whole, elements=elements, dimensions=rest, first_slot=whole.first_slot + first)
        message = f"this argument does not fit the parameter {parameter.name}"
        raise mistake(argument.span, message, f"pass the name of a {kind} of the same size, by reference (&)")

    def _declare(self, declaration: Declaration, scope: Scope, owner: str) -> None:
        declared, span = declaration.type, declaration.span
        kind = _kind(declared)
        dimensions = tuple(_dimension(size, scope) for size in declaration.sizes)
        if math.prod(map(len, dimensions)) > MOST_ELEMENTS:
            raise unsupported(span, f"an array of more than {MOST_ELEMENTS} elements")
        names = [owner + declaration.name + "".join(f"[{i}]" for i in indices) for indices in product(*dimensions)]
        if "typedef" in declared.prefixes:
            if dimensions or kind != "variable":
                raise unsupported(span, "a typedef of anything but a range of integers")
            symbol = Symbol("type", allowed=scope.allowed(declared))
        elif kind in ("clock", "channel"):
            if declaration.initialiser is not None:
                raise unsupported(span, f"an initial value for a {kind}")
            numbered = self.clocks if kind == "clock" else self.channels
            numbers = tuple(constant(len(numbered) + n) for n in range(len(names)))
            numbered += names
            if len(self.clocks) > MOST_CLOCKS + 1:
                raise unsupported(span, f"more than {MOST_CLOCKS} clocks")
            symbol = Symbol("clock" if kind == "clock" else "channel", numbers, dimensions, prefixes=declared.prefixes)
        else:
            symbol = self._integers(declaration, names, dimensions, scope)
        scope.define(declaration.name, symbol, span)

    def _integers(
        self, declaration: Declaration, names: list[str], dimensions: tuple[range, ...], scope: Scope
    ) -> Symbol:
        fixed, span = "const" in declaration.type.prefixes, declaration.span
        allowed, first_slot = scope.allowed(declaration.type), len(self.initial)
        if declaration.initialiser is not None:
            values = [scope.constant(each) for each in _flattened(declaration.initialiser, dimensions, span)]
        elif fixed:
            raise mistake(span, f"the constant {declaration.name} has no value", "give it one with =")
        else:
            values = [0] * len(names)
        tunable = fixed or isinstance(declaration.initialiser, Number)
        elements = []
        for name, written in zip(names, values, strict=True):
            value = self.changed.get(name, written)
            if value not in allowed:
                message = f"{name} would start at {value}, outside {allowed[0]} to {allowed[-1]}"
                raise mistake(span, message, "widen the range, or give it another value")
            if tunable:
                self.parameters[name] = value
            parameters = frozenset([name] if tunable else [])
            if fixed:
                elements.append(constant(value, parameters))
            else:
                elements.append(Term(itemgetter(len(self.initial)), allowed[0], allowed[-1], parameters=parameters))
                self.variables[len(self.initial)] = name
                self.initial.append(value)
        return Symbol("constant" if fixed else "variable", tuple(elements), dimensions, allowed, first_slot)

    def _edge(self, transition: Transition, number: int, locations: Mapping[str, int], scope: Scope) -> Edge:
        guard = scope.condition(Parser(transition.guard).condition())
        updates = tuple(_update(target, value, scope) for target, value in Parser(transition.assignment).assignments())
        source, target = locations[transition.source], locations[transition.target]
        synchronisation = _synchronisation(transition.synchronisation, guard, scope)
        return Edge(len(self.processes), number, source, target, guard, synchronisation, updates)

    def _query(self, text: Text) -> Query:
        operator, operands = Parser(text).query()
        observed = Observations(len(self.initial), self.scopes)
        terms = tuple(replace(self.shared, observations=observed).term(operand) for operand in operands)
        if observed.asks_deadlock and operator not in ("A[]", "E<>"):
            raise unsupported(text.span, f"deadlock in a query with {operator}")
        return Query(text.text.strip(), operator, terms, tuple(observed.clock_tests), observed.asks_deadlock)


def _kind(declared: Type) -> str:
    if declared.name != "chan" and declared.prefixes & {"urgent", "broadcast"}:
        raise mistake(declared.span, "only a channel can be urgent or broadcast", "write `chan` after that word")
    integer = "constant" if "const" in declared.prefixes else "variable"
    return {"clock": "clock", "chan": "channel"}.get(declared.name, integer)


def _dimension(size: Expr, scope: Scope) -> range:
    if isinstance(size, Name) and (symbol := scope.lookup(size)).kind == "type":
        return symbol.allowed
    if (count := scope.constant(size)) < 1:
        raise mistake(size.span, f"an array cannot have {count} elements", "give it at least one")
    return range(count)


def _flattened(initialiser: Initialiser, dimensions: tuple[range, ...], span: Span) -> list[Expr]:
    if not isinstance(initialiser, tuple) and not dimensions:
        return [initialiser]
    if isinstance(initialiser, tuple) and dimensions and len(initialiser) == len(dimensions[0]):
        return [value for part in initialiser for value in _flattened(part, dimensions[1:], span)]
    raise mistake(span, "the initial value has another shape than what is declared", "give one value for each element")


def _update(target: Name, value: Expr, scope: Scope) -> Assignment | ClockReset:
    symbol, span = scope.lookup(target), target.span
    if symbol.kind == "clock":
        return ClockReset(scope.clock(target), within(scope.term(value), 0, LARGEST, target.name, span))
    if symbol.kind != "variable":
        raise mistake(span, f"the {symbol.kind} {target.name} cannot be assigned", "assign a variable or a clock")
    slot = apply("+", [constant(symbol.first_slot), scope.offset(target, symbol)], span)
    return Assignment(slot, within(scope.term(value), symbol.allowed[0], symbol.allowed[-1], target.name, span))


def _synchronisation(label: Text, guard: Condition, scope: Scope) -> Synchronisation | None:
    parser = Parser(label)
    if parser.empty:
        return None
    channel, sends = parser.synchronisation()
    symbol = scope.lookup(channel)
    if symbol.kind != "channel":
        raise mistake(channel.span, f"{channel.name} is no channel", f"declare it with `chan {channel.name};`")
    urgent, broadcast = "urgent" in symbol.prefixes, "broadcast" in symbol.prefixes
    if guard.clocks and (urgent or (broadcast and not sends)):
        raise unsupported(channel.span, "a clock in the guard of an urgent channel, or of a broadcast's receiver")
    return Synchronisation(scope.element(channel), sends, urgent, broadcast)


def _transition_names(template: Template) -> tuple[str, ...]:
    """Name each transition by its ends. Those with the same ends are numbered from the second."""
    seen: Counter[str] = Counter()
    names = []
    for transition in template.transitions:
        name = f"{transition.source} -> {transition.target}"
        seen[name] += 1
        names.append(name if seen[name] == 1 else f"{name} #{seen[name]}")
    return tuple(names)
