"""Programs as people write them, for `typedmp infer --run`.

After the patch, each comment that starts with `then:` must pass the checkers as code, and each
that starts with `wrong:` must not.
"""

import objects
import ours
import sequences
import threaded
from shop import engine, usage
from shop.data import make_loaders

if __name__ == "__main__":
    train_loader, val_loader = make_loaders()
    engine.train(train_loader)
    engine.Trainer(val_loader).evaluate()
    engine.count(train_loader)
    for batch in val_loader:
        print(batch["image"].shape)
        # then: assert_type(batch["name"], list[str])
        # wrong: batch["imag"]
    for module in (usage, sequences, objects, ours, threaded):
        module.main()
