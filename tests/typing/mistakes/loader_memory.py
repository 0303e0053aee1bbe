"""Mistakes with SharedList, cached and the large samplers."""

from typedmp import BudgetBatchSampler, LargeRandomSampler, LargeWeightedSampler, SharedList, cached


def writing_to_a_shared_list(records: SharedList[int]) -> None:
    records[0] = 1  # error


def augmentation_for_another_sample(names: list[str]) -> None:
    def brighten(pixels: bytes) -> bytes:
        return pixels

    cached(names).map(brighten)  # error


def length_for_a_dataset() -> None:
    LargeRandomSampler(10**10)  # error


def weights_without_a_count() -> None:
    LargeWeightedSampler([0.5, 0.5])  # error


def samples_in_place_of_their_lengths() -> None:
    BudgetBatchSampler(["a", "bc"], budget=4)  # error
