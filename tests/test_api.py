import inspect
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas
import pytest

import llmscope


@pytest.mark.parametrize("name", ["tokenize", "embed", "similarity", "attention", "logits", "generate", "loss"])
def test_a_function_returns_its_commands_rows(cli, tiny_model, name):
    texts, function = ["the cat", "a dog"], getattr(llmscope, name)
    rows = function(texts, model=tiny_model())
    assert rows == cli.rows(name, *texts, "-m", tiny_model())
    assert list(pandas.DataFrame(rows).columns) == list(rows[0])
    assert function.__doc__
    assert "model" in inspect.signature(function).parameters


def test_pandas_and_numpy_values_are_taken(tiny_model):
    rows = llmscope.logits(pandas.Series(["a", "b"]), model=tiny_model(), top=np.int64(1), temperature=np.array([1, 2]))
    assert [(row["input"], row["temperature"]) for row in rows] == [(1, 1), (1, 2), (2, 1), (2, 2)]


def test_mistakes_are_named(tiny_model):
    with pytest.raises(TypeError, match="temprature"):
        llmscope.logits("a", temprature=2)
    with pytest.raises(llmscope.Error, match=r"'sentence'.*`by`"):
        llmscope.loss("a", by="sentence")
    with pytest.raises(llmscope.Error, match="text 2 is a float"):
        llmscope.loss(["a", float("nan")], model=tiny_model())
    with pytest.raises(llmscope.Error, match=r"text 2: .* 99 tokens"):
        llmscope.logits(["a", "x" * 99], model=tiny_model())


def test_threads_can_share_it(tiny_model):
    def analyse(number):
        return (llmscope.attention, llmscope.loss)[number % 2]("the cat " * number, model=tiny_model())

    expected = list(map(analyse, range(1, 13)))
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(analyse, range(1, 13))) == expected


def test_it_runs_quietly_in_the_callers_process(tiny_model, tmp_path, monkeypatch):
    monkeypatch.setenv("LLMSCOPE_RUNTIME_DIR", str(tmp_path / "run"))
    script = f"import gc, llmscope; llmscope.loss('a b', model={tiny_model()!r}); import torch; "
    script += "print(gc.isenabled(), gc.get_freeze_count(), torch.is_grad_enabled())"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.stdout, done.stderr, (tmp_path / "run").exists()) == ("True 0 True\n", "", False)


def test_a_whole_table_is_not_taken_for_its_column_names():
    with pytest.raises(llmscope.Error, match="one of its columns"):
        llmscope.tokenize(pandas.DataFrame({"text": ["a"]}))
