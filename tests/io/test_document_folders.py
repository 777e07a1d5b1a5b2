"""Folders of Markdown, Word and PDF files."""

import gzip
import sys
import zipfile

import docx
import pytest
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls

from anypca import read


def write_pdf(path, *pages, trailer=""):
    """Each page is a list of lines, in which \\256 is the ligature of f and i."""
    kids = " ".join(f"{3 + 2 * number} 0 R" for number in range(len(pages)))
    font = "/Font<</F<</Type/Font/Subtype/Type1/BaseFont/Times-Roman>>>>"
    objects = ["<</Type/Catalog/Pages 2 0 R>>", f"<</Type/Pages/Kids[{kids}]/Count {len(pages)}>>"]
    for lines in pages:
        drawn = "BT /F 12 Tf 14 TL 50 700 Td " + "".join(f"({line})' " for line in lines) + "ET"
        objects += [
            f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 600 800]/Resources<<{font}>>"
            f"/Contents {len(objects) + 2} 0 R>>",
            f"<</Length {len(drawn)}>>stream\n{drawn}\nendstream",
        ]
    body, places = "%PDF-1.4\n", "0000000000 65535 f \n"
    for number, content in enumerate(objects, 1):
        places += f"{len(body):010} 00000 n \n"
        body += f"{number} 0 obj\n{content}\nendobj\n"
    size = len(objects) + 1
    end = f"trailer\n<</Size {size}/Root 1 0 R{trailer}>>\nstartxref\n{len(body)}\n%%EOF\n"
    path.write_bytes(f"{body}xref\n0 {size}\n{places}{end}".encode())


def write(folder, files):
    for name, text in files.items():
        (path := folder / name).parent.mkdir(exist_ok=True)
        if path.suffix.lower() == ".pdf":
            write_pdf(path, text.splitlines())
        elif path.suffix.lower() == ".docx":
            document = docx.Document()
            document.add_paragraph(text)
            document.save(path)
        else:
            path.write_bytes(gzip.compress(text.encode()) if ".gz" in name else text.encode())
    return folder


def test_a_mixed_folder_is_labelled_by_its_subfolders(tmp_path):
    files = {"x/a.PDF": "ant", "x/b.Docx": "bée", "y/a.MD": "cat", "y/b.md.gz": "dog"}
    files |= {"y/c.txt": "*eel*"}
    write(tmp_path, files | {"y/d.png": "fox", "y/e.pdf.gz": "gnu"})
    (tmp_path / "x" / "~$b.docx").write_bytes(b"\x05owner")
    dataset = read(tmp_path)
    assert list(zip(dataset.row_names, dataset.X, strict=True)) == list(files.items())
    assert dataset.labels == list("xxyyy")
    assert dataset.notes[:2] == [
        "Each of the 1 .pdf, 1 .docx, 2 .md, 1 .txt files is one document.",
        "Left out 2 file(s) that are not .txt, .md, .docx or .pdf.",
    ]


def test_a_readme_and_a_second_form_are_no_documents(tmp_path):
    kept = ["a.txt", "b.docx", "b.v2.pdf", "x/README.txt"]
    left = ["README.md", "a.pdf", "b.PDF"]
    dataset = read(write(tmp_path, {name: name for name in kept + left}))
    assert dataset.X == dataset.row_names == kept
    assert "Left out 'README.md', 'a.pdf', 'b.PDF'" in dataset.notes[1]


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("\ufeff---\r\ntitle: no\r\n---\r\n# One\r\ntwo", "One two"),
        ("+++\ntitle = 'no'\n+++\none", "one"),
        ("---\n\none\n\n---\ntwo", "one two"),
        ("[one](no.html 'no') [two][no] ![no](no.png)\n\n[no]: https://no.org", "one two"),
        ("- **o**ne\n- _two_ `<three>` caf&eacute;\n> four", "one two <three> café four"),
        ("|one|two|\n|--|--|\n|three<br>four|five|", "one two three four five"),
        ("<div id='no'>one</div>\n<!-- no > no -->\n<style>no {}</style>\n\ntwo", "one two"),
        ("one\n```python\nno = 1\n```\n\n    two", "one two"),
    ],
)
def test_markdown_gives_its_prose(tmp_path, source, words):
    assert read(write(tmp_path, {"a.md": source})).X[0].split() == words.split()


def test_a_word_document_gives_its_text_once_and_in_order(tmp_path):
    def run(text):
        return f"<w:r><w:t>{text}</w:t></w:r>"

    document = docx.Document()
    document.sections[0].header.paragraphs[0].text = "no"
    document.add_paragraph("one\ntwo\tthr").add_run("ee").bold = True
    table = document.add_table(2, 2)
    table.cell(0, 0).merge(table.cell(0, 1)).text = "four"
    table.cell(1, 0).text, table.cell(1, 1).text = "five", "six"
    box = f"<w:txbxContent><w:p>{run('eight')}</w:p></w:txbxContent>"
    paragraph = f"""<w:p {nsdecls("w")}
        xmlns:mc="http://schemas.openxmlformats.org/markup-compatibility/2006">
        <w:del><w:r><w:delText>no</w:delText></w:r></w:del><w:moveFrom>{run("no")}</w:moveFrom>
        <w:ins>{run("seven")}</w:ins>
        <w:r><mc:AlternateContent>
            <mc:Choice>{box}</mc:Choice><mc:Fallback>{box}</mc:Fallback>
        </mc:AlternateContent></w:r>
        <w:hyperlink>{run("nine")}</w:hyperlink></w:p>"""
    document.element.body.insert(2, parse_xml(paragraph))
    document.save(tmp_path / "a.docx")
    assert " ".join(read(tmp_path).X[0].split()) == "one two three four five six seven eight nine"


def test_a_pdf_gives_whole_words(tmp_path):
    write_pdf(tmp_path / "a.pdf", [r"the \256rst hyphen-", "ated word", "ends"], ["next page"])
    assert read(tmp_path).X == ["the first hyphenated word\nends\n\nnext page"]


def test_a_scan_is_named(tmp_path):
    with pytest.raises(ValueError, match=r"no text in 'x/scan\.pdf'.*OCR"):
        read(write(tmp_path, {"x/scan.pdf": ""}))
    dataset = read(write(tmp_path, {"y/a.pdf": "ant", "z/empty.txt": ""}))
    assert (dataset.X, dataset.labels) == (["ant", ""], ["y", "z"])
    assert "no text in 'x/scan.pdf'" in dataset.notes[1]


@pytest.mark.parametrize(("name", "cause"), [("a.pdf", "format error"), ("a.docx", "damaged")])
@pytest.mark.parametrize("n_bytes", [0, 60])
def test_a_damaged_file_is_named(tmp_path, capfd, caplog, name, cause, n_bytes):
    path = write(tmp_path, {name: "ant"}) / name
    path.write_bytes(path.read_bytes()[:n_bytes])
    with pytest.raises(ValueError, match=f"{name}: it .*{cause}"):
        read(tmp_path)
    assert not capfd.readouterr().err + caplog.text


def test_a_pdf_with_a_password_is_named(tmp_path):
    lock = f"/Encrypt<</Filter/Standard/V 1/R 2/P -4/O({'o' * 32})/U({'u' * 32})>>"
    write_pdf(tmp_path / "a.pdf", ["ant"], trailer=lock)
    with pytest.raises(ValueError, match=r"a\.pdf: .*password"):
        read(tmp_path)


@pytest.mark.parametrize("name", ["b.pdf", "b.docx"])
def test_only_word_and_pdf_files_need_the_extra(tmp_path, monkeypatch, name):
    write(tmp_path, {name: "bee", "plain/a.txt": "ant", "plain/a.pdf": "ant", "plain/c.md": "cat"})
    for library in ("docx", "pypdfium2"):
        monkeypatch.setitem(sys.modules, library, None)
    assert read(tmp_path / "plain").X == ["ant", "cat"]
    with pytest.raises(ImportError, match=f"{name} needs anypca's 'io' extra"):
        read(tmp_path)


def test_the_limit_is_on_the_text_of_all_documents(tmp_path, monkeypatch):
    monkeypatch.setattr("anypca._io.limits.MOST_TEXT_BYTES", 10)
    assert len(read(write(tmp_path, {"a.pdf": "seven", "b.txt": "eight"})).X) == 2
    with pytest.raises(ValueError, match="over 10 bytes"):
        read(write(tmp_path, {"c.pdf": "x"}))


def test_a_word_document_that_unpacks_to_gigabytes_is_not_opened(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.docx", "w") as archive:
        archive.writestr("word/document.xml", "")
        archive.getinfo("word/document.xml").file_size = 3_000_000_000
    with pytest.raises(ValueError, match=r"a\.docx: .*over 2,000,000,000 bytes"):
        read(tmp_path)
