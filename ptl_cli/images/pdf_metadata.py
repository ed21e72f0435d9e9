"""Removing private metadata from a PDF: from the document, its pages and its photos."""

import re
import zlib
from contextlib import suppress
from datetime import datetime

import pikepdf
from pikepdf import Array, Dictionary, Name, Stream

from ptl_cli.images import metadata
from ptl_cli.images.picture import Credits

_METADATA_KEYS = {"/Metadata", "/PieceInfo"}
_IN_A_JPEG = re.compile(rb"Exif\0\0|ns\.adobe\.com/xap/|Photoshop 3\.0\0")  # EXIF, XMP and IPTC
_OF_PLACE_OR_CAMERA = re.compile(r"\{[^}]*/(exif|tiff|photoshop|iptc)", re.IGNORECASE)  # XMP keys


def strip_photo(image: pikepdf.Object) -> int:
    """Remove the metadata from an object if it is a JPEG. Return the bytes that this rewrote."""
    if not isinstance(image, Stream):
        return 0
    given = image.get("/Filter", Array())
    filters = list(given) if isinstance(given, Array) else [given]
    if filters not in ([Name.DCTDecode], [Name.FlateDecode, Name.DCTDecode]):
        return 0
    data, parameters = image.read_raw_bytes(), image.get("/DecodeParms")
    with suppress(zlib.error):
        data = zlib.decompress(data) if len(filters) > 1 else data
    if not (_IN_A_JPEG.search(data) and (bare := metadata.with_only(b"", data, "JPEG"))):
        return 0
    parameters = parameters[-1] if isinstance(parameters, Array) and len(parameters) else parameters
    kept = parameters if isinstance(parameters, Dictionary) else None
    image.write(bare, filter=Name.DCTDecode, decode_parms=kept)
    return len(bare)


def strip_document(pdf: pikepdf.Pdf, keeps_credits: bool, credits: Credits | None) -> None:
    """Remove all metadata but the title, which viewers show.

    If it `keeps_credits`, the authors and dates stay too, and a photo's `credits` are added.
    """
    for one in pdf.objects:
        if isinstance(one, Dictionary | Stream):
            strip_photo(one)
            is_kept = keeps_credits and one.objgen == pdf.Root.objgen
            for key in () if is_kept else one.keys() & _METADATA_KEYS:
                del one[key]
    if not keeps_credits:
        for key in pdf.docinfo.keys() - {"/Title"} if "/Info" in pdf.trailer else ():
            del pdf.docinfo[key]
    elif credits or "/Metadata" in pdf.Root:
        _keep_only_credits(pdf, credits)


def _keep_only_credits(pdf: pikepdf.Pdf, credits: Credits | None) -> None:
    with pdf.open_metadata(set_pikepdf_as_editor=False) as record:
        record.load_from_docinfo(pdf.docinfo)
        for key in list(filter(_OF_PLACE_OR_CAMERA.match, record)):
            del record[key]
        if credits and credits.copyright:
            record["dc:rights"] = credits.copyright
        with suppress(ValueError):  # a camera whose clock was never set writes blanks or zeros
            taken = datetime.strptime((credits and credits.date) or "", "%Y:%m:%d %H:%M:%S")
            record["xmp:CreateDate"] = taken.isoformat()
