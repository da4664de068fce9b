"""Finds a step from its name, as in `my_code.py:step`, and a state from its description."""

import ast
import importlib
import re
import sys
from collections.abc import Callable
from math import prod
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from exact_gibbs.errors import FileError, KernelError, suggestion
from exact_gibbs.sampler.frames import raised_at

_DTYPE_AND_SHAPE = re.compile(r"(bool|u?int(?:8|16|32|64)?|float(?:16|32|64)?)(?::(\d+(?:x\d+)*))?")


def load_step(where: str) -> Callable[..., Any]:
    """The function that `file.py:name` or `module:name` stands for. This runs the file.

    The name may be dotted, as in `my_code.py:sampler.step`. As for a script, the file's folder
    joins the import path; a block under `if __name__ == "__main__"` does not run.

    >>> load_step("random:shuffle").__name__
    'shuffle'
    """
    step = _load(where)
    if not callable(step):
        source, _, name = where.rpartition(":")
        raise FileError(f"{name} in {source} is no function, but {step!r:.60}")
    return step  # type: ignore[no-any-return]


def read_like(text: str, size: int) -> Any:
    """A state of `size` values for `like`, from `list`, a dtype and shape, a literal or a name.

    >>> read_like("int8:2x2", 4).dtype, read_like("[0.0, 1.0]", 2)
    (dtype('int8'), [0.0, 1.0])
    """
    if text in ("list", "tuple"):
        return ([None] if text == "list" else (None,)) * size  # None takes any value as it is
    if array := _DTYPE_AND_SHAPE.fullmatch(text):
        shape = [int(side) for side in array[2].split("x")] if array[2] else [size]
        if prod(shape) != size:
            raise KernelError(f"--like has {prod(shape):,} cells, but a state has {size:,} values")
        return np.zeros(shape, array[1])
    if re.search(r":[^\W\d][\w.]*$", text):
        return _load(text)
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError, RecursionError):
        raise KernelError(
            f"cannot read --like {text!r:.60}; give list, a dtype such as int8 or float64:3x3, a "
            "state such as [1.0,-1.0], or a variable as in my_code.py:state"
        ) from None


def _load(where: str) -> Any:
    source, _, name = where.rpartition(":")
    if not source or not all(part.isidentifier() for part in name.split(".")):
        raise FileError(
            f"{where!r} names no function; write the file and the name, as in my_code.py:step"
        )
    is_file = source.endswith(".py") or not all(map(str.isidentifier, source.split(".")))
    if is_file and not Path(source).is_file():
        raise FileError(f"cannot read {source}: there is no such file")
    try:
        found: Any = (
            _run_file(Path(source).resolve()) if is_file else importlib.import_module(source)
        )
    except (Exception, SystemExit) as error:
        line = raised_at(error.__traceback__)
        what = f"{type(error).__name__}: {error}" + f" at {line}" * bool(line)
        raise FileError(
            f"importing {source} raised {what}; "
            'mend that, or move code that runs a chain under if __name__ == "__main__"'
        ) from error
    for part in name.split("."):
        if not hasattr(found, part):
            known = [n for n in dir(found) if n[0] != "_" and callable(getattr(found, n, None))]
            raise FileError(f"{source} has no {name!r}; {suggestion(part, known)}")
        found = getattr(found, part)
    return found


def _run_file(path: Path) -> ModuleType:
    name = f"_sampler_{path.stem.replace('.', '_')}"  # the bare stem could hide another module
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(path)
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    exec(compile(path.read_bytes(), path, "exec"), vars(module))
    return module
