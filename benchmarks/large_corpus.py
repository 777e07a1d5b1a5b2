"""100,000 documents: counting beside CountVectorizer, the command beside its peers, and the report.

The documents are stretches of 60 to 240 words from BBC News. The report needs Chromium.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
from common import correspondence_groups, data_path, timed
from selenium import webdriver
from selenium.webdriver.common.by import By
from sklearn.decomposition import NMF
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer

from anypca._data.text.documents import Documents
from anypca._data.text.vocabulary import Vocabulary

DOCUMENTS, THEMES = 100_000, 20


def stretches() -> list[str]:
    articles = pd.read_json(data_path("bbc_news") / "docs.jsonl.gz", lines=True)["text"].str.split()
    random, texts = np.random.default_rng(0), []
    for words in articles[random.integers(len(articles), size=DOCUMENTS)]:
        length = random.integers(60, 240)
        start = random.integers(max(1, len(words) - length))
        texts.append(" ".join(words[start : start + length]))
    return texts


def counting(texts: list[str]) -> None:
    peer = CountVectorizer(stop_words="english", min_df=5, max_features=20_000)
    for name, count in {
        "anypca": lambda own: Vocabulary.learn(Documents(own))[1].cells.matrix,
        "CountVectorizer": peer.fit_transform,
    }.items():
        seconds, counts = timed(count, texts)
        print(f"Counting, {name}: {seconds:.1f} s for {counts.nnz:,} non-zeros")
        for size in (DOCUMENTS // 16, DOCUMENTS // 4):  # tracing is slow
            tracemalloc.start()
            n_stored = count(texts[:size]).nnz
            peak = tracemalloc.get_traced_memory()[1]
            print(f"    {size:,} documents: {peak / n_stored:.0f} bytes for each non-zero")
            tracemalloc.stop()
    tfidf = TfidfTransformer(sublinear_tf=True).fit_transform(counts)
    print(f"NMF, after that: {timed(NMF(THEMES, random_state=0).fit, tfidf)[0]:.0f} s", flush=True)
    seconds = timed(correspondence_groups, counts, THEMES, 0)[0]
    print(f"Correspondence analysis and k-means, after that: {seconds:.0f} s", flush=True)


def browsing(page: Path) -> None:
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium") or ""
    as_root = hasattr(os, "geteuid") and os.geteuid() == 0
    for flag in ["headless", "disable-background-networking"] + ["no-sandbox"] * as_root:
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(
        options, webdriver.ChromeService(shutil.which("chromedriver"))
    ) as browser:
        started = time.perf_counter()
        browser.get(page.as_uri())
        while not browser.find_element(By.CLASS_NAME, "tip").is_displayed():
            browser.find_element(By.ID, "map").send_keys(webdriver.Keys.ARROW_LEFT)
        print(f"The map answers after {time.perf_counter() - started:.1f} s")
        for query in ("wimbledon", "interest rates", "said"):
            (search := browser.find_element(By.ID, "search")).clear()
            started = time.perf_counter()
            search.send_keys(query + webdriver.Keys.ENTER)
            while query not in (found := browser.find_element(By.ID, "found").text):
                pass
            print(f"{found}: {time.perf_counter() - started:.1f} s")


def main() -> None:
    counting(texts := stretches())
    with tempfile.TemporaryDirectory() as folder:
        pd.DataFrame({"text": texts}).to_csv(path := Path(folder, "texts.csv"), index=False)
        words = [sys.executable, "-m", "anypca", "themes", path, "-k", str(THEMES), "-o", folder]
        seconds = timed(subprocess.run, words, check=True, capture_output=True)[0]
        page = Path(folder, "report.html")
        print(f"anypca themes: {seconds:.0f} s, and a page of {page.stat().st_size / 1e6:.0f} MB")
        browsing(page)


if __name__ == "__main__":
    main()
