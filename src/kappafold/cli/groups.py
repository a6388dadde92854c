"""Options that several commands share, declared once as the fields of a dataclass."""

from collections.abc import Callable
from dataclasses import is_dataclass
from functools import wraps
from inspect import signature
from typing import Any


def grouped(command: Callable[..., Any]) -> Callable[..., Any]:
    """Show Typer each dataclass parameter of `command` as its fields, and gather their values in it again."""
    own = signature(command).parameters
    groups: dict[str, Any] = {
        name: each.annotation for name, each in own.items() if is_dataclass(each.annotation)
    }
    fields = {name: signature(group).parameters for name, group in groups.items()}
    flat = [each for name in own for each in (fields[name].values() if name in groups else [own[name]])]

    @wraps(command)
    def run(**values: Any) -> Any:
        gathered = {
            name: groups[name](**{field: values.pop(field) for field in fields[name]}) for name in groups
        }
        return command(**values, **gathered)

    run.__annotations__ = {each.name: each.annotation for each in flat}
    parameters = [each.replace(kind=each.KEYWORD_ONLY) for each in flat]
    run.__signature__ = signature(command).replace(parameters=parameters)  # type: ignore[attr-defined]
    return run
