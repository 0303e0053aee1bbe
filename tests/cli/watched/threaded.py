import threading

import torch
from torch.utils.data import DataLoader


def work(rank):
    for batch in DataLoader([{"rank": torch.tensor(rank)}] * 2, 2):
        # wrong: batch["rnak"]
        print(batch["rank"])


def main():
    thread = threading.Thread(target=work, args=[0])
    thread.start()
    thread.join()
