"""Every store keeps the same promises. tests/deployment/test_stores.py adds training."""

import json
from http.server import BaseHTTPRequestHandler

import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet as pq
import pytest

from raypan.cluster import doctor
from raypan.core.predictor import Predictor
from raypan.storage import exclusive_write, gcs
from raypan.storage.uri import Uri
from raypan.training.output.checkpoints import Checkpoint, Checkpoints
from raypan.utils.environment import variables
from tests import corpora, programs, s3, stores, trees
from tests.search import accounts
from tests.stores import ODD

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module", params=["disk", "minio", "seaweedfs", "gcs"])
def server(request, tmp_path_factory):
    if request.param == "seaweedfs":
        yield stores.on_s3(f"s3://{s3.BUCKET}/{stores.PREFIX}", request.getfixturevalue("s3"))
        return
    with getattr(stores, request.param)(tmp_path_factory.mktemp(request.param)) as found:
        yield found


@pytest.fixture
def store(server):
    with variables(server.environment):
        yield server


def pairs(numbers):
    return [
        {"id": f"p{n}", "text1": corpora.prose(n, 0), "text2": corpora.prose(n % 3, 1)}
        for n in numbers
    ]


@pytest.mark.parametrize("name", ["a#b", "100%", "50%de", "über", "a b+c", "100% a%20b"])
def test_a_name_means_itself(store, name):
    (Uri.of(store / "names") / name).write(name.encode())
    assert Uri.of(store / f"names/{name}").read() == name.encode()
    assert name in Uri.of(store / "names").files()


def test_an_escape_is_decoded_unless_a_file_has_that_very_name(store):
    folder = Uri.of(store / "escapes")
    assert Uri.of(store / "escapes/a%20b").name == ("a%20b" if folder.is_local else "a b")
    (folder / "a%20b").write(b"")
    assert Uri.of(store / "escapes/a%20b").name == "a%20b"


def test_a_large_file_is_read_in_ranges_while_others_are_open(store):
    (file := Uri.of(store / "large")).write(content := bytes(range(251)) * 2**16)
    with file.open() as first, file.open() as second:
        assert first.read_at(9, 10**7) + second.read(9) == content[10**7 :][:9] + content[:9]
        assert first.size() == len(content) and second.read() == content[9:]
    with pytest.raises(FileNotFoundError):
        (file.parent / "absent").open()


def test_the_newest_checkpoint_is_found(store):
    checkpoints = Checkpoints(Uri.of(store / ODD))
    for step in 1, 2, 3:
        Checkpoint(newest := checkpoints.new_folder(step), {"step": step}, {}).complete()
    checkpoints.prune(newest, 2)
    assert len(checkpoints.whole()) == 2 and checkpoints.latest().state == {"step": 3}


def test_only_the_first_writer_creates_a_file(store):
    file = Uri.of(store / f"{ODD}/claim")
    assert [exclusive_write.create_if_absent(file, each) for each in (b"a", b"b")] == [True, False]
    assert file.read() == b"a"


def test_the_top_of_a_prefix_is_a_folder_that_the_doctor_accepts(store):
    top = store.root + store.options
    with Uri.of(top).scratch() as folder:
        assert folder.is_folder() and Uri.of(top).is_folder()
    assert not folder.exists() and "can be written to" in doctor.check_writable(top)


def test_scoring(store, raypan, tetragram):
    model, given = store.upload(tetragram, f"{ODD}/model"), store.put(f"{ODD}.jsonl", pairs([1, 2]))
    command = "score", "-m", model, "-i", given, "-o", store / f"{ODD}/answers", "--local"
    raypan(*command)
    lines = Uri.of(store / f"{ODD}/answers/answers.jsonl").read().splitlines()
    assert [json.loads(line)["id"] for line in lines] == ["p1", "p2"]
    assert "Nothing to do" in raypan(*command).err


def test_preparing_and_calibrating(store, raypan, tetragram):
    rows = trees.pairs("a", 70, labelled=True)
    given, corpus, model = store.put("labelled.jsonl", rows), store / "corpus", store / "refitted"
    raypan("prepare", "-i", given, "-o", corpus, "--local")
    raypan("calibrate", "-m", tetragram, "-i", corpus, "-o", model, "--local")
    assert Predictor.load(Uri.of(model)).metadata.sets["recalibration"].labels == len(rows)
    assert not [name for name in Uri.of(model).listing(True) if name.startswith(".")]


def test_nights(store, raypan, tetragram, mlflow_store):
    command = "nightly", "-m", tetragram, "-i", store / "inbox #1", "-o", store / f"{ODD}/nights"
    command += "--local", "--settle", 0, "--json", "--tracking-uri", mlflow_store
    for name, numbers in ("ü", [1, 2]), ("100%", [3]), ("100%", [3, 4]):
        store.put(f"inbox #1/{name}.jsonl", pairs(numbers))
        assert json.loads(raypan(*command).out)["waiting"] == []
    assert json.loads(raypan(*command).out)["records"] == 0
    out = Uri.of(store / f"{ODD}/nights")
    rows = pyarrow.dataset.dataset(out.path, filesystem=out.fs).to_table()
    assert sorted(rows["id"].to_pylist()) == ["p1", "p2", "p3", "p4"]


def test_a_watch_list(store, raypan, tetragram, mlflow_store):
    known, out = store.put("banned.jsonl", accounts.known()), store / f"{ODD}/watched"
    command = "nightly", "-m", tetragram, "--known", known, "-i", store / "posts", "-o", out
    command += "--local", "--settle", 0, "--tracking-uri", mlflow_store
    for piece in 2, 3:
        store.put(f"posts/{piece}.jsonl", accounts.rows("n", [1, 2], [piece]))
        raypan(*command, "--html", store / "page.html")
        Uri.of(store / f"posts/{piece - 1}.jsonl").remove()
    assert "1 new account, 2 posts" in raypan("forget", "-o", out, "n1").out
    rows = pq.read_table(pa.BufferReader((Uri.of(out) / "_current.parquet").read())).to_pylist()
    assert [(row["id"], row["candidate"], row["batch"]) for row in rows] == [("n2", "k2", 2)]
    assert not Uri.of(store / "page.html").exists()


def test_search(store, raypan, tetragram):
    known, new = store.put("known.jsonl", accounts.known()), store.put("ü.jsonl", accounts.new())
    out = store / f"{ODD}/leads"
    raypan("search", "-m", tetragram, "--known", known, "-i", new, "-o", out, "--local")
    rows = map(json.loads, (Uri.of(out) / "matches.jsonl").read().splitlines())
    assert accounts.firsts(rows)["n20"]["candidate"] == "k20"


def test_google_is_asked_to_refuse_a_second_writer():
    """The emulator ignores the condition, so a stand-in refuses it."""

    class Occupied(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_error(412 if "ifGenerationMatch=0" in self.path else 400)

    with programs.serving(Occupied) as address:
        root = f"gs://anonymous@bucket?scheme=http&endpoint_override={address}"
        assert not gcs.create_if_absent(root, "bucket/claim", b"a")
