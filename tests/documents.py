"""Small PDF and DOCX files, made on the spot."""

import io

import docx
from pypdf import PdfWriter
from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject

PICTURE = b"BI /W 1 /H 1 /BPC 8 /CS /G ID \x80 EI"


def pdf(*pages, password=None):
    """A page is its lines, or else its drawing instructions as bytes."""
    writer = PdfWriter()
    font = {"/Type": "/Font", "/Subtype": "/Type1", "/BaseFont": "/Helvetica"}
    font = DictionaryObject({NameObject(name): NameObject(value) for name, value in font.items()})
    for lines in pages:
        page, stream = writer.add_blank_page(595, 842), DecodedStreamObject()
        fonts = DictionaryObject({NameObject("/F"): font})
        page[NameObject("/Resources")] = DictionaryObject({NameObject("/Font"): fonts})
        stream.set_data(lines if isinstance(lines, bytes) else _typeset(lines))
        page.replace_contents(stream.flate_encode())
    if password is not None:
        writer.encrypt(password, "owner", algorithm="AES-256")
    writer.write(file := io.BytesIO())
    return file.getvalue()


def _typeset(lines):
    shown = " ".join(f"({line}) Tj 0 -14 Td" for line in lines)
    return f"BT /F 11 Tf 50 800 Td {shown} ET".encode()


def handbook_docx():
    document = docx.Document()
    document.add_heading("Handbook", 1)
    document.add_paragraph("We open at ").add_run("six.").bold = True
    for chore in ("Light the oven", "Feed the starter"):
        document.add_paragraph(chore, style="List Bullet")
    cells = document.add_table(2, 3)._cells
    for cell, text in zip(cells, ["Loaf", "Price", "Shelf", "Rye", "4.50", "B"], strict=True):
        cell.text = text
    document.save(file := io.BytesIO())
    return file.getvalue()
