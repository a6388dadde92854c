"""`open_dataset`: our own file, the parts of an unfinished one, or a file of the paper's authors."""

from pathlib import Path

from kappafold._core.errors import InputError
from kappafold._core.files import PathLike, add_inputs
from kappafold._core.notices import notices
from kappafold._core.stored import stored_kind
from kappafold.micro.dataset.darus import DarusDataset, darus_groups
from kappafold.micro.dataset.dataset import Dataset
from kappafold.micro.dataset.layout import PART_NAMES, parts_folder


def open_dataset(path: PathLike, *, group: str | None = None) -> Dataset:
    """Open a file from `make_dataset`, the finished part of an interrupted one, or one of the authors' files.

    `group` chooses the set in a file of theirs: "train_set" (the default), "val_set" or "benchmark_set".
    """
    path = Path(path)
    parts = [] if path.is_file() else sorted((path if path.is_dir() else parts_folder(path)).glob(PART_NAMES))
    add_inputs(parts)
    if path.is_file() and stored_kind(path) is None and darus_groups(path):
        return DarusDataset(path, group)
    if path.is_dir() and not parts:
        raise InputError(
            f"{path} is a folder, and a dataset is needed. Make one with: micro dataset {path} -o FILE"
        )
    if group is not None:
        raise InputError(f"{path} has no group {group!r}. Only files in the DaRUS layouts have groups.")
    dataset = Dataset(path, parts or [path])
    if len(dataset) < (count := dataset.settings["count"]):
        notices.warning("%s is unfinished: it has %d of %d images.", path, len(dataset), count)
    return dataset
