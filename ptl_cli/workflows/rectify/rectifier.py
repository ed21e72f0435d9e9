"""A recipe, turned into the function that rectifies any one input."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ptl_cli.errors import InputError, PtlError
from ptl_cli.geometry.homography import Size
from ptl_cli.images.colours import parse_colour
from ptl_cli.images.picture import Picture
from ptl_cli.images.warp import warp_extra_bands
from ptl_cli.rectification.corners import check_aspect, check_corners
from ptl_cli.rectification.methods import OutputOptions, from_corners, from_saved, onto_reference
from ptl_cli.rectification.options import parse_scale
from ptl_cli.rectification.reference.align import align, align_shared
from ptl_cli.rectification.reference.overlay import Pair
from ptl_cli.rectification.reference.prepared import Prepared
from ptl_cli.rectification.reference.search import Alignment
from ptl_cli.rectification.reference.verdict import Verdict, check
from ptl_cli.rectification.result import Method, Rectified
from ptl_cli.rectification.straighten import straighten
from ptl_cli.workflows.inputs import Source
from ptl_cli.workflows.rectify.record import Entry, entry_for
from ptl_cli.workflows.rectify.references import Reference, pair_references
from ptl_cli.workflows.rectify.request import Recipe
from ptl_cli.workflows.rectify.resolution import own_dpi, reference_dpi
from ptl_cli.workflows.rectify.saved import saved_fits

_SHARED_PAIRS, _SHARED_PIXELS = 2048, 16_000_000  # that a shared fit learns from
_log = logging.getLogger(__name__)


class Page(NamedTuple):
    entry: Entry
    picture: Picture | None
    losses: list[list[float]]


class Rectifier:
    def __init__(self, recipe: Recipe) -> None:
        """Reads and checks all that the recipe names."""
        self.recipe = recipe
        self.look = OutputOptions(
            parse_scale(recipe.scale or 1),
            None if recipe.fill is None else parse_colour(recipe.fill),
            None if recipe.aspect is None else check_aspect(recipe.aspect),
        )
        self.reference_for: Callable[[Source], Reference] | None = None
        self.method: Method = "reference"
        self._shared: tuple[Alignment, Pair] | None = None
        if recipe.reference is not None:
            self.reference_for = pair_references(recipe.reference, recipe.page, recipe.mask)
        elif recipe.using:
            self.method, self._saved_fit_for = "saved", saved_fits(recipe.using)
        elif recipe.corners is not None:
            self.method = "corners"
            self._corners = check_corners(recipe.corners.replace(",", " ").split())
        else:
            self.method = "lines" if recipe.method == "lines" else "page"

    def learn_shared_fit(self, sources: Sequence[Source]) -> None:
        """From a sample of the pairs. A set's other splits stay unseen."""
        training = [one for one in sources if one.member and one.member.split == "train"] or sources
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

    def __call__(self, source: Source) -> list[Page]:
        pictures, pages = source.pages(), []
        reference = self.reference_for(source) if self.reference_for else None
        for number, picture in enumerate(pictures, 1):
            result = self._rectify(source, number, picture, reference)
            entry, dpi = entry_for(source.name, result), own_dpi(picture, result, self.look.aspect)
            if len(pictures) > 1:
                entry["page"] = number
            if reference and result.image is not None:
                entry["reference_page"] = reference.numbers[result.reference_page]
                dpi = reference_dpi(reference.pictures[result.reference_page], result.image)
            drawn = None
            if result.image is not None and result.matrix is not None:
                size = Size.of(result.image)
                bands = warp_extra_bands(picture, result.matrix, size, self.look.fill)
                drawn = replace(picture, pixels=result.image, extra_bands=bands, dpi=dpi)
            pages.append(Page(entry, drawn, result.losses))
        return pages

    def _rectify(
        self, source: Source, page: int, picture: Picture, reference: Reference | None
    ) -> Rectified:
        pixels = picture.pixels
        if self.method == "saved":
            return from_saved(pixels, self._saved_fit_for(source.name, page), self.look)
        if self.method == "corners":
            return from_corners(pixels, self._corners, self.look, picture.focal_length)
        if reference is None:
            return straighten(pixels, self.recipe.method or "auto", self.look, picture.focal_length)
        image = Prepared(pixels)
        pairs = [Pair(image, candidate) for candidate in reference.prepared]
        alignment = self._check_shared(pairs) if self._shared else align(pairs, self.recipe.fit)
        keeps_detail = reference.is_pdf and not self.recipe.scale
        look = replace(self.look, scale="auto") if keeps_detail else self.look
        return onto_reference(pixels, pairs, alignment, look)

    def _check_shared(self, pairs: list[Pair]) -> Alignment:
        assert self._shared is not None
        (alignment, example), pair = self._shared, pairs[0]
        if not _alike(pair, example):
            return Alignment(Verdict(0.0, "the pair differs in size from those sharing the warp"))
        if alignment.fit is None:
            return alignment
        return replace(alignment, verdict=check(pair, alignment.fit.image_from_reference))

    def _pairs_of(self, source: Source) -> list[Pair]:
        assert self.reference_for is not None
        try:
            reference, pages = self.reference_for(source), source.pages()
        except PtlError:
            return []  # it is reported when its turn comes
        if len(reference.prepared) > 1:
            raise InputError("--shared needs one page of the reference; choose it with --page")
        return [Pair(Prepared(page.pixels), reference.prepared[0]) for page in pages]


def _alike(pair: Pair, other: Pair) -> bool:
    return (pair.image.size, pair.reference.size) == (other.image.size, other.reference.size)
