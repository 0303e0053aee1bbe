"""The arguments, messages and exit statuses of `typedmp stubs`."""

import argparse

from typedmp._cli.stubs import package
from typedmp._cli.stubs.environment import Environment, current_environment
from typedmp._cli.subcommands import Subparsers


def add_parser(subparsers: Subparsers) -> None:
    """Add the `stubs` command."""
    parser = subparsers.add_parser(
        "stubs",
        help="turn the stubs for torch's own modules on or off",
        description="Stubs for torch.utils.data, torch.multiprocessing, torch.distributed, "
        "torch.mps, and CUDA's streams, events and nccl. "
        "They apply to the environment that this command runs in.",
    )
    actions = parser.add_subparsers(title="actions", required=True)
    for name, run, summary in (
        ("install", _install, "turn the stubs on, or bring them up to date"),
        ("status", _status, "exit with status 1 if the stubs are absent or stale"),
        ("uninstall", _uninstall, "remove what install wrote, and nothing else"),
    ):
        actions.add_parser(name, help=summary, description=summary).set_defaults(run=run)


def _install(_: argparse.Namespace) -> int:
    environment = current_environment()
    linked = package.install(environment)
    print(f"installed: {_describe(environment)}")
    if not linked:
        print(
            "Links cannot be made here, so torch's own .pyi files were copied: "
            "they describe this torch until you install again."
        )
    return 0


def _status(_: argparse.Namespace) -> int:
    environment = current_environment()
    fault = package.find_fault(environment)
    print(fault or f"current: {_describe(environment)}")
    return 1 if fault else 0


def _uninstall(_: argparse.Namespace) -> int:
    environment = current_environment()
    removed = package.uninstall(environment)
    print(f"{'removed' if removed else 'absent'}: typedmp's stubs in {environment.site}")
    if kept := package.foreign_files(environment.target):
        print(f"Kept in {environment.target}, since typedmp did not write it: {package.some(kept)}")
    return 0


def _describe(environment: Environment) -> str:
    return f"stubs for torch {environment.torch_version} in {environment.target}"
