"""A PyTorch dataset's rows are known as it stores them, however it is wrapped and whatever it does to them."""

import numpy as np
import pytest

IMAGES = np.random.default_rng(0).integers(256, size=(12, 4, 4), dtype=np.uint8)
LABELS = np.arange(12) % 3


@pytest.fixture
def data(library):
    library("torch")
    from torch.utils import data

    return data


@pytest.fixture
def holding(data):
    class Holding(data.Dataset):
        def __init__(self, **columns):
            vars(self).update(columns)

        def __len__(self):
            return len(IMAGES)

    return Holding


def hashes(dataset, indices):
    from biobank_agent.autofl.harness.watching.torch_datasets import stored_hashes

    return set(stored_hashes(dataset, np.array(indices)).tolist())


def test_the_same_rows_are_known_in_every_layout(data, holding):
    import torch

    plain = holding(labels=np.eye(3)[LABELS], images=IMAGES)
    wanted = hashes(plain, [2, 7])
    assert len(wanted) == 2 and not wanted & hashes(plain, [5, 10])  # which have the same labels
    for dataset, indices in [
        (data.TensorDataset(torch.tensor(IMAGES), torch.tensor(LABELS)), [2, 7]),
        (data.Subset(plain, [7, 0, 2]), [0, 2]),
        (data.ConcatDataset([data.Subset(plain, range(3)), plain, plain]), [2, 10]),
        (holding(inner=plain), [2, 7]),
        (holding(rows=[{"label": 1, "image": image} for image in IMAGES]), [2, 7]),
    ]:
        assert hashes(dataset, indices) == wanted


def test_files_are_known_by_their_paths(holding, tmp_path):
    paths = [tmp_path / f"{number}.png" for number in range(12)]
    for path in paths:
        path.touch()
    pairs = holding(samples=[(str(path), 0) for path in paths])
    assert hashes(pairs, [0, 1]) == hashes(holding(files=paths[::-1]), [11, 10]) != hashes(pairs, [0, 2])


def test_positions_labels_and_bare_names_are_not_taken_for_rows(holding):
    names = [f"{number}.png" for number in range(12)]
    assert not hashes(holding(positions=np.arange(12), labels=LABELS.tolist(), names=names), [0, 1])
