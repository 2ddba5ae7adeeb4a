"""The YAML that recipes are written in: version 1.2's plain values, and nothing that expands.

PyYAML alone follows version 1.1, where `1e-3` is text, `no` is false and `010` is 8.
"""

import re
from typing import Any

import yaml

from zoo.errors import ZooError

MAX_BYTES = 64 * 1024
MAX_DEPTH = 8

_TAG = "tag:yaml.org,2002:"
_DIGITS = r"[0-9][0-9_]{0,63}"
_PLAIN_VALUES = {
    "null": r"~|null|",
    "bool": r"true|false",
    "int": rf"[-+]?{_DIGITS}",
    "float": rf"[-+]?({_DIGITS}(\.[0-9]*)?|\.[0-9]+)(e[-+]?[0-9]+)?",
}
_RESOLVERS: dict[str | None, list[tuple[str, re.Pattern[str]]]] = {
    None: [
        (_TAG + kind, re.compile(rf"(?:{form})\Z", re.I)) for kind, form in _PLAIN_VALUES.items()
    ]
}


class _Loader(yaml.SafeLoader):
    yaml_implicit_resolvers = _RESOLVERS
    depth = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        event = self.peek_event()  # type: ignore[no-untyped-call]
        if isinstance(event, yaml.AliasEvent):
            raise _refusal("aliases (*name) are not allowed; write the value out", event)
        if event.tag is not None:
            raise _refusal("tags (!name) are not allowed; write a plain value", event)
        if self.depth > MAX_DEPTH:
            raise _refusal(f"values are nested more than {MAX_DEPTH} deep", event)
        self.depth += 1
        node = super().compose_node(parent, index)
        self.depth -= 1
        return node

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        mapping = {}
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise _refusal("a key must be a plain word", key)
            if key.value in mapping:
                raise _refusal(f"the key '{key.value}' is given twice; keep one", key)
            mapping[key.value] = self.construct_object(value, deep=True)
        return mapping


_Loader.add_constructor(_TAG + "int", lambda _, node: int(node.value.replace("_", "")))


class _Dumper(yaml.SafeDumper):
    yaml_implicit_resolvers = _RESOLVERS

    def ignore_aliases(self, data: Any) -> bool:
        return True


def _refusal(problem: str, at: Any) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=at.start_mark)


def parse_yaml(text: bytes | str, origin: str) -> Any:
    if len(text) > MAX_BYTES:
        raise ZooError(f"{origin} is over {MAX_BYTES // 1024} KiB, so it is not a recipe.")
    try:
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        cause = ", ".join(filter(None, [error.context, error.problem]))
        remedy = " Indent with spaces, not tabs." if "'\\t'" in cause else ""
        raise ZooError(f"{origin}{line}: {cause}.{remedy}") from error
    except yaml.reader.ReaderError as error:
        raise ZooError(
            f"{origin} is not plain text ({error.reason}, at position {error.position}). "
            "Save it as UTF-8."
        ) from error


def dump_yaml(value: Any) -> str:
    return yaml.dump(value, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=1000)
