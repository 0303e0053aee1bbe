"""Builds, inspects and removes the `torch-stubs` package.

It is a partial stub package (PEP 561) that holds our stubs and a link to each of torch's own .pyi
files: without the links, pyright no longer sees those files and most of torch loses its types.

A manifest records every file written, and only a file that still matches it is ever deleted. The
package is built, and taken apart, under another name, so checkers see all of it or none.
"""

import hashlib
import json
import os
import shutil
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path

from typedmp._cli.stubs.environment import PACKAGE, Environment

_MANIFEST = "typedmp-manifest.json"
_BUILDING = ".typedmp-stubs-building"
_REMOVING = ".typedmp-stubs-removing"
_ADVICE = "run `typedmp stubs install`"


@dataclass(frozen=True)
class _Manifest:
    torch: str
    typedmp: str
    files: dict[str, str]
    """The fingerprint of each file, by its path in the package."""


def install(environment: Environment) -> bool:
    """Write the package afresh. Return whether torch's files could be linked, and not copied."""
    if conflict := _find_conflict(environment):
        raise FileExistsError(conflict)
    _remove_leftovers(environment)
    building = environment.site / _BUILDING
    try:
        linked = _build(environment, building)
        _discard(environment.target)
        building.rename(environment.target)
    finally:
        shutil.rmtree(building, ignore_errors=True)
    return linked


def uninstall(environment: Environment) -> bool:
    """Remove every file that `install` wrote. Return whether the stubs were installed."""
    _remove_leftovers(environment)
    target = environment.target
    manifest = _read_manifest(target)
    if manifest is None:
        return False
    if not foreign_files(target):
        _discard(target)
        return True
    # The manifest goes last, so that an interrupted removal can be finished.
    for name in [*_own_files(target, manifest), _MANIFEST]:
        (target / name).unlink()
        for folder in Path(name).parents[:-1]:
            if not any((target / folder).iterdir()):
                (target / folder).rmdir()
    return True


def find_fault(environment: Environment) -> str | None:
    """Say why checkers do not see the stubs that `install` would write now, if they do not."""
    if conflict := _find_conflict(environment):
        return f"conflict: {conflict}"
    manifest = _read_manifest(environment.target)
    if manifest is None:
        return f"absent: no stubs in {environment.site}; {_ADVICE}"
    for name, then, now in (
        ("torch", manifest.torch, environment.torch_version),
        ("typedmp", manifest.typedmp, environment.typedmp_version),
    ):
        if then != now:
            return f"stale: installed with {name} {then}, which is now {now}; {_ADVICE}"
    # Editable installs and nightly builds change their files under the same version.
    wanted = {**_torch_stubs(environment), **_our_stubs(environment)}
    if outdated := [
        name
        for name in sorted(wanted.keys() | manifest.files.keys())
        if name not in wanted or not _same_content(wanted[name], environment.target / name)
    ]:
        return f"stale: missing or out of date: {some(outdated)}; {_ADVICE}"
    return None


def foreign_files(target: Path) -> list[str]:
    """List the files at `target` that we did not write, or that have changed since."""
    if target.is_symlink() or target.is_file():
        return [target.name]
    manifest = _read_manifest(target)
    own = {*_own_files(target, manifest), _MANIFEST} if manifest else set[str]()
    return [name for name in _files_in(target) if name not in own]


def some(names: list[str]) -> str:
    """Name the first of several files, and count the rest."""
    return names[0] if len(names) == 1 else f"{names[0]} and {len(names) - 1} more"


def _find_conflict(environment: Environment) -> str | None:
    # Checkers disagree on which of two stub packages wins, so one elsewhere on the path counts too.
    elsewhere = (folder / PACKAGE for folder in environment.search_path)
    unmanaged = (target for target in elsewhere if _read_manifest(target) is None)
    for target in (environment.target, *unmanaged):
        if foreign := foreign_files(target):
            return (
                f"{target} holds files that typedmp did not write, or that were edited "
                f"({some(foreign)}); uninstall or move them, then {_ADVICE}"
            )
    return None


def _build(environment: Environment, folder: Path) -> bool:
    ours = _our_stubs(environment)
    sources = {**_torch_stubs(environment), **ours}
    linked = True
    for name, source in sources.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if linked and name not in ours:
            linked = _try_link(path, source)
        # Ours are always copies, so that they outlive an upgrade or removal of typedmp.
        if not path.is_symlink():
            shutil.copyfile(source, path)
    manifest = _Manifest(
        torch=environment.torch_version,
        typedmp=environment.typedmp_version,
        files={name: _fingerprint(folder / name) for name in sources},
    )
    (folder / _MANIFEST).write_text(json.dumps(asdict(manifest), indent=1), encoding="utf-8")
    return linked


def _try_link(link: Path, source: Path) -> bool:
    try:
        # Relative, so that it survives when the environment is moved or mounted elsewhere.
        link.symlink_to(os.path.relpath(source.resolve(), link.parent.resolve()))
    except (OSError, NotImplementedError, ValueError):  # ValueError: on another Windows drive
        return False
    return True


def _discard(target: Path) -> None:
    if target.exists():
        shutil.rmtree(target.rename(target.with_name(_REMOVING)))


def _remove_leftovers(environment: Environment) -> None:
    for name in (_BUILDING, _REMOVING):
        if (environment.site / name).exists():
            shutil.rmtree(environment.site / name)


def _our_stubs(environment: Environment) -> dict[str, Path]:
    if not (environment.shipped / "py.typed").is_file():
        raise FileNotFoundError(f"no stubs in {environment.shipped}; reinstall typedmp")
    return _by_name(
        environment.shipped, [environment.shipped / "py.typed", *environment.shipped.rglob("*.pyi")]
    )


def _torch_stubs(environment: Environment) -> dict[str, Path]:
    return _by_name(environment.torch, environment.torch.rglob("*.pyi"))


def _files_in(folder: Path) -> list[str]:
    paths = folder.rglob("*") if folder.is_dir() else ()
    return list(_by_name(folder, (path for path in paths if path.is_symlink() or path.is_file())))


def _by_name(folder: Path, paths: Iterable[Path]) -> dict[str, Path]:
    return {path.relative_to(folder).as_posix(): path for path in sorted(paths)}


def _own_files(target: Path, manifest: _Manifest) -> list[str]:
    recorded = (name for name in _files_in(target) if name in manifest.files)
    return [name for name in recorded if _fingerprint(target / name) == manifest.files[name]]


def _fingerprint(path: Path) -> str:
    if path.is_symlink():
        return f"link:{path.readlink()}"
    return f"sha256:{hashlib.sha256(path.read_bytes()).hexdigest()}"


def _same_content(source: Path, installed: Path) -> bool:
    return installed.is_file() and installed.read_bytes() == source.read_bytes()


def _read_manifest(target: Path) -> _Manifest | None:
    """Return None unless `target` is a folder of ours. A damaged manifest proves nothing."""
    if target.is_symlink() or not os.path.isfile(target / _MANIFEST):
        return None
    try:
        fields = json.loads((target / _MANIFEST).read_bytes())
        return _Manifest(fields["torch"], fields["typedmp"], dict(fields["files"]))
    except (ValueError, KeyError, TypeError):
        return None
