"""`typedmp infer --run`: watches a program, and prints the patch that types its batches."""

import importlib.util
import os
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from typedmp._cli.errors import CommandError
from typedmp._cli.infer.watch import events, program


def print_patch(command: Sequence[str], name: str, batches: int | None) -> int:
    """Run `python COMMAND` and print the patch. Return 1 if the program failed, and else 0."""
    if importlib.util.find_spec("libcst") is None:
        raise CommandError("--run needs LibCST: install typedmp with its extra `infer`")
    if list(command) in ([], ["-m"]):
        raise CommandError("--run needs a script, or -m and a module")
    if command[0] != "-m" and not os.path.exists(command[0]):
        is_option = command[0].startswith("-")
        advice = ": this command's own options go before --run" if is_option else ""
        raise CommandError(f"there is no script {command[0]!r}{advice}")
    from typedmp._cli.infer.patch.make import make

    root, started = Path.cwd().resolve(), time.time()
    run = program.watch(command, root, batches)
    if not any(isinstance(each, events.Gave) for each in run.events):
        troubles = [each.text for each in run.events if isinstance(each, events.Trouble)]
        if troubles:
            raise CommandError(f"looking at the batches failed: {troubles[0]}")
        raise CommandError(f"the program {run.failure or 'ended'} before a loader gave a batch")
    patch = make(run.events, root, name, started)
    sys.stdout.buffer.write(patch.text)
    sys.stdout.buffer.flush()
    notes = patch.notes
    if not patch.text:
        notes.append(f"found nothing to change in the files under {root}")
    if run.failure:
        notes.append(f"the program {run.failure}, so the patch covers only what ran before that")
    for note in notes:
        print(f"typedmp infer: {note}", file=sys.stderr)
    return int(run.failure is not None)
