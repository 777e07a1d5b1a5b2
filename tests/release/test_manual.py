"""The programs and commands of a release's manual run, on small data and for few iterations."""

import json
import os
import re
import shlex
import shutil
from pathlib import Path

import anndata
import biom
import dask.array
import distributed
import matplotlib
import numpy as np
import pandas as pd
import pytest
from release.record import ESTIMATORS
from scipy import io, sparse
from support import planted_counts, python_in
from test_guides import GUIDES

import anypca
from anypca._selection.candidates import named

ROOT = Path(__file__).parents[2]
PAGES = [
    (f"{path.parent.name}:{page}", ROOT / page, examples)
    for path in sorted(Path(__file__).parent.glob("*/manual.json"))
    for page, examples in json.loads(path.read_text()).items()
]
# Other tests run these two, which take seconds: test_commands.py and test_other_packages.py.
SLOW = "anypca demo", "scanpy."
BRIEF = {"max_iter": 2, "n_init": 1, "n_warmup": 4, "n_draws": 4}

COUNTS = planted_counts((32, 28)).astype(int)
GENES = [f"gene{number}" for number in range(COUNTS.shape[1])]
WORDS = [a + b for a in ("bar", "fol", "kim", "lun", "mos", "tup", "zev") for b in "aeio"]
DOCUMENTS = [" ".join(np.repeat(WORDS, row)) for row in COUNTS]
LABELS = ["a", "b"] * 16

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    """A folder with a file of each name that the manual's examples read."""
    folder = tmp_path_factory.mktemp("inputs")
    table = pd.DataFrame(COUNTS, columns=GENES)
    people = pd.DataFrame({"age": 20 + 3 * COUNTS[:, 0], "region": LABELS, "visits": COUNTS[:, 1]})
    items = [f"{trait}{number}" for trait in "ACENO" for number in range(1, 6)]
    answers = pd.DataFrame(1 + np.minimum(COUNTS[:, :25], 5), columns=items)
    survey = people.join(table.iloc[:, 2:6].mask(np.eye(32, 4, dtype=bool)))
    texts = pd.DataFrame({"text": DOCUMENTS, "year": 2000 + np.arange(32) // 8})
    texts = texts.assign(**dict.fromkeys(["label", "topic", "party", "speaker"], LABELS))
    tables = {
        "articles speeches new_speeches": texts,
        "answers": people.join(answers.iloc[:, :6]),
        "bfi": answers.assign(gender=LABELS, education=LABELS, age=people["age"]),
        "survey export my_table": survey,
        "votes": table.clip(upper=1),
        "genotypes": table.clip(upper=2),
        "readings data": np.log1p(table),
    }
    for names, held in tables.items():
        for name in names.split():
            held.to_csv(folder / f"{name}.csv", index=False)
    for name in ("articles", "bbc_news"):
        texts.to_json(folder / f"{name}.jsonl", orient="records", lines=True)
    (folder / "new_articles").mkdir()
    (folder / "new_articles" / "first.txt").write_text(DOCUMENTS[0])
    (folder / "dull.txt").write_text(WORDS[0])

    matrix, cells = sparse.csr_matrix(COUNTS), [f"cell{number}" for number in range(32)]
    io.mmwrite(folder / "counts.mtx", matrix)
    sparse.save_npz(folder / "counts.npz", matrix)
    (folder / "features.txt").write_text("\n".join(GENES))
    (ten_x := folder / "filtered_feature_bc_matrix").mkdir()
    io.mmwrite(ten_x / "matrix.mtx", matrix.T)
    (ten_x / "barcodes.tsv").write_text("\n".join(cells))
    (ten_x / "features.tsv").write_text("".join(f"{g}\t{g}\tGene Expression\n" for g in GENES))
    (folder / "feature-table.biom").write_text(biom.Table(matrix.T, GENES, cells).to_json("test"))
    about = pd.DataFrame({"donor": LABELS, "cell_type": sorted(LABELS)}, cells)
    adata = anndata.AnnData(matrix, about, layers={"counts": matrix})
    adata.write_h5ad(folder / "cells.h5ad")
    adata.write_zarr(folder / "cells.zarr")
    return folder


@pytest.fixture(autouse=True)
def _briefly_among_the_inputs(inputs, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(inputs, tmp_path / "inputs"))
    for name in ESTIMATORS:
        defaults = getattr(anypca, name).__init__.__kwdefaults__
        for parameter in BRIEF.keys() & defaults.keys():
            monkeypatch.setitem(defaults, parameter, BRIEF[parameter])
    matplotlib.use("agg")
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)
    monkeypatch.setattr("anypca._report.themes.layout._FEWEST_FOR_TSNE", 1000)
    monkeypatch.setattr("anypca._selection.candidates.all_methods", lambda: {"pca": anypca.PCA})
    monkeypatch.setattr("anypca._selection.compare.suited", lambda *_: [named("scaled-pca")])
    monkeypatch.setattr("anypca._selection.compare.N_FOLDS", 2)
    monkeypatch.setattr("anypca._selection.tuning.N_FOLDS", 2)


@pytest.fixture(scope="module")
def localised():
    """Gives an example our own folder, and a cluster within this process for its scheduler."""
    places = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=1, processes=False, **places) as cluster:
        ours = {"/shared/": "", "DATA": "data.csv", "scheduler:8786": cluster.scheduler_address}
        yield lambda example: re.sub("|".join(ours), lambda found: ours[found[0]], example)


def programs():
    for name, page, examples in PAGES:
        python = examples.get("python", [])
        is_run_as_a_guide = page in GUIDES and page.exists() and python == python_in(page)
        blocks = [*([] if is_run_as_a_guide else python), *examples.get("pycon", [])]
        if blocks := [block for block in blocks if not block.startswith(SLOW)]:
            yield pytest.param(blocks, id=name)


@pytest.mark.parametrize("blocks", list(programs()))
def test_a_pages_program_runs(blocks, localised):
    names = {"anypca": anypca, "anndata": anndata, "distributed": distributed}
    names |= dict.fromkeys(["counts", "new_counts", "genes"], COUNTS)
    names |= {"X": planted_counts((32, 136))}  # an example asks for 100 of the seen columns
    names |= dict.fromkeys(["documents", "new_documents"], DOCUMENTS)
    names |= {"labels": LABELS, "site": LABELS, "traits": np.log1p(COUNTS[:, :3])}
    names |= {"dask_array": dask.array.from_array(COUNTS), "model": anypca.PCA().fit(COUNTS)}
    try:
        exec(localised("\n".join(blocks)), names)
    finally:
        if "client" in names:  # it would be the default of later tests
            names["client"].close()


@pytest.mark.parametrize(
    "lines",
    [pytest.param(held["commands"], id=name) for name, _, held in PAGES if "commands" in held],
)
def test_a_pages_commands_run_in_their_order(lines, localised, command, monkeypatch):
    for line in (line for line in lines if not line.startswith(SLOW)):
        source, _, call = localised(line).rpartition("| ")
        with open(source.split()[-1] if source else os.devnull) as piped:
            monkeypatch.setattr("sys.stdin", piped)
            status, _, errors = command(*shlex.split(call, comments=True)[1:])
        assert status == 0, f"{line}\n{errors}"
