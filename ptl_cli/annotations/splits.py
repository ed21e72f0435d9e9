"""Which images belong to the splits that `--split` names."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from ptl_cli.annotations.layout import Layout
from ptl_cli.annotations.lists import is_in_image_sets
from ptl_cli.annotations.naming import folder_of, grouped, stem_of
from ptl_cli.datasets.dataset import SPLITS, split_named
from ptl_cli.errors import InputError

Splits = dict[str, set[str]]  # the images of each


def images_of_splits(layout: Layout, names: Sequence[str]) -> set[str]:
    """The images of the splits with these `names`, such as `train`.

    A set can state its splits in data.yaml, in lists, in the names of its COCO files, or in the
    names of its folders. The first of those that has all the splits decides.
    """
    wanted = {split_named(name) or name for name in names}
    sources = [find(layout) for find in (_described, _listed, _in_coco_files, _in_folders)]
    splits = next((found for found in sources if wanted <= found.keys()), None)
    if splits is None:
        known = [split for split in SPLITS if any(split in found for found in sources)]
        others = f"it has {', '.join(known)}" if known else "no folder, list or data.yaml names one"
        raise InputError(f"{layout.root} has no split named {' and '.join(names)}; {others}")
    chosen = set().union(*(splits[name] for name in wanted))
    for other in sorted(splits.keys() & set(SPLITS) - wanted) if wanted <= set(SPLITS) else ():
        if shared := chosen & splits[other]:
            doubt = f"{layout.root / min(shared)} is also in {other}, which would not stay as it is"
            raise InputError(f"{doubt}; add --split {other}, or give each split its own images")
    return chosen


def _described(layout: Layout) -> Splits:
    splits = (pair for one in layout.descriptions.values() for pair in one.splits.items())
    return _by_name((split, layout.images_at(places)) for split, places in splits)


def _listed(layout: Layout) -> Splits:
    def split_of(name: str) -> str:
        if is_in_image_sets(name):  # where train_val.txt is about the class `train`
            return split_named(stem_of(name)) or stem_of(name)
        return _split_in(stem_of(name))

    return _by_name((split_of(name), found.images) for name, found in layout.lists.items())


def _in_coco_files(layout: Layout) -> Splits:
    return _by_name((_split_in(stem_of(name)), coco.images) for name, coco in layout.cocos.items())


def _in_folders(layout: Layout) -> Splits:
    """Only the outermost split counts, since val/train may hold pictures of trains."""
    named = []
    for folder, images in grouped(layout.images, folder_of).items():
        names = list(map(_split_in, folder.split("/")))
        outermost = [name for name in names if name in SPLITS][:1]
        named += [(name, images) for name in names if name not in SPLITS or name in outermost]
    return _by_name(named)


def _split_in(name: str) -> str:
    """The split that a name such as `train2017` mentions, or else the name itself."""
    splits = set(filter(None, map(split_named, re.findall("[a-z]+", name.lower()))))
    return splits.pop() if len(splits) == 1 else name


def _by_name(named: Iterable[tuple[str, Iterable[str]]]) -> Splits:
    splits: Splits = defaultdict(set)
    for name, images in named:
        splits[name].update(images)
    return {split: images for split, images in splits.items() if images}
