"""Runs examples/ddp.py under torchrun, notes each rank's batches, and sends a signal at a step.

`python -m tests.distributed.watched_example NOTES SIGNAL STEP ARGUMENTS...`
"""

import json
import os
import signal
import sys
from pathlib import Path

import psutil
import torch.distributed as dist

from examples import ddp


def main(notes, name, last_step, *arguments):
    plain_step = ddp.Run.step

    def step(run, points, values):
        number = run.progress["step"] + 1
        with Path(notes, f"rank {dist.get_rank()}").open("a") as file:
            print(json.dumps([number, points.tolist(), values.flatten().tolist()]), file=file)
        loss = plain_step(run, points, values)
        if number == int(last_step):
            dist.barrier()
            if name == "SIGKILL":
                os.kill(os.getpid(), signal.SIGKILL)
            if dist.get_rank() == 1:  # only one rank has heard so far, and so has its worker
                for process in (psutil.Process(), *psutil.Process().children()):
                    process.terminate()
        return loss

    ddp.Run.step = step
    sys.argv[1:] = arguments
    ddp.main()


if __name__ == "__main__":
    main(*sys.argv[1:])
