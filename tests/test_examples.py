"""The manual's commands, run in its order, on small files that have the names it uses.

Those that a page shows with their output are run by `test_tutorial.py`.
"""

import csv
import re
import shlex
import shutil

import docx
import pandas as pd
import psutil
import pyarrow.dataset as ds
import pytest
import requests

import raypan as package
from raypan.cluster.local import free_ports
from raypan.storage.uri import Uri
from tests import corpora, fitting
from tests.test_docs import ROOT

PAGES = ["data", "questions", "segment", "mlflow", "operations", "install"]
# A grammar, a server that never ends, or what needs the reader's own corpora, store or history.
NOT_RUN = re.compile(r" \[|^ui\b|/data/|s3://|\$|--rollback")


def commands(page):
    text = (ROOT / page).read_text().replace("\\\n", " ")
    lines = re.findall(r"^    raypan (.*)$", text, re.M)
    return [shlex.split(line, comments=True) for line in lines if not NOT_RUN.search(line)]


def programs(page):
    return re.findall(r"^```python\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S)


def write_csv(file, *rows):
    with file.open("w", newline="") as sink:
        csv.writer(sink).writerows(rows)


def furnish(folder):
    for name, writers in ("train", range(24)), ("test", range(30, 36)), ("held-out", range(40, 46)):
        corpora.write_pairs(folder / "corpus" / name, 7 * len(writers), writers)
    texts = [corpora.prose(writer, 9) for writer in range(4)]
    rows = [{"id": number, "text": text} for number, text in enumerate(texts)]
    corpora.write_jsonl(folder / "corpus/test/texts.jsonl", rows)
    write_csv(folder / "pairs.csv", ["id", "id1", "id2"], ["007", 0, 1])
    write_csv(folder / "essays.csv", ["Draft", "Final"], texts[:2])
    (folder / "essay.txt").write_text("\n\n".join(texts))
    for name, writers in {
        "essays": [0, 0, 1],
        "earlier-essays": [0],
        "other-essays": range(24),
    }.items():
        (folder / name).mkdir()
        for number, writer in enumerate(writers):
            (folder / name / f"{number}.txt").write_text(
                corpora.prose(writer, name + str(number), 600)
            )
    for writer in range(2):
        (student := folder / "students" / str(writer)).mkdir(parents=True)
        (student / "earlier.txt").write_text(corpora.prose(writer, "earlier", 600))
    essay = docx.Document()
    for text in texts:
        essay.add_paragraph(text)
    essay.save(folder / "essay.docx")
    corpora.write_jsonl(folder / "baseline/answers.jsonl", [{"id": "p0", "value": 1}])
    shutil.copytree(folder / "corpus/held-out", folder / "inbox")
    documents = corpora.load("style-change", corpora.write_documents(folder / "d"), folder / "s")
    fitting.fit("style-change/random", documents).save(Uri.of(folder / "runs/changes/model"))


def test_the_manuals_commands_work(cluster, raypan, tmp_path):
    furnish(tmp_path)
    pages = "README.md", *(f"docs/{name}.md" for name in PAGES)
    ran = [command for page in pages for command in commands(page) if raypan(*command).out]
    assert len(ran) >= 12
    assert len(ds.dataset(tmp_path / "scores").to_table()) == 42
    assert {"essay.html", "groups.html", "evaluation.html"} <= {p.name for p in tmp_path.iterdir()}


def test_the_ray_data_examples_work(cluster, tetragram, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    texts = [corpora.prose(writer, part) for writer, part in ((0, 0), (0, 1), (1, 0))]
    pairs = pd.DataFrame({"user": [7, 8], "text1": texts[0], "text2": texts[1:]})
    pairs.to_parquet("pairs.parquet")
    pd.DataFrame({"user": [7, 8, 9], "body": texts}).to_parquet("posts.parquet")
    exec(programs("docs/lifecycle.md")[0], {"folder": str(tetragram), "data": tmp_path})
    scored, embedded = (
        pd.read_parquet(each).sort_values("user") for each in ("scored", "embedded")
    )
    model = package.load(tetragram)
    assert list(scored["value"]) == pytest.approx(model.score(texts[0], texts[1:]))
    assert list(embedded["body"]) == texts
    assert embedded["vector"].iloc[2] == pytest.approx(model.embed(texts[2]), abs=1e-6)


@pytest.mark.deployment
@pytest.mark.skipif(
    {name for name, card in psutil.net_if_stats().items() if card.isup} != {"lo"},
    reason="a replica of Ray Serve listens on every address, so this needs loopback alone",
)
def test_the_ray_serve_example_works(cluster, tetragram):
    from ray import serve

    (port,), texts = free_ports(1), [corpora.prose(0, part) for part in range(2)]
    serve.start(http_options={"port": port})
    try:
        exec(programs("docs/lifecycle.md")[1], {"folder": str(tetragram), "__name__": "__main__"})
        good, bad = (
            requests.post(f"http://127.0.0.1:{port}", json=[row], timeout=120)
            for row in ({"text1": texts[0], "text2": texts[1]}, {"text": texts[0]})
        )
    finally:
        serve.shutdown()
    assert good.json()[0]["value"] == pytest.approx(package.load(tetragram).score(*texts))
    assert bad.status_code == 400 and "needs text1 and text2" in bad.json()["error"]
