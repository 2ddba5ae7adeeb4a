"""Guards on the Python variables that a traced function reads, which its plan holds as constants.

The function's bytecode says what it reads: each variable, with the attributes and constant
subscripts that follow it, as in `self.settings["temperature"]`.
"""

import dis
import functools
import inspect
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from types import CodeType, FunctionType, MethodType
from typing import Any, Literal, NamedTuple

from zoo.engine import tracing
from zoo.engine.tensors import Tensor

Scope = Literal["global", "enclosing", "local"]


class _Link(NamedTuple):
    key: Any
    is_item: bool

    def follow(self, owner: Any) -> Any:
        """The attribute or item, or None. This runs at every replay, so it runs no user's code."""
        if not self.is_item:
            found = inspect.getattr_static(owner, self.key, None)
            return getattr(owner, self.key, None) if inspect.ismemberdescriptor(found) else found
        if isinstance(owner, dict):
            return owner.get(self.key)
        if isinstance(owner, list | tuple) and self.key in range(-len(owner), len(owner)):
            return owner[self.key]
        return None


class _Path(NamedTuple):
    scope: Scope
    variable: str
    links: tuple[_Link, ...]
    is_assigned: bool


def is_same(old: object, new: object) -> bool:
    """Plain values compare by value, and all else by identity, whatever its `==` does."""
    is_plain = type(old) is type(new) and isinstance(new, int | float | str)
    return old is new or (is_plain and old == new)


def guard_same(read: Callable[[], Iterable[object]]) -> None:
    """Let the plan being traced be replayed only while `read()` gives the same objects."""
    if not tracing.is_tracing():
        return
    held = list(read())

    def is_unchanged() -> bool:
        now = list(read())
        return len(now) == len(held) and all(map(is_same, held, now))

    tracing.guard(is_unchanged)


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
    pending = [(function, tuple(args), dict(kwargs or {}))]
    first = function.__self__ if isinstance(function, MethodType) else None
    seen: set[FunctionType] = set()
    while pending:
        body, arguments = _unwrapped(*pending.pop())
        if body is None or body in seen or (body.__module__ or "").startswith("zoo.engine."):
            continue
        seen.add(body)
        for path in _paths(body.__code__):
            root = _root(body, path, arguments)
            if root is None:
                continue
            if path.links and path.links[0].key in ignored and root() is first:
                continue
            if path.is_assigned and isinstance(root(), int | float):
                continue  # The function's own counter: such side effects are not replayed.
            *owners, last = _guarded(root, path.links)
            helper, _ = _unwrapped(last, (), {})
            if helper is not None and helper.__globals__ is body.__globals__:
                is_method = bool(owners) and hasattr(type(owners[-1]), helper.__name__)
                pending.append((last, (owners[-1],) if is_method else (), {}))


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


def _root(
    function: FunctionType, path: _Path, arguments: Mapping[str, Any]
) -> Callable[[], Any] | None:
    """A reader of the variable that `path` starts at, if it outlives the call."""
    name, enclosing = path.variable, function.__code__.co_freevars
    if path.scope == "global":
        return lambda: function.__globals__.get(name)
    if path.scope == "enclosing" and name in enclosing and function.__closure__:
        cell = function.__closure__[enclosing.index(name)]

        def contents() -> Any:
            try:
                return cell.cell_contents
            except ValueError:  # Not assigned yet.
                return None

        return contents
    value = arguments.get(name)
    # Tensors and containers key the plan themselves.
    is_keyed = isinstance(value, Tensor | dict | list | tuple | None)
    return None if is_keyed or not path.links else lambda: value


def _guarded(root: Callable[[], Any], links: Sequence[_Link]) -> list[Any]:
    """Guard each value along a path, and return them."""

    def read() -> list[Any]:
        values = [root()]
        for link in links:
            values.append(link.follow(values[-1]))
        return values

    guard_same(read)
    return read()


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
