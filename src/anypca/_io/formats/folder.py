"""A folder of .txt, .md, .docx and .pdf files, one document each."""

import html
import re
import zipfile
from collections import Counter
from collections.abc import Iterator
from importlib.util import find_spec
from itertools import groupby
from pathlib import Path

from anypca._io.dataset import Dataset
from anypca._io.formats.matrix import blaming_the_file
from anypca._io.limits import check_text_size
from anypca._io.options import ReadOptions
from anypca._io.text_stream import format_suffix, naming, read_lines
from anypca._notice import some

# Of a document that is saved in several forms, the earliest here has the cleanest text.
_ENDINGS = (".txt", ".txt.gz", ".md", ".md.gz", ".docx", ".pdf")
_NEEDS = {".docx": "docx", ".pdf": "pypdfium2"}
_FRONT_MATTER = re.compile(r"(?ms)\A(---|\+\+\+) *\n(?=[a-z_][\w-]* ?[:=]).*?^(?:\1|\.\.\.) *$")
_TAG_WITHIN_WORD = re.compile(r"</?(?:a|b|i|s|em|strong|code)(?:\s[^<>]*)?>")
_TAG = re.compile(r"(?is)<!--.*?(?:-->|\Z)|<(script|style)\b.*?(?:</\1>|\Z)|<[^<>]*>")
# python-docx's paragraphs lack text boxes and tracked insertions. Word saves boxes and moves twice.
_RUNS = "//w:r[not(ancestor::w:moveFrom or ancestor::*[local-name()='Fallback'])]"


def _parts(path: Path, encoding: str) -> Iterator[str]:
    """Pages or paragraphs, so that too much text is refused before all of it is held."""
    if (suffix := format_suffix(path)) in _NEEDS and find_spec(_NEEDS[suffix]) is None:
        raise ImportError(f"Reading {path} needs anypca's 'io' extra: pip install \".[io]\".")
    if suffix == ".pdf":
        import pypdfium2

        with blaming_the_file("a PDF"), pypdfium2.PdfDocument(path) as pages:
            for page in pages:  # PDFium gives \x02 for a hyphen that breaks a word
                yield page.get_textpage().get_text_bounded().replace("\x02", "").replace("\r", "")
                page.close()
    elif suffix == ".docx":
        import docx

        if not zipfile.is_zipfile(path):
            raise ValueError("it is damaged, has a password, or is not a .docx file.")
        with blaming_the_file("a Word document"), zipfile.ZipFile(path) as archive:
            check_text_size(sum(member.file_size for member in archive.infolist()))
            runs = docx.Document(str(path)).element.xpath(_RUNS)
            for _, paragraph in groupby(runs, lambda run: next(run.iterancestors("{*}p"), None)):
                yield "".join(run.text for run in paragraph)
    elif suffix == ".md":
        from markdown_it import MarkdownIt

        parser = MarkdownIt("js-default", {"html": True})
        parser.add_render_rule("fence", lambda *_: "")
        marked = parser.render(_FRONT_MATTER.sub("", "".join(read_lines(path, encoding))))
        yield html.unescape(_TAG.sub(" ", _TAG_WITHIN_WORD.sub("", marked))).strip()
    else:
        yield "".join(read_lines(path, encoding))


def read_folder(folder: Path, options: ReadOptions) -> Dataset:
    inside = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    visible = [path for path in inside if not any(p.startswith((".", "~$")) for p in path.parts)]
    found = {path: format_suffix(path) for path in visible if path.name.lower().endswith(_ENDINGS)}
    chosen, seen = [], set()
    for path, suffix in sorted(found.items(), key=lambda item: (_ENDINGS.index(item[1]), item[0])):
        stem = path.name[: path.name.lower().rindex(suffix)]
        if suffix == ".txt" or not ((path.parent, stem) in seen or stem.lower() == "readme"):
            chosen.append(path)
        seen.add((path.parent, stem))
    if not chosen:
        raise ValueError("the folder holds no .txt, .md, .docx or .pdf documents, nor 10x data.")
    check_text_size(sum((folder / p).stat().st_size for p in chosen if found[p] not in _NEEDS))
    texts, n_bytes = {}, 0
    for path in sorted(chosen):
        parts = []
        with naming(path):
            for part in _parts(folder / path, options.encoding):
                check_text_size(n_bytes := n_bytes + len(part.encode(errors="replace")))
                parts.append(part)
        texts[path] = "\n\n".join(parts)
    paths = [path for path, text in texts.items() if found[path] == ".txt" or text.strip()]
    blank = sorted(path.as_posix() for path in texts.keys() - paths)
    no_text = f"there is no text in {some(blank)}. A scan needs text recognition (OCR) first."
    if not paths:
        raise ValueError(no_text)
    dataset = Dataset([texts[path] for path in paths], [path.as_posix() for path in paths])
    kinds = ", ".join(f"{n:,} {kind}" for kind, n in Counter(map(found.get, paths)).items())
    dataset.notes.append(f"Each of the {kinds} files is one document.")
    if blank:
        dataset.notes.append(f"Warning: {len(blank):,} file(s) are left out, as {no_text}")
    if extra := sorted(path.as_posix() for path in found.keys() - chosen):
        dataset.notes.append(f"Left out {some(extra)}: a README, or a document's second form.")
    if others := len(visible) - len(found):
        dataset.notes.append(f"Left out {others:,} file(s) that are not .txt, .md, .docx or .pdf.")
    labels = [path.parts[0] if len(path.parts) > 1 else "" for path in paths]
    if len(set(labels)) > 1:
        dataset.labels, dataset._columns = labels, {"folder": labels}
        dataset.notes.append("The subfolders' names are the labels.")
    elif options.label is not None:
        raise ValueError(
            "a folder's labels are the names of its subfolders, and it has none to compare."
        )
    return dataset
