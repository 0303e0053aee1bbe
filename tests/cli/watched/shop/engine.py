from torch.utils.data import DataLoader


def to_device(value):
    if isinstance(value, dict):
        return {key: to_device(each) for key, each in value.items()}
    return value.to("cpu") if hasattr(value, "to") else value


def step(batch, scale=2):
    # then: assert_type(batch["meta"]["width"], Tensor)
    # wrong: batch["meta"]["widht"]
    return batch["image"].sum() * scale


def train(loader: DataLoader):
    total = 0
    for number, batch in enumerate(loader):
        batch = to_device(batch)
        total += step(batch).item()
        # then: assert_type(batch["label"], Tensor)
        # wrong: batch["lable"]
        print(number, total / len(loader.dataset))  # type: ignore[arg-type]


def count(loader):
    # wrong: [each["lable"] for each in loader]
    return sum(len(batch["label"]) for batch in loader)


class Trainer:
    def __init__(self, loader):
        self.loader = loader

    def evaluate(self):
        for batch in self.loader:
            # wrong: batch["lable"]
            print(step(batch))
