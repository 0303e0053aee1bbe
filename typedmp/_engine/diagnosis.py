"""The errors that say what became of a worker process, and what it had in hand."""

from typedmp._engine.plan import Plan
from typedmp._engine.remote import Remote
from typedmp._errors import WorkerDied, WorkerTimeout


def death_of(remote: Remote, plan: Plan) -> WorkerDied:
    cause = remote.child.cause_of_death()
    text = f"DataLoader {_name(remote)} {cause} {_activity(remote, plan)}."
    if "SIGKILL" in cause:
        text += (
            " The likely cause is that the machine or container ran out of memory:"
            " try fewer workers, a smaller batch_size or a smaller prefetch_factor."
        )
    return WorkerDied(text)


def timeout_of(remote: Remote, plan: Plan) -> WorkerTimeout:
    return WorkerTimeout(
        f"DataLoader timed out after {plan.timeout} seconds, waiting for {_name(remote)}"
        f" {_activity(remote, plan)}. Its stack:\n{remote.child.stack()}"
    )


def _name(remote: Remote) -> str:
    return f"worker {remote.number} (pid {remote.child.pid})"


def _activity(remote: Remote, plan: Plan) -> str:
    task = remote.in_hand
    if not remote.ready:
        return "while starting"
    if task is None:
        return "while loading for an earlier epoch" if remote.abandoned else "while pausing"
    samples = f"sample {remote.sample}" if remote.sample else plan.feed.describe(task.work)
    return f"while loading {samples}" + (", for the second time" if task.attempts > 1 else "")
