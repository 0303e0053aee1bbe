import torch
from torch.utils.data import DataLoader, Dataset, TensorDataset

PAIRS = TensorDataset(torch.ones(4, 2), torch.arange(4))


class Numbers(Dataset):
    def __len__(self):
        return 4

    def __getitem__(self, index):
        return index


def progress(items):
    yield from items


def read_ahead(items):
    waiting = []
    for item in items:
        waiting.append(item)
        yield from waiting[-2:-1]
    yield waiting[-1]


def pairs(loader):
    for early, _ in read_ahead(loader):
        # then: assert_type(early, Tensor)
        print(early)
    correct = 0
    bar = progress(enumerate(loader))
    for _, (x, y) in bar:
        x, y = x.to("cpu"), y.to("cpu")
        # then: assert_type(y, Tensor)
        correct += (y == 1).sum()
    for (x, _), (_, z) in zip(loader, loader, strict=True):
        # then: assert_type(z, Tensor)
        print(x, z, correct)


def reused(loader):
    for first, *rest in loader:
        # then: assert_type(first, Tensor)
        print(first, rest)
    for x, y in loader:
        y = y.numpy()
        # then: assert_type(x, Tensor)
        print(x, y.astype("f4"))
    for batch in loader:
        batch = tuple(each.to("cpu") for each in batch)
        # then: assert_type(batch[0], Tensor)
        print(batch)


def mixed_step(batch):
    x, names, target = batch
    # then: assert_type(x, Tensor)
    # wrong: target["boxs"]
    print(x.sum(), names[0].upper(), target["boxes"].sum())


def indexed_step(batch):
    # then: assert_type(batch[2]["boxes"], Tensor)
    # wrong: batch[2]["boxs"]
    print({key: value.sum() for key, value in batch[2].items()}, batch[-1], *batch)


def wrap(loader, with_loss=False):
    return ("model", 0.5) if with_loss else ("model", loader)


def main():
    dataset = PAIRS
    if not len(PAIRS):
        dataset = Numbers()
    _, wrapped = wrap(DataLoader(dataset, 2))
    pairs(wrapped)
    reused(DataLoader(PAIRS, 3))
    for batch in DataLoader([(torch.ones(2), "a", {"boxes": 1})] * 4, 2):
        mixed_step(batch)
        indexed_step(batch)
    loaders = {"train": DataLoader(Numbers(), 2)}
    for numbers in loaders["train"]:
        # then: assert_type(numbers, Tensor)
        print(numbers, loaders["train"].batch_size)
