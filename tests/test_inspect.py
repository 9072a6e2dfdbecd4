"""`inspect` against transformers' own counts, published sizes, and a Hub of our own that logs what is asked of it."""

import hashlib
import json
import re
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
import stock
import tiny
import torch
import transformers
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.torch import load_file, save_file

import llmscope.api
from llmscope import inspect

LLAMA_3 = {
    "model_type": "llama",
    "vocab_size": 128_256,
    "num_key_value_heads": 8,
    "tie_word_embeddings": False,
    "dtype": "bfloat16",
}
SIZES = ("hidden_size", "num_hidden_layers", "num_attention_heads", "intermediate_size")


def row_of(model, **options):
    [row] = inspect(model=model, **options)
    return row


def only_config(folder, config):
    folder.mkdir(exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    return str(folder)


def config_of(folder):
    return json.loads(Path(folder, "config.json").read_text())


def parts_of(row):
    return [count for name, count in row.items() if name.endswith("_parameters") and name != "active_parameters"]


def test_gpt2_counts_tied_weights_once_and_its_stored_masks_not_at_all(gpt2):
    row = row_of(gpt2)
    expected = {
        "parameters": 124_439_808,
        "layers": 12,
        "heads": 12,
        "d_model": 768,
        "vocab_size": 50_257,
        "context": 1_024,
        "d_mlp": 3_072,
        "positions": "learned",
        "norm": "LayerNorm",
        "tied": True,
        "kind": "decoder",
        "counted_from": "headers",
        "embedding_parameters": 50_257 * 768,
        "position_parameters": 1_024 * 768,
        "attention_parameters": 12 * 4 * (768 * 768 + 768),
        "mlp_parameters": 12 * (2 * 768 * 3_072 + 3_072 + 768),
        "norm_parameters": 25 * 2 * 768,
        "weight_bytes": 4 * 124_439_808,
        "kv_bytes_per_token": 12 * 2 * 768 * 4,
        "chinchilla_tokens": 20 * 124_439_808,
        "chinchilla_flops": pytest.approx(120 * 124_439_808**2),
    }
    assert {field: row[field] for field in expected} == expected


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        (stock.PYTHIA, {"parameters": 70_426_624, "tied": False, "positions": "rotary", "dtype": "float16"}),
        (stock.SMOLLM2, {"parameters": 134_515_008, "kv_heads": 3, "norm": "RMSNorm", "kv_bytes_per_token": 23_040}),
        (stock.MINILM, {"parameters": 22_713_216, "kind": "encoder", "tied": None, "kv_bytes_per_token": None}),
        (stock.BERT, {"parameters": 110_106_428, "kind": "encoder", "tied": True, "d_mlp": 3_072}),
    ],
)
def test_real_models(real, name, expected):
    row = row_of(real(name))
    assert {field: row[field] for field in expected} == expected
    assert sum(parts_of(row)) == row["parameters"]


def test_the_three_sizes_of_llama_3_from_their_configs(tmp_path):
    sizes = [(4_096, 32, 32, 14_336), (8_192, 80, 64, 28_672), (16_384, 126, 128, 53_248)]
    folders = [only_config(tmp_path / str(each[0]), LLAMA_3 | dict(zip(SIZES, each, strict=True))) for each in sizes]
    rows = inspect(model=folders)
    assert [row["model"] for row in rows] == folders
    assert [row["parameters"] for row in rows] == [8_030_261_248, 70_553_706_496, 405_853_388_800]
    assert [row["kv_bytes_per_token"] for row in rows] == [131_072, 327_680, 516_096]
    assert rows[1]["chinchilla_tokens"] == pytest.approx(1.4e12, rel=0.01)


@settings(max_examples=15)
@given(*(st.integers(1, most) for most in (3, 4, 4, 8, 99, 500)), st.booleans())
def test_a_llama_of_any_size_follows_the_formula(tmp_path_factory, layers, kv, sharing, half, mlp, vocabulary, tied):
    heads, d_head = kv * sharing, 2 * half
    width = heads * d_head
    config = LLAMA_3 | dict(zip(SIZES, (width, layers, heads, mlp), strict=True))
    config |= {"num_key_value_heads": kv, "vocab_size": vocabulary, "tie_word_embeddings": tied}
    row = row_of(only_config(tmp_path_factory.mktemp("llama"), config))
    table, attention = vocabulary * width, layers * 2 * width * (width + kv * d_head)
    norms = (2 * layers + 1) * width
    assert parts_of(row) == [table, 0, attention, layers * 3 * width * mlp, norms, 0 if tied else table, 0]
    assert (row["d_mlp"], row["kv_bytes_per_token"], row["tied"]) == (mlp, 4 * layers * kv * d_head, tied)


@pytest.mark.parametrize("architecture", tiny.ARCHITECTURES)
def test_headers_and_config_both_give_what_transformers_has(tiny_model, tmp_path, architecture):
    folder = tiny_model(architecture)
    row, model = row_of(folder), stock.model(folder)
    assert row["parameters"] == sum(parts_of(row)) == model.num_parameters()
    assert row["embedding_parameters"] == model.get_input_embeddings().weight.numel()
    assert row["tied"] == (model.get_input_embeddings().weight is model.get_output_embeddings().weight)
    assert (row["layers"], row["d_model"], row["vocab_size"]) == (2, 32, tiny.ROWS)
    [norm, *_] = [type(module).__name__ for module in model.modules() if "Norm" in type(module).__name__]
    assert norm.endswith(row["norm"])
    if architecture == "mamba":
        assert (row["heads"], row["d_mlp"], row["positions"], row["kv_bytes_per_token"]) == (None,) * 4
    else:
        with torch.no_grad():
            cache = model(torch.tensor([[5]]), use_cache=True).cache
        assert row["kv_bytes_per_token"] == sum(layer.keys.nbytes + layer.values.nbytes for layer in cache.layers)
        assert (row["heads"], row["kv_heads"], row["d_head"]) == (4, *cache.layers[0].keys.shape[1::2])
        assert row["d_mlp"] == (48 if {"intermediate_size", "ffn_dim"} & set(tiny.ARCHITECTURES[architecture]) else 128)
        rotates = any("Rotary" in type(module).__name__ for module in model.modules())
        assert row["positions"] == ("rotary" if rotates else "ALiBi" if architecture in ("bloom", "mpt") else "learned")
    imagined = row_of(only_config(tmp_path, config_of(folder)))
    assert imagined == row | {"model": str(tmp_path), "counted_from": "config"}


def test_only_the_chosen_experts_are_active(tiny_model):
    row = row_of(tiny_model("mixtral"))
    assert (row["experts"], row["active_experts"]) == (4, 2)
    assert row["parameters"] - row["active_parameters"] == 2 * 2 * (3 * 32 * 48)  # blocks, idle experts, their size


def test_an_encoder_and_a_decoder_share_one_table(tmp_path):
    config = transformers.T5Config(vocab_size=50, d_model=8, d_kv=4, d_ff=12, num_layers=1, num_heads=2)
    model = transformers.T5ForConditionalGeneration(config)
    config.save_pretrained(tmp_path)
    save_file({name: tensor.clone() for name, tensor in model.state_dict().items()}, tmp_path / "model.safetensors")
    row = row_of(tmp_path)
    assert (row["parameters"], row["kind"], row["positions"]) == (model.num_parameters(), "encoder-decoder", "relative")


def test_shards_are_added_up(tiny_model, tmp_path):
    stock.model(tiny_model()).save_pretrained(tmp_path, max_shard_size="30KB")
    shards = list(tmp_path.glob("*.safetensors"))
    assert len(shards) > 1
    assert row_of(tmp_path) == row_of(tiny_model()) | {"model": str(tmp_path)}
    shards[0].unlink()
    with pytest.raises(llmscope.Error, match=f"has no {shards[0].name}"):
        row_of(tmp_path)


def test_packed_weights_are_not_counted_as_parameters(tiny_model, tmp_path):
    weights = load_file(Path(tiny_model(), "model.safetensors"))
    packed = {name: each[::8].int().contiguous() if "proj" in name else each for name, each in weights.items()}
    save_file(packed, tmp_path / "model.safetensors")
    table = inspect(model=only_config(tmp_path, config_of(tiny_model())))
    assert table[0]["parameters"] == row_of(tiny_model())["parameters"]
    assert "is quantised" in table.notes[0]


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"model_type": "homemade", "auto_map": {"AutoConfig": "own.Config"}}, "needs to run its own code"),
        ({}, "does not know the architecture"),
        ({"model_type": "llama", "num_hidden_layers": 10**6}, "more than 2,000 blocks"),
        ({"model_type": "llama", "hidden_size": "wide"}, "could not be loaded"),
        ({"model_type": "llama", "dtype": "int3"}, "the dtype in the config"),
        ({"model_type": "vit"}, "Is it a text model"),
    ],
)
def test_a_config_that_cannot_be_counted_is_refused(tmp_path, config, message):
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    with pytest.raises(llmscope.Error, match=message):
        row_of(only_config(tmp_path, config))
    assert not (tmp_path / "ran").exists()


def test_damaged_files_are_named(tiny_model, tmp_path):
    folder = shutil.copytree(tiny_model(), tmp_path / "model")
    only_config(folder, config_of(folder) | {"max_position_embeddings": "long"})
    with pytest.raises(llmscope.Error, match=r"config\.json cannot be read"):
        row_of(folder)
    (folder / "model.safetensors").write_bytes(b"cut short")
    with pytest.raises(llmscope.Error, match=r"model\.safetensors cannot be read"):
        row_of(folder)


@pytest.fixture
def hub(tiny_model, tmp_path):
    """Serves one repository, `some/model`, of about 2 MB. `sent` counts the bytes of each file."""
    folder = Path(tiny_model("llama", vocab_size=8_000))
    commit, sent = "c0ffee00" * 5, {}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            name, status = self.path.partition("?")[0].rpartition("/")[2], 200
            if self.path.startswith("/api/models/some/model"):
                siblings = [{"rfilename": path.name} for path in folder.iterdir()]
                body = json.dumps({"id": "some/model", "sha": commit, "siblings": siblings}).encode()
            elif self.path.startswith("/some/model/") and (folder / name).is_file():
                body = (folder / name).read_bytes()
            else:
                body, status = b"", 404
            if span := re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("range", "")):
                body, status = body[int(span[1]) : int(span[2]) + 1], 206
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.send_header("ETag", hashlib.sha1(body).hexdigest())
            self.send_header("X-Repo-Commit", commit)
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(body)
                sent[name] = sent.get(name, 0) + len(body)

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        server.folder, server.sent = str(folder), sent
        server.env = {
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HOME": str(tmp_path / "home"),
            "HF_HUB_CACHE": str(tmp_path / "cache"),
            "HF_HUB_OFFLINE": "0",
            "NO_PROXY": "127.0.0.1",
        }
        yield server
        server.shutdown()


def test_a_model_on_the_hub_costs_only_its_config_and_headers(fresh_cli, hub):
    assert "downloads are off" in fresh_cli.error("inspect", "some/model", "--offline", env=hub.env)
    assert not hub.sent
    [row] = fresh_cli.rows("inspect", "some/model", env=hub.env)
    assert row == row_of(hub.folder) | {"model": "some/model"}
    assert hub.sent["model.safetensors"] < 0.1 * row["weight_bytes"]
    assert "tokenizer.json" not in hub.sent
    assert "is not a folder here or a model" in fresh_cli.error("inspect", "some/other", env=hub.env)
    assert not list(fresh_cli.runtime.glob("*.sock"))  # the worker never uses the network, so none was started


def test_it_imports_neither_torch_nor_transformers(gpt2):
    command = [sys.executable, "-X", "importtime", "-P", "-m", "llmscope", "inspect", gpt2, "--get", "parameters"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert done.stdout == "124439808\n"
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "safetensors" in imported
    assert not {"torch", "transformers"} & imported


def test_one_bad_model_does_not_hide_the_others(cli, gpt2):
    run = cli("inspect", "-m", "gpt-4", "-m", gpt2, "--get", "layers", status=2)
    assert run.out == "\n12\n"
    assert "not public" in run.err


@pytest.mark.parametrize("columns", [30, 80])
def test_pictures_fit_and_cut_no_number(cli, gpt2, real, columns):
    alone = cli.screen("inspect", gpt2, columns=columns)
    compared = cli.screen("inspect", gpt2, real(stock.PYTHIA), columns=columns)
    assert max(map(len, alone + compared)) <= columns
    assert all(number in "".join(alone) for number in ("124,439,808", "56,669,184", "498 MB"))
    assert all(number in "".join(compared) for number in ("124,439,808", "70,426,624"))
