"""A loader's workers, with all that lasts as long as they do."""

from typedmp._devices import make_transfer
from typedmp._engine.inline import InlineExecutor
from typedmp._engine.plan import Executor
from typedmp._engine.processes import ProcessExecutor
from typedmp._engine.threads import ThreadExecutor
from typedmp._loader.body import LoaderBody
from typedmp._loader.options import Options, stream_of
from typedmp._loader.set_epoch import Relay


class Crew:
    """The workers end when this and any running epoch have been dropped."""

    def __init__(self, options: Options, base_seed: int, lanes: int) -> None:
        self.base_seed = base_seed
        self.lanes = lanes
        pipe_pins = options.kind == "pipe" and stream_of(options.dataset).pins_memory()
        self.tail = make_transfer(
            pin_memory=options.pin_memory or pipe_pins,
            pin_memory_device=options.pin_memory_device,
            device=options.device,
        )
        workers = min(options.num_workers, lanes)
        body = LoaderBody(options, base_seed, lanes, workers)
        self.relay: Relay | None = None
        self.executor: Executor
        if options.placement == "inline":
            self.executor = InlineExecutor(body, seeded=options.seed is not None)
        elif options.placement == "thread":
            self.executor = ThreadExecutor(body, workers)
        else:
            self.executor = ProcessExecutor(body, workers, options.multiprocessing_context)
            # Only now, because starting a worker may move the dataset's tensors to shared memory.
            self.relay = Relay(options.dataset) if options.persistent_workers else None
