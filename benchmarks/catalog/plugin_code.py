"""Run a plugin's source, and the files beside it that it imports, without needing them on disk."""

import ast
import builtins
import hashlib
import json
import sys
import traceback
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from importlib.util import resolve_name
from itertools import accumulate
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from adaprl.training import DivergedError
from benchmarks.errors import UserError

_PREFIX = "adaprl_plugin_"
_OUR_PACKAGES = ("adaprl", "benchmarks", "data_prep")  # in a clone, they lie beside a plugin


def imported_files(plugin: Path, source: str) -> dict[str, str]:
    """Return the text of each file that a plugin imports from its folder, by relative path.

    Imports inside functions count, and so do those of the imported files.
    """
    found: dict[str, str] = {}
    pending = [(plugin.name, source)]
    while pending:
        for name in _imported_names(*pending.pop()):
            stem = name.replace(".", "/")
            files = (f"{stem}/__init__.py", f"{stem}.py")
            file = next((each for each in files if (plugin.parent / each).is_file()), None)
            if file and file not in (plugin.name, *found) and not _is_ours(name):
                found[file] = (plugin.parent / file).read_text(encoding="utf-8-sig")
                pending.append((file, found[file]))
    return found


def _imported_names(file: str, source: str) -> Iterator[str]:
    """Yield every module that a file's import statements could load, parent packages included."""
    for node in ast.walk(ast.parse(source, file)):
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            package = ".".join(Path(file).parent.parts)
            if node.level > len(Path(file).parent.parts):
                continue  # it fails if it is ever run
            module = resolve_name("." * node.level + (node.module or ""), package)
            names = [f"{module}.{alias.name}" for alias in node.names]
        else:
            continue
        for name in names:
            yield from accumulate(name.split("."), "{}.{}".format)


def _is_ours(module: str) -> bool:
    return module.partition(".")[0] in _OUR_PACKAGES


def digest(source: str, imported: Mapping[str, str]) -> str:
    text = source + (json.dumps(imported, sort_keys=True) if imported else "")
    return hashlib.sha256(text.encode()).hexdigest()


def run_source(file: str, source: str, imported: Mapping[str, str]) -> ModuleType:
    """Run a plugin, and return its module."""
    with blame(file):
        return _Modules(_PREFIX + digest(source, imported), imported).run("", file, source)


class _Modules:
    """One plugin's modules. No other plugin, or other version of this one, can see them."""

    def __init__(self, root: str, files: Mapping[str, str]) -> None:
        self.root, self.files = root, files
        self.loaded: dict[str, ModuleType] = {}
        self.sources = {  # a folder without __init__.py is an empty package
            folder.as_posix().replace("/", "."): f"{folder.as_posix()}/__init__.py"
            for file in files
            for folder in Path(file).parents[:-1]
        }
        self.sources |= {
            file.removesuffix(".py").replace("/", "."): file
            for file in files
            if not file.endswith("/__init__.py")
        }

    def run(self, name: str, file: str, source: str) -> ModuleType:
        # Dataclasses and pickle look a class's module up in sys.modules.
        module = ModuleType(f"{self.root}.{name}".removesuffix("."))
        self.loaded[name] = sys.modules[module.__name__] = module
        if self.files:
            vars(module)["__builtins__"] = vars(builtins) | {
                "__import__": partial(self._import, file)
            }
        exec(compile(source, file, "exec"), vars(module))
        return module

    def _load(self, name: str) -> ModuleType:
        parent, _, child = name.rpartition(".")
        package = self._load(parent) if parent else None
        if name not in self.loaded:
            file = self.sources[name]
            module = self.run(name, file, self.files.get(file, ""))
            if package:
                setattr(package, child, module)
        return self.loaded[name]

    def _import(
        self,
        file: str,
        name: str,
        globals: Any = None,
        locals: Any = None,
        fromlist: Sequence[str] | None = (),
        level: int = 0,
    ) -> ModuleType:
        name = resolve_name("." * level + name, ".".join(Path(file).parent.parts))
        if name not in self.sources:
            return builtins.__import__(name, globals, locals, fromlist or ())
        module = self._load(name)
        for child in fromlist or ():
            if f"{name}.{child}" in self.sources and not hasattr(module, child):
                self._load(f"{name}.{child}")
        return module if fromlist else self._load(name.partition(".")[0])


@contextmanager
def blame(file: str, name: str = "") -> Iterator[None]:
    """Turn whatever a plugin raises, `sys.exit` too, into a `UserError` with its file and line."""
    try:
        yield
    except (UserError, DivergedError, MemoryError, torch.OutOfMemoryError):
        raise
    except (Exception, SystemExit) as error:
        lines = [
            f" at line {line} of {frame.f_code.co_filename}".removesuffix(f" of {file}")
            for frame, line in traceback.walk_tb(error.__traceback__)
            if frame.f_globals.get("__name__", "").startswith(_PREFIX)
        ]
        who = f"{name} in {file}" if name else file
        cause = f"{type(error).__name__}: {error}"
        raise UserError(f"{who} failed{lines[-1] if lines else ''}: {cause}") from None
