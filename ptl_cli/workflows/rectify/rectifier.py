"""A recipe, turned into the function that rectifies any one page."""

import logging
import threading
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ptl_cli.errors import InputError, PtlError
from ptl_cli.geometry.homography import Size, project, resize_matrix
from ptl_cli.images.picture import Picture
from ptl_cli.inputs.collection import Item
from ptl_cli.parallel import spread, worker_count
from ptl_cli.rectification.corners import check_corners
from ptl_cli.rectification.finishing import as_shot, upright
from ptl_cli.rectification.guides import ByReference, Guide, fit_picture
from ptl_cli.rectification.methods import OutputOptions
from ptl_cli.rectification.paper import believable, on_paper
from ptl_cli.rectification.reference.align import align, align_shared
from ptl_cli.rectification.reference.overlay import Pair
from ptl_cli.rectification.reference.prepared import Prepared
from ptl_cli.rectification.reference.search import Alignment
from ptl_cli.rectification.reference.verdict import Verdict, check
from ptl_cli.rectification.result import Method, Rectified
from ptl_cli.workflows.rectify.pages import Page, pages_of
from ptl_cli.workflows.rectify.pdf_pages import in_page_coordinates, kept_because, without_loss
from ptl_cli.workflows.rectify.record import PageRecord, record_of
from ptl_cli.workflows.rectify.references import References
from ptl_cli.workflows.rectify.request import Recipe
from ptl_cli.workflows.rectify.saved import saved_fits
from ptl_cli.workflows.rectify.writers import Encoder, PdfWriter

_SHARED_PAIRS, _SHARED_PIXELS = 2048, 16_000_000  # that a shared fit learns from
_SHARED_PAGES = 8  # of any one file
_log = logging.getLogger(__name__)


class Output(NamedTuple):
    """One result, or one page that is only passed on."""

    record: PageRecord | None  # None for a page that `--only-page` does not name
    piece: Any  # as an `Encoder` made it; None if there is nothing to write


class Rectifier:
    def __init__(self, recipe: Recipe) -> None:
        """Read and check all that the recipe names."""
        self.recipe = recipe
        self.output = OutputOptions.parse(
            recipe.scale or 1,
            recipe.fill,
            recipe.aspect,
            recipe.rotate or "none",
            recipe.paper,
            recipe.dpi,
            recipe.border or 0.0,
        )
        self.references: References | None = None
        self.latest_losses: list[list[float]] = []  # for the report on a single image
        self._method: Method = "page" if recipe.method in (None, "auto") else recipe.method
        self._guide: Guide = recipe.method or "auto"
        self._shared: tuple[Alignment, Pair] | None = None
        # Both files and their pages are worked in parallel. This bounds the pictures in memory.
        self._cores = threading.BoundedSemaphore(worker_count())
        if recipe.reference is not None:
            self._method = "reference"
            self.references = References(recipe.reference, recipe.page, recipe.mask)
        elif recipe.using:
            self._method, self._saved_fit_for = "saved", saved_fits(recipe.using)
        elif recipe.corners is not None:
            self._method = "corners"
            self._guide = check_corners(recipe.corners.replace(",", " ").split())

    def holds_gil(self, items: Sequence[Item]) -> bool:
        """Whether to fork. A set's small images are mostly NumPy's overhead."""
        return items[0].member is not None and self.may_fork

    @property
    def may_fork(self) -> bool:
        """torch's threads, which the adam solver uses, do not survive a fork."""
        return self.recipe.fit.solver != "adam" or self.recipe.shared

    def files_paired_with(self, item: Item) -> list[str]:
        return self.references.namesakes(item) if self.references else []

    def failure(self, item: Item, error: PtlError) -> PageRecord:
        return record_of(item.name, Rectified(self._method, reason=str(error)))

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

    def rectify_page(self, page: Page, encoder: Encoder, is_in_stack: bool) -> list[Output]:
        """Return what comes of a page, or of all the frames of an animation.

        A page that fails stays as it was shot if it `is_in_stack`, that is, if the file that it
        goes to has several. The error of a page that is by itself is raised.
        """
        if page.index_in_file is not None:
            self._check_has_wanted_page(page)
        is_wanted = self.recipe.only_page in (None, page.number) or page.index_in_file is None
        if not is_wanted and (piece := encoder.unread_piece(page)):
            return [Output(None, piece)]
        with self._cores:
            try:
                pages = page.read()
            except PtlError as error:
                if not is_in_stack and page.total == 1:
                    raise
                piece = encoder.unread_piece(page) if page.is_in_pdf else None
                return [Output(_numbered(self.failure(page.item, error), page), piece)]
            self._check_has_wanted_page(pages[0])
            return [one for own in pages for one in self._outputs(own, encoder, is_in_stack)]

    def _check_has_wanted_page(self, page: Page) -> None:
        if (wanted := self.recipe.only_page or 1) > page.total:
            raise InputError(f"{page.item.name} has no page {wanted}, only {page.total}")

    def _outputs(self, page: Page, encoder: Encoder, is_in_stack: bool) -> list[Output]:
        picture = page.picture
        assert picture is not None
        if self.recipe.only_page not in (None, page.number):
            return [Output(None, encoder.piece(page, picture, as_shot(picture), False))]
        stays = is_in_stack or page.total > 1
        try:
            return [
                self._output(page, picture, result, encoder, stays)
                for result in self._fits(page, picture)
            ]
        except PtlError as error:
            if not stays or self.recipe.only_page:
                raise
            failed = Rectified(self._method, Size.of(picture.pixels), reason=str(error))
            return [self._output(page, picture, failed, encoder, stays)]

    def _fits(self, page: Page, picture: Picture) -> list[Rectified]:
        guide, options = self._guide, self.output
        if reference := self.references and self.references.of(page.item):
            guide = ByReference(reference.pictures, reference.prepared, self._align)
            if reference.is_pdf and not self.recipe.scale:
                options = replace(options, scale="auto")
        elif self._method == "saved":
            guide = self._saved_fit_for(page.item.name, page.number)
        elif page.pdf and page.pdf.is_straight and self.recipe.is_searching and options.scale == 1:
            return [as_shot(picture)]
        elif page.pdf and isinstance(guide, np.ndarray):
            guide = project(resize_matrix(page.pdf.frame, Size.of(picture.pixels)), guide)
        results = fit_picture(picture, guide, options)
        self.latest_losses = results[0].losses
        return results

    def _output(
        self, page: Page, picture: Picture, result: Rectified, encoder: Encoder, stays: bool
    ) -> Output:
        options = replace(self.output, keeps_frame=encoder.is_pdf)
        is_new = encoder.needs_new_data(picture) or options.scale not in (1, "auto")
        pdf = page.pdf if encoder.is_pdf else None
        if pdf:
            result = without_loss(result, picture, pdf, is_found=self.recipe.is_searching)
        if pdf and pdf.lost_in_a_picture:
            if pdf.is_scan and result.matrix is not None and (is_new or options.dpi):
                result = replace(
                    result, reason=result.reason or kept_because(pdf, "changing its pixels")
                )
            options, is_new = replace(options, dpi=None), False
        piece = None
        if result.matrix is not None:
            turned = upright(result, picture, options)
            result = on_paper(turned, options)
            is_new |= options.dpi is not None and result.shown_size != turned.size
            if is_new:
                result = replace(result, was_straight=False)
            piece = encoder.piece(page, picture, result, is_new)
        elif stays:
            dpi = picture.dpi if pdf or not encoder.is_pdf else believable(picture.dpi)
            kept = on_paper(replace(as_shot(picture), dpi=dpi), OutputOptions(paper=options.paper))
            piece = encoder.piece(page, picture, kept, False)
        if page.pdf:
            stays_a_page = bool(pdf) and PdfWriter.stays_a_page(result, is_new)
            result = in_page_coordinates(result, page.pdf, stays_a_page)
        record = _numbered(record_of(page.item.name, result), page)
        if self.references and result.matrix is not None:
            record["reference_page"] = self.recipe.page or result.reference_page + 1
        return Output(record, piece)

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
            reference, unread = self.references.of(item), pages_of(item)
            pages = [one for at in spread(len(unread), _SHARED_PAGES) for one in unread[at].read()]
        except PtlError:
            return []  # it is reported when its turn comes
        if len(reference.prepared) > 1:
            raise InputError("--shared needs one page of the reference; choose it with --page")
        return [
            Pair(Prepared(page.picture.pixels), reference.prepared[0])
            for page in pages
            if page.picture
        ]


def _alike(pair: Pair, other: Pair) -> bool:
    return (pair.image.size, pair.reference.size) == (other.image.size, other.reference.size)


def _numbered(record: PageRecord, page: Page) -> PageRecord:
    return record | {"page": page.number} if page.total > 1 else record
