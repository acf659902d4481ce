"""COCO's instances, and RefCOCO's sentences about them. The JSON file is held in memory."""

import pickle
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from pathlib import Path
from typing import Any

import msgspec

from trackscore._rows import values
from trackscore_tools.datasets import reading as read
from trackscore_tools.datasets.annotations import Instance, Sought, Still
from trackscore_tools.datasets.context import CorruptFile, ReadContext, errors_in
from trackscore_tools.datasets.sampler import Sampling
from trackscore_tools.datasets.splits import side_by_path, side_in_name

# For each category that is there. So a policy that always says "nothing" earns about a fifth.
_CHANCE_OF_AN_ABSENT_ONE = 0.25
_DRAWS_FOR_AN_ABSENT_ONE = 20
# RefCOCO and RefCOCO+ are reported on the first, and RefCOCOg on the second. Google's splits share pictures.
_USUAL_SPLITS = ("refs(unc).p", "refs(umd).p")


class _Tables(msgspec.Struct):
    images: list[dict[str, Any]] | None = None
    categories: list[dict[str, Any]] | None = None
    annotations: list[Instance] | None = None


@dataclass
class _Dataset:
    """One file's sound entries, each table by its ids."""

    pictures: dict[str, Still] = field(default_factory=dict)
    categories: dict[str, str] = field(default_factory=dict)
    instances: defaultdict[str, list[Instance]] = field(default_factory=lambda: defaultdict(list))
    """By the picture's id."""


def read_coco(context: ReadContext, sampling: Sampling) -> list[Still]:
    """Each picture, with a text for each category that it shows, and perhaps for one that it does not."""
    files = read.find_files(context.path, ".json", ".json.gz")
    # COCO's own download has captions and key points beside the instances.
    if instances := [file for file in files if file.name.startswith("instances")]:
        context.leave_out("JSON files beside the instances*.json", len(files) - len(instances))
    stills: list[Still] = []
    for file in instances or files:
        with context.skipping(file):
            split = file.name.partition(".")[0].removeprefix("instances_")
            if dataset := _read_dataset(file, split, context, is_optional=context.path.is_dir()):
                stills += _by_category(dataset, side_by_path(file, context.path), context, sampling)
    return stills


def _read_dataset(file: Path, split: str, context: ReadContext, *, is_optional: bool) -> _Dataset | None:
    """`split` may be the name of the pictures' folder. Raises `ValueError` or `CorruptFile`."""
    try:
        tables = msgspec.json.decode(read.read_text(file), type=_Tables)
        if missing := [name for name in _Tables.__struct_fields__ if not getattr(tables, name)]:
            raise msgspec.ValidationError(f"it has no {' and no '.join(missing)}")
    except msgspec.ValidationError as error:
        if not is_optional:
            raise ValueError(f"it is not COCO's instances: {error}") from None
        context.leave_out("JSON files without images, categories and annotations, such as a test split")
        return None
    except msgspec.DecodeError as error:
        raise ValueError(f"not JSON: {error}") from None

    dataset, images = _Dataset(), _by_id(tables.images, "images")
    for id_, category in _by_id(tables.categories, "categories").items():
        dataset.categories[id_] = read.as_phrase(category.get("name"), f"category {id_}: name")
    names = [str(image.get("file_name")).replace("\\", "/") for image in images.values()]
    folder = context.frames_dir or _pictures_folder(file, split, names)
    for (id_, image), name in zip(images.items(), names, strict=True):
        with context.skipping(where := f"{file}, picture {id_}"):
            values.as_text(image.get("file_name"), "file_name")
            height, width = (read.as_finite(image.get(side), side) for side in ("height", "width"))
            size = read.as_size(height, width)
            dataset.pictures[id_] = Still(name, f"{where} ({name})", size, str(folder / name))
    for instance in tables.annotations or ():
        if (id_ := read.as_name(instance.image_id, f"annotation {instance.id}: image_id")) in images:
            dataset.instances[id_].append(instance)
        else:
            context.skip(CorruptFile(f"{file}, annotation {instance.id}", f"no picture has the id {id_}"))
    return dataset


def _by_id(items: Sequence[dict[str, Any]] | None, table: str) -> dict[str, dict[str, Any]]:
    found: dict[str, dict[str, Any]] = {}
    for item in items or ():
        if found.setdefault(id_ := read.as_name(item.get("id"), f"{table}: id"), item) != item:
            raise ValueError(f"{table}: the id {id_} repeats")
    return found


def _pictures_folder(file: Path, split: str, names: Sequence[str]) -> Path:
    """Downloads and exports differ in where they keep the pictures. If nowhere, where COCO would."""
    above = file.parent.parent
    inner = (split, f"images/{split}", "images", f"images/mscoco/images/{split}", "data", "")
    candidates = [base / name for base in (file.parent, above) for name in inner]
    # A user may have fetched only some of them.
    sample = names[:: len(names) // 100 + 1]
    found = (place for place in candidates if any((place / name).is_file() for name in sample))
    return next(found, above / split if file.parent.name == "annotations" else file.parent)


def _by_category(
    dataset: _Dataset, is_held_out: bool | None, context: ReadContext, sampling: Sampling
) -> Iterator[Still]:
    sound = []
    for id_, still in dataset.pictures.items():
        with context.skipping(still.where):
            # By name, since a model cannot tell apart two categories that are called alike.
            named: defaultdict[str, list[Instance]] = defaultdict(list)
            for instance in dataset.instances.pop(id_, ()):
                category = read.as_name(instance.category_id, f"annotation {instance.id}: category_id")
                if not dataset.categories.get(category):
                    raise ValueError(f"annotation {instance.id}: no named category has the id {category}")
                named[dataset.categories[category]].append(instance)
            still.sought = [Sought(name, name, instances) for name, instances in named.items()]
            still.is_held_out = is_held_out
            sound.append(still)

    # Absent categories are drawn as often as they are present, or a rare name would give the answer away.
    counts = Counter(sought.text for still in sound for sought in still.sought)
    names, weights = list(counts), list(accumulate(counts.values()))
    for still in sound:
        rng, present = sampling.rng(still.name, "absent"), {sought.text for sought in still.sought}
        if names and rng.random() < _CHANCE_OF_AN_ABSENT_ONE * max(len(present), 1):
            draws = rng.choices(names, cum_weights=weights, k=_DRAWS_FOR_AN_ABSENT_ONE)
            still.sought += [Sought(name, name, []) for name in draws if name not in present][:1]
        if still.sought:
            yield still
        else:
            context.leave_out("pictures with no annotation")


class _PlainUnpickler(pickle.Unpickler):
    """A pickle can run any code that it may name, so this one may name none."""

    def find_class(self, module: str, name: str) -> Any:
        raise pickle.UnpicklingError(f"it names {module}.{name}, and may hold only lists, texts and numbers")


def read_refcoco(context: ReadContext, _: Sampling) -> list[Still]:
    """Each picture, once for each side of the split that it is on, with a text for each sentence."""
    by_folder: defaultdict[Path, list[Path]] = defaultdict(list)
    for file in read.find_files(
        context.folder if context.path.name == "instances.json" else context.path, ".p"
    ):
        by_folder[file.parent].append(file)
    stills: list[Still] = []
    for folder, files in by_folder.items():
        file = next((file for name in _USUAL_SPLITS for file in files if file.name == name), files[0])
        context.leave_out(
            f"refs files that split otherwise than {file.name}, unless you name one", len(files) - 1
        )
        with context.skipping(file):
            refs = _read_refs(file)
            with errors_in(instances := folder / "instances.json"):
                dataset = _read_dataset(instances, "train2014", context, is_optional=False)
            assert dataset
            stills += _by_sentence(file, refs, dataset, context)
    return stills


def _read_refs(file: Path) -> Sequence[Any]:
    with open(file, "rb") as stream:
        try:
            # Python 2 wrote these, whose texts are bytes.
            refs = _PlainUnpickler(stream, encoding="utf-8").load()
        # A damaged pickle can fail in any way.
        except Exception as error:
            raise ValueError(f"it is not RefCOCO's pickle: {error}") from None
    return values.as_list(refs, "the pickle")


def _by_sentence(file: Path, refs: Sequence[Any], dataset: _Dataset, context: ReadContext) -> list[Still]:
    instances = {
        read.as_name(instance.id, "an annotation's id"): (picture, instance)
        for picture in dataset.pictures
        for instance in dataset.instances[picture]
    }
    stills: dict[tuple[str, bool], Still] = {}
    for place, item in enumerate(refs):
        with context.skipping(
            f"{file}, ref {item.get('ref_id', place) if isinstance(item, dict) else place}"
        ):
            ref = values.as_mapping(item, "it")
            if (id_ := read.as_name(ref.get("ann_id"), "ann_id")) not in instances:
                raise ValueError(f"instances.json has no annotation {id_} on a sound picture")
            if (side := side_in_name(split := values.as_text(ref.get("split"), "split"))) is None:
                raise values.mistyped("split", "train, val, test, testA or testB", split)
            # A ref's own file_name has a suffix, and names no file.
            picture, instance = instances[id_]
            labels, sought = {"subset": file.parent.name, "split": split}, []
            for number, entry in enumerate(values.as_list(ref.get("sentences"), "sentences")):
                sentence = values.as_mapping(entry, "a sentence")
                name = read.as_name(sentence.get("sent_id", f"{id_}.{number}"), "sent_id")
                if text := read.as_phrase(sentence.get("sent"), "sent"):
                    sought.append(
                        Sought(f"{file.parent.name}:{name}", text, [instance], is_one=True, labels=labels)
                    )
                else:
                    context.leave_out("sentences without text")
            sided = msgspec.structs.replace(dataset.pictures[picture], is_held_out=side, sought=[])
            stills.setdefault((picture, side), sided).sought += sought
    return list(stills.values())
