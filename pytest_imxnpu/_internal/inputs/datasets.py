"""A labelled set: samples, and the right answer for each."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError
from ..graph.model import Graph
from .annotations import Annotated, read_coco, read_yolo, yolo_files
from .arrays import positions_by_name, stacked
from .classes import Classes
from .files import ARRAY_SUFFIXES, PICTURE_SUFFIXES, find_files, is_hidden, read_arrays
from .images import Images
from .samples import Reader, Resolve, Samples, load_samples
from .tables import folded, read_label_table

_TABLES = (".csv", ".tsv")
_LABEL_KEYS = ("labels", "label", "y", "y test", "targets", "target", "classes")


@dataclass(frozen=True)
class Dataset:
    """`answers` holds a class number, or boxes, for each sample. `how` says where they came from."""

    samples: Samples
    answers: Sequence[int] | Sequence[Annotated]
    how: str


def load_dataset(
    dataset: Any, labels: Any, graph: Graph, classes: Classes, resolve: Resolve, *, boxes: bool
) -> Dataset:
    """`dataset` is a folder or a label file, perhaps inside `Images`. With `labels`, it is only the inputs."""
    settings = dataset if isinstance(dataset, Images) else None
    if labels is not None and not isinstance(labels, str | os.PathLike):
        return _with_values(load_samples(dataset, graph, resolve), labels, classes, "labels", boxes=boxes)
    if not isinstance(dataset, Images | str | os.PathLike):
        raise InputError("dataset must be a folder or a label file. For arrays, pass their class numbers as labels=.")
    place = resolve(settings.path if settings else dataset)
    label_path = None if labels is None else resolve(labels)
    if label_path is None and place.suffix.lower() == ".npz" and place.is_file():
        return _from_archive(place, graph, classes, boxes=boxes)
    if label_path and label_path.suffix.lower() == ".npy":
        samples = load_samples(dataset, graph, resolve)
        return _with_values(samples, read_arrays(label_path), classes, str(label_path), boxes=boxes)
    if label_path is None and place.is_file():
        place, label_path = _pictures_for(place), place
    if label_path and not label_path.exists():
        raise InputError(f"{label_path}: no such file or folder.")
    files = find_files(place, PICTURE_SUFFIXES if boxes or settings else PICTURE_SUFFIXES + ARRAY_SUFFIXES)
    label_path = label_path or _label_file_in(place, (".json",) if boxes else _TABLES)
    read: Any = _boxes if boxes else _classes
    answers, how = read(place, files, label_path, classes)
    samples = Samples(Reader(graph, resolve).files({name: files[name] for name in answers}, settings))
    if len(samples) != len(answers):
        raise InputError(f"{place}: some of its files hold several samples, but each file has one label.")
    unlabelled = f"{len(files) - len(answers)} files without a label left out" if len(files) > len(answers) else ""
    return Dataset(samples, list(answers.values()), "; ".join(filter(None, (*how, unlabelled))))


def _pictures_for(label_file: Path) -> Path:
    """COCO keeps annotations/instances_val2017.json apart from val2017/."""
    if label_file.suffix.lower() not in (*_TABLES, ".txt", ".json"):
        raise InputError(f"{label_file}: a label file is CSV, COCO JSON or .npz. For YOLO labels, give their folder.")
    if label_file.parent.name.lower() not in ("annotations", "labels"):
        return label_file.parent
    above, split = label_file.absolute().parent.parent, label_file.stem.rpartition("_")[2]
    return next((folder for folder in (above / split, above / "images" / split) if folder.is_dir()), above)


def _label_file_in(folder: Path, suffixes: Sequence[str]) -> Path | None:
    listed = sorted(folder.iterdir()) if folder.is_dir() else []
    found = [file for file in listed if file.suffix.lower() in suffixes and not is_hidden(file.name)]
    if len(found) > 1:
        raise InputError(f"{folder}: both {found[0].name} and {found[1].name} could hold the labels. Pass labels=.")
    return next(iter(found), None)


def _classes(
    place: Path, files: dict[str, Path], table: Path | None, classes: Classes
) -> tuple[dict[str, int], tuple[str, ...]]:
    if table and (table.is_dir() or table.suffix.lower() == ".json"):
        raise InputError(f"{table}: these look like boxes, but the model is no detector that is known. Pass decoder=.")
    if table:
        labels = read_label_table(table, files)
    else:
        folders = {name: name.split("/")[0] for name in files if "/" in name}
        labels = {name: (folder, str(place / folder)) for name, folder in folders.items()}
    if not labels:
        raise InputError(f"{place}: it has no labels. Sort it into a folder for each class, or pass labels=, a CSV.")
    numbers, how = classes.number_all(labels.values())
    return dict(zip(labels, numbers, strict=True)), (table.name if table else "class folders", how)


def _boxes(
    place: Path, files: dict[str, Path], labels: Path | None, classes: Classes
) -> tuple[dict[str, Annotated], tuple[str, ...]]:
    if labels and labels.is_file():
        if labels.suffix.lower() != ".json":
            raise InputError(f"{labels}: a detector needs boxes: COCO JSON, or a folder of YOLO text files.")
        annotated, how = read_coco(labels, files, classes)
        source: tuple[str, ...] = (labels.name, how)
    else:
        texts = yolo_files(files, labels)
        annotated = {name: read_yolo(texts.get(name), classes) for name in files}
        source = (f"YOLO text files for {len(texts)} of {len(files)} pictures",)
    if all(objects.crowd.all() for objects in annotated.values()):
        raise InputError(
            f"{labels or place}: no picture has a box. A detector needs COCO JSON, or a YOLO text file "
            "for each picture: beside it, or in labels/ for one in images/."
        )
    return annotated, source


def _from_archive(path: Path, graph: Graph, classes: Classes, *, boxes: bool) -> Dataset:
    found = read_arrays(path)
    arrays = found if isinstance(found, dict) else {}
    others = [key for key in arrays if key not in positions_by_name(graph.inputs)]
    keys = [key for key in others if folded(key) in _LABEL_KEYS]
    keys = keys or [key for key in others if stacked(arrays[key], graph.inputs[0]) is None]
    if len(keys) != 1:
        raise InputError(
            f"{path}: cannot tell which of its arrays ({', '.join(arrays)}) are labels. Name one 'labels'."
        )
    return _with_values(load_samples(path, graph), arrays[keys[0]], classes, f"{path}, key {keys[0]!r}", boxes=boxes)


def _with_values(samples: Samples, labels: Any, classes: Classes, where: str, *, boxes: bool) -> Dataset:
    if boxes:
        raise InputError(f"{where}: a detector needs boxes: COCO JSON, or a folder of YOLO text files.")
    try:
        values = np.asarray(labels)
    except ValueError:
        values = np.asarray(None)
    if values.ndim == 2 and values.dtype.kind in "biuf" and values.shape[1] == classes.count:
        values = values.argmax(1)  # One-hot.
    if values.size != len(samples):
        raise InputError(f"{where}: there are {values.size} labels for {len(samples)} samples.")
    values = values.astype({"b": int, "S": str}.get(values.dtype.kind, values.dtype))
    numbers, how = classes.number_all([(str(value), f"{where}[{at}]") for at, value in enumerate(values.ravel())])
    return Dataset(samples, numbers, "; ".join(filter(None, ("an array of labels", how))))
