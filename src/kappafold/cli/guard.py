"""Puts every command under the guard of `_core.files`, by reading its parameters' annotations.

Whatever file a parameter names is an input, unless it is declared with `options.written` or `options.filled`.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any, get_type_hints

import typer

from kappafold._core.files import claim


def guard_commands(app: typer.Typer) -> None:
    """Make each command of `app`, and of the groups below it, claim its outputs before it starts."""
    for command in app.registered_commands:
        command.callback = command.callback and _guarded(command.callback)
    for group in app.registered_groups:
        if group.typer_instance:
            guard_commands(group.typer_instance)


def _guarded(command: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(command)
    def run(**arguments: Any) -> Any:
        inputs: list[Any] = []
        outputs: list[Any] = []
        for name, hint in get_type_hints(command, include_extras=True).items():
            value, declared = arguments.get(name), getattr(hint, "__metadata__", [None])[0]
            paths = value if isinstance(value, list) else [value]
            if not getattr(declared, "writable", False):
                inputs += paths
            elif not getattr(declared, "dir_okay", True):
                outputs += paths
        with claim(*outputs, inputs=inputs, force=arguments.get("force", False)):
            return command(**arguments)

    return run
