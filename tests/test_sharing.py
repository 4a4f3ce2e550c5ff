"""Uploading a run's folder to the hub, and opening someone else's from it."""

import shutil
from pathlib import Path

import huggingface_hub
import mock_hub
import pytest
from huggingface_hub import constants

import unigen
from unigen.checkpoint import Checkpoint
from unigen.cli.arguments import parse
from unigen.config import merge, read_yaml, to_yaml
from unigen.errors import UserError
from unigen.hub import locate, shared
from unigen.nn.foreign import network_of
from unigen.training.plan import plan_run

RELEASED = Path(__file__).with_name("released")
NAME = "hf:owner/model"
TINY = ["model.width=16", "model.encoder_layers=1", "model.decoder_layers=1", "train.max_steps=2"]


@pytest.fixture(autouse=True)
def hub(monkeypatch, tmp_path):
    with mock_hub.running() as server:
        address = f"http://127.0.0.1:{server.server_port}"
        settings = {
            "ENDPOINT": address,
            "HUGGINGFACE_CO_URL_TEMPLATE": address + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_CACHE": str(tmp_path / "hub"),
            "HF_HUB_OFFLINE": False,
            "HF_HUB_ETAG_TIMEOUT": 10,  # the environment's may be more than a socket can wait
            "HF_HUB_DISABLE_XET": True,
            "HF_HUB_DISABLE_TELEMETRY": True,
            "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
        }
        for key, value in settings.items():
            monkeypatch.setattr(constants, key, value)
        monkeypatch.setattr("platformdirs.user_cache_path", lambda name: tmp_path / "cache")
        yield server
    shared._download.cache_clear()


def upload(folder):
    shared._download.cache_clear()
    api = huggingface_hub.HfApi(token=False)
    return api.upload_folder(repo_id="owner/model", folder_path=folder).oid


def decoded(checkpoint):
    return unigen.load(checkpoint, engine="torch").generate(["the dog", "row 7"])


@pytest.fixture(scope="module")
def run(train, tmp_path_factory):
    folder = tmp_path_factory.mktemp("private")
    (folder / "secret.tsv").write_text("".join(f"row {n}\tZeile {n}\n" for n in range(40)))
    return train(folder / "run", "task=mt", "model=ctc", f"data.train={folder / 'secret.tsv'}", *TINY)


def test_a_run_uploads_as_it_is_without_its_data_or_paths(hub, run):
    files = hub.commits[upload(run)]
    assert sorted(files) == [
        ".gitignore",
        "README.md",
        "assets/shortlist.safetensors",
        "codecs/source/subwords.model",
        "config.yaml",
        "model.safetensors",
    ]
    for content in files.values():
        assert run.parent.name.encode() not in content and b"secret" not in content
    card = huggingface_hub.ModelCard(files["README.md"].decode())
    assert (card.data.library_name, card.data.pipeline_tag) == ("unigen", "translation")
    assert decoded(NAME) == decoded(run)


def test_the_run_itself_still_knows_its_data(run):
    data = {"train": [str(run.parent / "secret.tsv")]}
    assert Checkpoint(run).options["data"] == data
    assert plan_run(parse([f"config={run / 'config.yaml'}"])).options["data"] == data


def test_a_shared_checkpoint_is_a_start_and_a_teacher(run, train, tmp_path):
    upload(run)
    data = f"data.train={run.parent / 'secret.tsv'}"
    tuned = train(tmp_path / "tuned", f"init={NAME}", data, "train.max_steps=1")
    assert huggingface_hub.ModelCard.load(tuned / "README.md").data.base_model == "owner/model"
    assert plan_run(parse([f"teacher={NAME}", "model=cmlm", data])).model.width == 16


def test_a_name_follows_the_hub_unless_pinned_or_offline(run, monkeypatch):
    first = upload(run)
    assert decoded(NAME) == decoded(run)
    upload(RELEASED / "text")
    assert decoded(NAME) == decoded(RELEASED / "text") != decoded(run)
    assert decoded(f"{NAME}@{first}") == decoded(run)
    shared._download.cache_clear()
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert decoded(NAME) == decoded(RELEASED / "text")


@pytest.mark.parametrize("from_hub", [True, False])
def test_a_download_names_no_file_and_brings_no_code(tmp_path, capsys, from_hub):
    folder, secret = shutil.copytree(RELEASED / "speech", tmp_path / "theirs"), tmp_path / "secret.txt"
    secret.write_text("a secret\n")
    (folder / "code.py").write_text("raise SystemExit")
    (folder / "engines").mkdir()
    (folder / "engines/graph.onnx").write_text("theirs")
    (folder / "paths.yaml").write_text(to_yaml({"data": {"valid": [str(secret)]}}))
    asked = {"data": {"test": ["secret.txt"]}, "plugins": str(folder / "code.py"), "init": str(tmp_path)}
    decoder = {"name": "ctc_beam", "lm": "secret.txt", "lm_weight": 1.0}
    (folder / "config.yaml").write_text(
        to_yaml(merge(read_yaml(folder / "config.yaml"), asked) | {"decoder": decoder})
    )
    upload(folder)
    name = NAME if from_hub else f"hf:{folder}"
    assert unigen.load(name, engine="torch").decoder.config.lm is None
    assert "decoder.lm='secret.txt'" in capsys.readouterr().err
    copy = locate(name)
    assert {path.name for path in copy.iterdir()} <= {"config.yaml", "model.safetensors", "codecs"}
    assert "secret" not in str(Checkpoint(copy).options) and str(tmp_path) not in str(
        Checkpoint(copy).options
    )


def test_a_link_out_of_a_downloaded_folder_is_refused(tmp_path):
    folder = shutil.copytree(RELEASED / "text", tmp_path / "theirs")
    (folder / "README.md").symlink_to(__file__)
    with pytest.raises(UserError, match="not a plain file"):
        locate(f"hf:{folder}")


def test_a_damaged_download_is_refused_by_its_name(hub, run):
    files = hub.commits[upload(run)]
    files["model.safetensors"] = files["model.safetensors"][:-1] + b"!"
    with pytest.raises(UserError, match=r"hf:owner/model/model\.safetensors is damaged"):
        locate(NAME)


def test_stored_settings_choose_no_code_for_transformers():
    sizes = {"model_type": "vit", "hidden_size": 12, "num_hidden_layers": 1, "intermediate_size": 8}
    code = {"attn_implementation": "owner/kernel", "auto_map": {"AutoModel": "code.Model"}}
    config = network_of(sizes | code).config
    assert (config.hidden_size, config._attn_implementation) == (12, "sdpa")
    assert not hasattr(config, "auto_map")
