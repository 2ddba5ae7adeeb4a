"""Guards on the Python variables that a traced function reads, which its plan holds as constants.

The function's bytecode says what it reads: each variable, with the attributes and constant
subscripts that follow it, as in `self.settings["temperature"]`.
"""

import dis
import functools
import inspect
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from types import CellType, CodeType, FunctionType, MethodType
from typing import Any, Literal, NamedTuple

from zoo.engine import tracing
from zoo.engine.guards import MISSING, Lookup, are_same
from zoo.engine.tensors import Tensor

Scope = Literal["global", "enclosing", "local"]
_IMMUTABLE_TYPE = 1 << 8  # Py_TPFLAGS_IMMUTABLETYPE


class _Link(NamedTuple):
    key: Any
    is_item: bool

    def follow(self, owner: Any) -> Any:
        """Guard the attribute or item, and return it. No user's code runs, now or at a replay."""
        if not self.is_item:
            return _guarded_attribute(owner, self.key)
        if isinstance(owner, dict):
            return tracing.guard_entry(dict.get, owner, self.key)
        if isinstance(owner, list | tuple):
            return tracing.guard_entry(_item, owner, self.key)
        return MISSING


class _Path(NamedTuple):
    scope: Scope
    variable: str
    links: tuple[_Link, ...]
    is_assigned: bool


def guard_same(read: Callable[[], Iterable[object]]) -> None:
    """Let the plan being traced be replayed only while `read()` gives the same objects."""
    if tracing.is_tracing():
        held = list(read())
        tracing.guard(lambda: are_same(held, list(read())))


def watch(
    function: Callable[..., Any],
    args: Sequence[Any] = (),
    kwargs: Mapping[str, Any] | None = None,
    *,
    ignored: Container[str] = (),
) -> None:
    """Guard what a call is about to read, also in the functions of the same file that it names.

    If it is a method, its object's attributes in `ignored` are left to the caller.
    """
    pending: list[tuple[Any, tuple[Any, ...], dict[str, Any]]] = [
        (function, tuple(args), dict(kwargs or {}))
    ]
    first = function.__self__ if isinstance(function, MethodType) else None
    seen: set[FunctionType] = set()
    while pending:
        body, arguments = _unwrapped(*pending.pop())
        if body is None or body in seen or (body.__module__ or "").startswith("zoo.engine."):
            continue
        seen.add(body)
        for path in _paths(body.__code__):
            variable = _variable(body, path)
            root = variable[0](*variable[1:], MISSING) if variable else arguments.get(path.variable)
            # Tensors and containers among the arguments key the plan themselves.
            if not variable and isinstance(root, Tensor | dict | list | tuple | None):
                continue
            if path.links and path.links[0].key in ignored and root is first:
                continue
            if path.is_assigned and isinstance(root, int | float):
                continue  # The function's own counter: such side effects are not replayed.
            if variable:
                tracing.guard_entry(*variable)
            owner, last = None, root
            for link in path.links:
                owner, last = last, link.follow(last)
            helper, _ = _unwrapped(last, (), {})
            if helper is not None and helper.__globals__ is body.__globals__:
                is_method = bool(path.links) and hasattr(type(owner), helper.__name__)
                pending.append((last, (owner,) if is_method else (), {}))


def _unwrapped(
    function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[FunctionType | None, dict[str, Any]]:
    """The Python function beneath decorators and bindings, and its arguments by name."""
    if isinstance(function, MethodType):
        return _unwrapped(function.__func__, (function.__self__, *args), kwargs)
    if isinstance(function, functools.partial):
        return _unwrapped(function.func, function.args + args, function.keywords | kwargs)
    if not isinstance(function, FunctionType):
        return None, {}
    if wrapped := getattr(function, "__wrapped__", None):
        return _unwrapped(wrapped, args, kwargs)
    names = function.__code__.co_varnames[: function.__code__.co_argcount]
    return function, dict(zip(names, args, strict=False)) | kwargs


def _variable(function: FunctionType, path: _Path) -> tuple[Lookup, object, str] | None:
    """How to read the variable that `path` starts at, if it outlives the call."""
    name, enclosing = path.variable, function.__code__.co_freevars
    if path.scope == "global":
        return dict.get, function.__globals__, name
    if path.scope == "enclosing" and name in enclosing and function.__closure__:
        return _contents, function.__closure__[enclosing.index(name)], name
    return None


def _guarded_attribute(owner: object, name: str) -> Any:
    """Guard each place in which Python looks for the attribute, and return what it would find."""
    if isinstance(owner, type):
        return tracing.guard_entry(_inherited, owner, name)
    kind = type(owner)
    if kind.__flags__ & _IMMUTABLE_TYPE:
        inherited = _inherited(kind, name, MISSING)
    else:
        tracing.guard_entry(getattr, owner, "__class__")
        inherited = tracing.guard_entry(_inherited, kind, name)
    if inspect.ismemberdescriptor(inherited):
        return tracing.guard_entry(getattr, owner, name)
    if inspect.isdatadescriptor(inherited) or not kind.__dictoffset__:
        return inherited
    own = tracing.guard_entry(getattr, owner, "__dict__")
    found = tracing.guard_entry(dict.get, own, name) if isinstance(own, dict) else MISSING
    return inherited if found is MISSING else found


def _inherited(kind: type, name: str, default: object) -> Any:
    for base in kind.__mro__:
        if name in (entries := base.__dict__):
            return entries[name]
    return default


def _item(sequence: Sequence[Any], index: int | str, default: object) -> Any:
    is_inside = isinstance(index, int) and -len(sequence) <= index < len(sequence)
    return sequence[int(index)] if is_inside else default


def _contents(cell: CellType, name: str, default: object) -> Any:
    try:
        return cell.cell_contents
    except ValueError:  # Not assigned yet.
        return default


@functools.lru_cache(maxsize=256)
def _paths(code: CodeType) -> frozenset[_Path]:
    instructions = [i for i in dis.get_instructions(code) if i.opname != "EXTENDED_ARG"]
    assigned = {i.argval for i in instructions if i.opname in ("STORE_GLOBAL", "STORE_DEREF")}
    paths = set()
    for place, instruction in enumerate(instructions):
        op, name = instruction.opname, instruction.argval
        if op in ("LOAD_GLOBAL", "LOAD_DEREF") or "LOAD_FAST" in op:
            scope: Scope = "global" if op == "LOAD_GLOBAL" else "enclosing"
            name = name[-1] if isinstance(name, tuple) else name  # One instruction may load two.
            links = tuple(_links(iter(instructions[place + 1 :])))
            paths.add(_Path("local" if "FAST" in op else scope, name, links, name in assigned))
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            paths.update(path for path in _paths(inner) if path.scope != "local")
    return frozenset(paths)


def _links(following: Iterator[dis.Instruction]) -> Iterator[_Link]:
    for instruction in following:
        if instruction.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            yield _Link(instruction.argval, is_item=False)
            continue
        if instruction.opname not in ("LOAD_CONST", "LOAD_SMALL_INT"):
            return
        use = next(following)
        is_subscript = use.opname == "BINARY_SUBSCR" or use.argrepr == "[]"
        if not is_subscript or not isinstance(instruction.argval, int | str):
            return
        yield _Link(instruction.argval, is_item=True)
