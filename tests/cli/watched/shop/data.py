import torch
from torch.utils.data import DataLoader, Dataset


class Photos(Dataset):
    def __len__(self):
        return 6

    def __getitem__(self, index):
        return {"image": torch.ones(3, 2), "label": index, "name": "a", "meta": {"width": 2}}


def make_loaders():
    train = DataLoader(Photos(), batch_size=4, num_workers=1)
    return train, DataLoader(Photos(), batch_size=2)
