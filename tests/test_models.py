"""Finding, downloading and loading models, and refusing the ones that would give wrong numbers."""

import http.server
import json
import pickle
import shutil
import socket
import subprocess
import sys
import threading
from pathlib import Path

import pytest
import safetensors.torch
import stock
import torch

import llmscope
from llmscope.core import download, kernels, placement
from llmscope.core.store import Store


@pytest.fixture
def folder(tiny_model, tmp_path):
    return Path(shutil.copytree(tiny_model(), tmp_path / "model"))


def configure(folder, **settings):
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | settings))


@pytest.mark.parametrize("name", [stock.MINILM, stock.BERT, stock.T5])
def test_the_wrong_kind_of_model_is_refused_with_what_does_work(real, name):
    with pytest.raises(llmscope.Error, match=r"does not predict next tokens.*`embed`"):
        llmscope.logits("a b", model=real(name, "weights" if name == stock.MINILM else "tokenizer"))


def test_a_closed_model_is_only_a_tokenizer(cli, real):
    for command in ("logits", "embed"):
        assert "not public" in cli.error(command, "a", "-m", real("gpt-4o", "tokenizer"))


def test_a_missing_weight_is_never_made_up(folder):
    weights = safetensors.torch.load((folder / "model.safetensors").read_bytes())
    del weights["lm_head.weight"]
    safetensors.torch.save_file(weights, folder / "model.safetensors")
    with pytest.raises(llmscope.Error, match=r"lacks 1 .* lm_head\.weight"):
        llmscope.logits("a", model=folder)


@pytest.mark.parametrize("name", ["model.safetensors", "tokenizer.json", "config.json"])
def test_a_damaged_file_is_named(folder, name):
    (folder / name).write_bytes((folder / name).read_bytes()[:-20])
    with pytest.raises(llmscope.Error, match=f"{name} cannot be read"):
        llmscope.logits("a", model=folder)


def test_weights_that_give_nan_are_an_error(folder):
    weights = safetensors.torch.load((folder / "model.safetensors").read_bytes())
    weights["lm_head.weight"][7] = torch.nan
    safetensors.torch.save_file(weights, folder / "model.safetensors")
    for analysis in (llmscope.logits, llmscope.loss, llmscope.generate):
        with pytest.raises(llmscope.Error, match="NaN"):
            analysis("a b", model=folder)


def test_a_repositorys_code_is_never_run(folder, tiny_model):
    (folder / "own.py").write_text(f"open({str(folder / 'ran')!r}, 'w')")
    own = {"auto_map": {"AutoConfig": "own.Config", "AutoModelForCausalLM": "own.Model"}}
    configure(folder, attn_implementation="someone/kernel", _attn_implementation="someone/kernel", **own)
    assert llmscope.loss("a b", model=folder)[0]["loss"] == llmscope.loss("a b", model=tiny_model())[0]["loss"]
    configure(folder, model_type="homemade")
    with pytest.raises(llmscope.Error, match="its own code"):
        llmscope.logits("a", model=folder)
    assert not (folder / "ran").exists()


def test_pickles_give_their_weights_and_nothing_else(folder, tiny_model):
    class Trap:
        def __reduce__(self):
            return open, (str(folder / "ran"), "w")

    torch.save(safetensors.torch.load_file(folder / "model.safetensors"), folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()
    for analysis, field in ((llmscope.loss, "loss"), (llmscope.embed, "vector")):
        assert analysis("a b", model=folder)[0][field] == analysis("a b", model=tiny_model())[0][field]
    (folder / "pytorch_model.bin").write_bytes(pickle.dumps(Trap(), protocol=2))
    for analysis in (llmscope.loss, llmscope.embed):
        with pytest.raises(llmscope.Error, match="could not be loaded"):
            analysis("a b", model=folder)
    assert not (folder / "ran").exists()


def test_too_little_memory_means_the_checkpoints_dtype_and_then_a_refusal(folder, monkeypatch):
    numbers = stock.model(str(folder)).num_parameters()
    configure(folder, dtype="bfloat16")
    monkeypatch.setattr(placement, "total_memory", lambda: 3 * numbers)
    rows = llmscope.logits("a", model=folder, device="cpu")
    assert (rows.meta["models"][0]["dtype"], "runs in bfloat16" in rows.notes[0]) == ("bfloat16", True)
    configure(folder, dtype="float16")
    monkeypatch.setattr(placement, "total_memory", lambda: numbers)
    with pytest.raises(llmscope.Error, match=r"needs .* in float32 and .* in float16, and cpu has .* --device all"):
        llmscope.logits("a", model=folder, device="cpu")


@pytest.mark.parametrize(("rows", "pack"), [(None, True), (16, True), (16, False)])
def test_the_fast_layer_equals_the_stock_one_gradients_included(rows, pack):
    torch.manual_seed(0)
    plain = torch.nn.Linear(24, 50).requires_grad_(False)
    fast = kernels.FastLinear(plain.weight, plain.bias, rows, pack)
    for x in (torch.randn(3, 7, 24), torch.randn(24, 5).T, torch.randn(24), torch.randn(0, 24)):
        assert torch.allclose(fast(x), plain(x), atol=1e-5)
    x = torch.randn(3, 24, requires_grad=True)
    gradients = [torch.autograd.grad(layer(x).square().sum(), x)[0] for layer in (fast, plain)]
    assert torch.allclose(*gradients, atol=1e-5)


def test_stock_layers_serve_where_the_fast_operator_is_missing(folder, tiny_model, monkeypatch):
    expected = llmscope.loss("the cat sat", model=tiny_model())[0]["loss"]
    monkeypatch.setattr(kernels, "available", lambda: False)
    monkeypatch.setattr(kernels, "times_transposed", None)
    assert llmscope.loss("the cat sat", model=folder)[0]["loss"] == pytest.approx(expected, abs=1e-5)


def test_the_store_drops_the_least_recently_used():
    store, loads = Store(budget=100), []
    for name in "abacab":
        store.get(name, "stamp", name, 40, lambda name=name: loads.append(name))
    assert (loads, store.names()) == (list("abcb"), ["a", "b"])


def test_a_model_over_the_budget_stays_with_its_tokenizer_until_another_comes():
    store, loads = Store(budget=10**9), []
    for part in ["a tokenizer", "a network", "a tokenizer", "a network", "b tokenizer", "a tokenizer"]:
        store.get(part, "stamp", part[0], 10**10 if "network" in part else 10**8, lambda part=part: loads.append(part))
    assert loads == ["a tokenizer", "a network", "b tokenizer", "a tokenizer"]


@pytest.fixture
def hub(tiny_model, tmp_path):
    """A local stand-in for the Hub, with one sharded model, and the settings that point at it."""
    files, commit, requests = tmp_path / "hub", "c0ffee".ljust(40, "0"), []
    shutil.copytree(tiny_model(), files, ignore=shutil.ignore_patterns("*.safetensors"))
    stock.model(tiny_model()).save_pretrained(files, max_shard_size="45KB")
    (files / "tf_model.h5").write_text("not needed")

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            name, status, headers = self.path.rpartition("/")[2], 200, {"X-Repo-Commit": commit}
            if "/gated" in self.path:
                status, headers, body = 403, {"X-Error-Code": "GatedRepo"}, b""
            elif "/acme/tiny" not in self.path:
                status, headers, body = 404, {"X-Error-Code": "RepoNotFound"}, b""
            elif self.path.startswith("/api/"):
                listing = [{"rfilename": path.name} for path in files.iterdir()]
                body = json.dumps({"id": "acme/tiny", "sha": commit, "siblings": listing}).encode()
            else:
                body = (files / name).read_bytes()
            self.send_response(status)
            for key, value in (headers | {"ETag": f'"{name.encode().hex()}"', "Content-Length": len(body)}).items():
                self.send_header(key, value)
            self.end_headers()
            self.wfile.write(body if self.command == "GET" else b"")

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        endpoint = f"http://127.0.0.1:{server.server_port}"
        yield {"HF_ENDPOINT": endpoint, "HF_HOME": str(tmp_path / "cache"), "HF_HUB_OFFLINE": "0"}, requests
        server.shutdown()


def test_only_what_is_needed_is_downloaded_and_cached_means_offline(fresh_cli, hub):
    env, requests = hub

    def shards():
        return {path for path in requests if path.endswith(".safetensors")}

    assert "llmscope fetch acme/tiny" in fresh_cli.error("tokenize", "a", "-m", "acme/tiny", "--offline", env=env)
    assert not requests
    assert "downloading" in fresh_cli("tokenize", "a", "-m", "acme/tiny", env=env).err
    assert not shards()
    fresh_cli("embed", "the", "-m", "acme/tiny", env=env)
    assert len(shards()) == 1
    [row] = fresh_cli.rows("fetch", "acme/tiny", env=env)
    assert (row["commit"][:6], len(shards()) > 2, any("tf_model" in path for path in requests)) == (
        "c0ffee",
        True,
        False,
    )
    requests.clear()
    assert len(fresh_cli.rows("logits", "a", "-m", "acme/tiny", "-m", f"acme/tiny@{row['commit']}", env=env)) == 20
    assert (fresh_cli("fetch", "acme/tiny", env=env).err, requests) == ("", [])


def test_a_vocabulary_cached_without_its_settings_is_completed(fresh_cli, hub, tmp_path):
    env, requests = hub
    arguments = ("tokenize", "a", "-m", "acme/tiny", "--no-worker")
    fresh_cli(*arguments, env=env)
    next((tmp_path / "cache").rglob("tokenizer_config.json")).unlink()
    (tmp_path / "hub/tokenizer_config.json").unlink()
    assert "downloading" in fresh_cli(*arguments, env=env).err
    requests.clear()  # now it is known that there are none
    assert (fresh_cli(*arguments, env=env).err, requests) == ("", [])


@pytest.mark.parametrize("command", ["tokenize", "loss"])
def test_a_model_that_cannot_be_had_says_why_and_the_others_still_show(fresh_cli, hub, tiny_model, command):
    models = ["-m", "distilgtp2", "-m", tiny_model(), "-m", "acme/gated", "-m", "./nowhere"]
    run = fresh_cli(command, "a", *models, "--get", "model", env=hub[0], status=2)
    assert run.out.split() == [tiny_model()]
    for said in ("Did you mean distilgpt2?", "acme/gated is gated", "./nowhere is neither a folder"):
        assert said in run.err


def test_a_damaged_first_model_leaves_the_second_to_answer(cli, folder, tiny_model):
    (folder / "model.safetensors").write_bytes(b"")
    [row] = cli.rows("logits", "a", "-m", folder, "-m", tiny_model(), "-n", 1, status=2)
    assert (row["model"], row["kl"]) == (tiny_model(), None)
    assert "twice" in cli.error("logits", "a", "-m", folder, "-m", folder)


def test_a_download_that_stalls_times_out_and_says_what_to_do_offline(tmp_path, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setenv("https_proxy", f"http://127.0.0.1:{silent.getsockname()[1]}")
        monkeypatch.setenv("no_proxy", "")
        monkeypatch.setenv("TIKTOKEN_CACHE_DIR", str(tmp_path))
        monkeypatch.setattr(download, "TIMEOUT", 0.2)
        with pytest.raises(llmscope.Error, match=f"did not answer in time.* offline, save https://.* as {tmp_path}/"):
            llmscope.tokenize("a", model="p50k_base", show="count")


def test_vocabularies_go_to_a_lasting_folder(fresh_cli, tmp_path):
    env = {"TIKTOKEN_CACHE_DIR": "", "XDG_CACHE_HOME": str(tmp_path), "LLMSCOPE_OFFLINE": "1"}
    assert f"{tmp_path}/llmscope/tiktoken/" in fresh_cli.error("tokenize", "a", "-m", "gpt-4o", env=env)


def test_listing_transformers_models_once_loses_none():
    code = "import transformers.models as models; print(sorted(dir(models)), sorted(models._class_to_module.items()))"
    ours = f"from llmscope.core import process; process.claim_process(); process.list_models_once(); {code}"
    assert len({subprocess.check_output([sys.executable, "-c", each]) for each in (code, ours)}) == 1
