"""A recipe, turned into the function that rectifies any one input."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ptl_cli.errors import InputError, PtlError
from ptl_cli.geometry.homography import Size
from ptl_cli.images.picture import Picture
from ptl_cli.images.warp import warp_extra_bands
from ptl_cli.inputs.collection import Item
from ptl_cli.rectification.corners import check_corners
from ptl_cli.rectification.guides import ByReference, Guide, output_options, rectify_pixels
from ptl_cli.rectification.reference.align import align, align_shared
from ptl_cli.rectification.reference.overlay import Pair
from ptl_cli.rectification.reference.prepared import Prepared
from ptl_cli.rectification.reference.search import Alignment
from ptl_cli.rectification.reference.verdict import Verdict, check
from ptl_cli.rectification.result import Method, Rectified
from ptl_cli.workflows.rectify.record import PageRecord, record_of
from ptl_cli.workflows.rectify.references import References
from ptl_cli.workflows.rectify.request import Recipe
from ptl_cli.workflows.rectify.resolution import own_dpi, reference_dpi
from ptl_cli.workflows.rectify.saved import saved_fits

_SHARED_PAIRS, _SHARED_PIXELS = 2048, 16_000_000  # that a shared fit learns from
_log = logging.getLogger(__name__)


class RectifiedItem(NamedTuple):
    records: list[PageRecord]  # for every page
    pictures: list[Picture]  # for those that did not fail


class Rectifier:
    def __init__(self, recipe: Recipe) -> None:
        """Read and check all that the recipe names."""
        self.recipe = recipe
        self.output = output_options(recipe.scale or 1, recipe.aspect, recipe.fill)
        self.references: References | None = None
        self.latest_losses: list[list[float]] = []  # for the report on a single image
        self._method: Method = "lines" if recipe.method == "lines" else "page"
        self._guide: Guide = recipe.method or "auto"
        self._shared: tuple[Alignment, Pair] | None = None
        if recipe.reference is not None:
            self._method = "reference"
            self.references = References(recipe.reference, recipe.page, recipe.mask)
        elif recipe.using:
            self._method, self._saved_fit_for = "saved", saved_fits(recipe.using)
        elif recipe.corners is not None:
            self._method = "corners"
            self._guide = check_corners(recipe.corners.replace(",", " ").split())

    def holds_gil(self, items: Sequence[Item]) -> bool:
        """Whether to fork. A set's small images are mostly NumPy's overhead, so processes are
        faster; but torch's threads, which the adam solver uses, do not survive a fork."""
        uses_torch = self.recipe.fit.solver == "adam" and not self.recipe.shared
        return items[0].member is not None and not uses_torch

    def files_paired_with(self, item: Item) -> list[str]:
        return self.references.namesakes(item) if self.references else []

    def failure(self, item: Item, error: PtlError) -> RectifiedItem:
        return RectifiedItem([record_of(item.name, Rectified(self._method, reason=str(error)))], [])

    def learn_shared_fit(self, items: Sequence[Item]) -> None:
        """For `--shared`, fit a sample of the pairs. A set's other splits stay unseen."""
        if not self.recipe.shared:
            return
        training = [one for one in items if one.member and one.member.split == "train"] or items
        pairs: list[Pair] = []
        pixels = 0
        for index in np.random.default_rng(0).permutation(len(training))[:_SHARED_PAIRS]:
            for pair in self._pairs_of(training[index]):
                if not pairs or _alike(pair, pairs[0]):
                    pairs.append(pair)
                    pixels += sum(one.level(one.finest)[0].size for one in pair)
            if pixels > _SHARED_PIXELS:
                break
        if pairs:
            _log.info("Fitting one warp to %s of the pairs", f"{len(pairs):,}")
            self._shared = align_shared(pairs, self.recipe.fit), pairs[0]

    def __call__(self, item: Item) -> RectifiedItem:
        pictures, rectified = item.pages(), RectifiedItem([], [])
        guide, output = self._guide, self.output
        if reference := self.references and self.references.of(item):
            guide = ByReference(reference.prepared, self._align)
            if reference.is_pdf and not self.recipe.scale:
                output = replace(output, scale="auto")
        for number, picture in enumerate(pictures, 1):
            if self._method == "saved":
                guide = self._saved_fit_for(item.name, number)
            result = rectify_pixels(picture.pixels, guide, output, picture.focal_length)
            record, dpi = record_of(item.name, result), own_dpi(picture, result, output.aspect)
            rectified.records.append(record)
            self.latest_losses = result.losses
            if len(pictures) > 1:
                record["page"] = number
            if result.image is None or result.matrix is None:
                continue
            if reference:
                record["reference_page"] = reference.numbers[result.reference_page]
                dpi = reference_dpi(reference.pictures[result.reference_page], result.image)
            bands = warp_extra_bands(picture, result.matrix, Size.of(result.image), output.fill)
            drawn = replace(picture, pixels=result.image, extra_bands=bands, dpi=dpi)
            rectified.pictures.append(drawn)
        return rectified

    def _align(self, pairs: list[Pair]) -> Alignment:
        if self._shared is None:
            return align(pairs, self.recipe.fit)
        (alignment, example), pair = self._shared, pairs[0]
        if not _alike(pair, example):
            return Alignment(Verdict(0.0, "the pair differs in size from those sharing the warp"))
        if alignment.fit is None:
            return alignment
        return replace(alignment, verdict=check(pair, alignment.fit.image_from_reference))

    def _pairs_of(self, item: Item) -> list[Pair]:
        assert self.references is not None
        try:
            reference, pages = self.references.of(item), item.pages()
        except PtlError:
            return []  # it is reported when its turn comes
        if len(reference.prepared) > 1:
            raise InputError("--shared needs one page of the reference; choose it with --page")
        return [Pair(Prepared(page.pixels), reference.prepared[0]) for page in pages]


def _alike(pair: Pair, other: Pair) -> bool:
    return (pair.image.size, pair.reference.size) == (other.image.size, other.reference.size)
