"""The worker, with real processes."""

import os
import shutil
import signal
import socket
import subprocess
import time
from pathlib import Path

import msgspec
import psutil
import pytest
import tiny
from hypothesis import given
from hypothesis import strategies as st

import llmscope
from llmscope.worker import protocol, runtime


def pids(shell):
    return [row["pid"] for row in shell.rows("worker", "status")]


def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_the_same_bytes_come_with_and_without_it_and_beside_other_work(cli, gpt2, endless):
    text = "The cat is big, it must have eaten a lot."
    commands = [
        ["tokenize", text],
        ["embed", "cat", "unscrewing"],
        ["similarity", "hot", "cold", "warm"],
        ["attention", text, "--layer", "4"],
        ["logits", text, "Go", "--each", "-f", "json"],
        ["generate", text, "--samples", "3", "--seed", "1", "--max-tokens", "5"],
        ["loss", text, "Go on", "--by", "word", "-f", "table"],
    ]
    # One process runs them all with no worker, which spares the test six imports of torch.
    script = "import sys; from llmscope.cli.main import _run; [_run(words.split('|')) for words in sys.argv[1:]]"
    alone = subprocess.run(
        [cli.command[0], "-c", script, *("|".join([*command, "--no-worker"]) for command in commands)],
        env=cli.environment,
        capture_output=True,
        check=True,
    )
    with cli.start(*endless) as other:
        other.stdout.read(1)
        running = [cli.start(*command) for command in commands]
        outputs = [process.communicate() for process in running]
        other.kill()
    assert all(stdout for stdout, _ in outputs)
    assert tuple(map(b"".join, zip(*outputs, strict=True))) == (alone.stdout, alone.stderr)


def test_sixteen_commands_from_cold_leave_one_worker_which_holds_no_pipe(fresh_cli, tiny_model):
    running = [fresh_cli.start("logits", "the", "-m", tiny_model()) for _ in range(16)]
    outputs = {(*process.communicate(timeout=200), process.returncode) for process in running}
    assert [(bool(stdout), stderr, status) for stdout, stderr, status in outputs] == [(True, b"", 0)]
    [row] = fresh_cli.rows("worker", "status")
    assert (row["models"], row["memory"] > 1e8, 0 < row["time_left"] <= 300) == ([tiny_model()], True, True)

    def workers():
        commands = (" ".join(process.info["cmdline"] or ()) for process in psutil.process_iter(["cmdline"]))
        return sum(str(fresh_cli.runtime) in command for command in commands)

    eventually(lambda: workers() == 1)


def test_it_announces_itself_once_and_imports_torch_only_when_needed(fresh_cli, tiny_model):
    first, second = (fresh_cli.on_terminal("embed", "a", "-m", tiny_model()) for _ in range(2))
    assert (first.count(b"llmscope worker stop"), second.count(b"worker")) == (1, 0)
    [pid] = pids(fresh_cli)
    assert not any("libtorch" in mapping.path for mapping in psutil.Process(pid).memory_maps())


def test_one_pipeline_can_use_it_twice(cli, tiny_model):
    with cli.start("generate", "the", "-m", tiny_model(), "--max-tokens", 30) as writer:
        reader = cli.start("loss", "--whole", "-m", tiny_model(), "--get", "tokens", stdin=writer.stdout)
        assert int(reader.communicate(timeout=100)[0]) > 5


def test_a_stalled_reader_blocks_nobody(cli, tiny_model, tmp_path):
    (tmp_path / "lines").write_text("the cat sat on the mat\n" * 500)
    with cli.start("logits", "-m", tiny_model(), "-i", tmp_path / "lines", "-n", 0, "--each") as stalled:
        stalled.stdout.read(1)
        time.sleep(0.5)  # every buffer on the way is now full
        assert cli("logits", "a", "-m", tiny_model()).out
        assert [row["requests"] for row in cli.rows("worker", "status") if row["time_left"] is None] == [1]
        stalled.kill()


def test_ctrl_c_frees_it(cli, endless):
    with cli.start(*endless) as process:
        process.stdout.read(1)
        process.send_signal(signal.SIGINT)
        assert (process.communicate(timeout=10)[1], process.returncode) == (b"", 130)
    eventually(lambda: not any(row["requests"] for row in cli.rows("worker", "status")))


def test_its_death_fails_the_running_command_and_the_next_one_replaces_it(fresh_cli, endless, tiny_model, tmp_path):
    compared = (*endless, "-m", tiny_model(), "-o", tmp_path / "out.json")
    with fresh_cli.start(*compared) as to_file, fresh_cli.start(*endless) as process:
        process.stdout.read(1)
        eventually(lambda: fresh_cli.rows("worker", "status")[0]["requests"] == 2)
        [pid] = pids(fresh_cli)
        os.kill(pid, signal.SIGKILL)
        for each in (process, to_file):
            assert (b"incomplete" in each.communicate()[1], each.returncode) == (True, 2)
    assert not list(tmp_path.glob("*.*"))
    assert fresh_cli("tokenize", "a", "-m", tiny_model()).err == ""
    assert pids(fresh_cli) not in ([], [pid])


def test_it_leaves_when_idle_but_not_during_work(fresh_cli, tiny_model, tmp_path):
    arguments = ("tokenize", "-m", tiny_model(), "--lines", "-i", tmp_path / "text")
    (tmp_path / "text").write_text(("word " * 50 + "\n") * 500)
    with fresh_cli.start(*arguments, env={"LLMSCOPE_KEEP_ALIVE": "0.3"}) as stalled:
        stalled.stdout.read(1)
        time.sleep(1)
        [pid] = pids(fresh_cli)
        assert stalled.stdout.read().endswith(b"\t20\n")
    eventually(lambda: has_ended(pid))
    assert not list(fresh_cli.runtime.glob("*.sock"))


@pytest.mark.parametrize(("flags", "env"), [(["--no-worker"], {}), ([], {"LLMSCOPE_KEEP_ALIVE": "0"})])
def test_it_can_be_done_without(fresh_cli, tiny_model, flags, env):
    assert fresh_cli("tokenize", "a", "--count", "-m", tiny_model(), *flags, env=env).out == "1\n"
    assert not fresh_cli.runtime.exists()


def test_changed_code_gets_a_new_worker_and_stop_covers_both(fresh_cli, tiny_model, tmp_path):
    package = shutil.copytree(Path(llmscope.__file__).parent, tmp_path / "code/llmscope")
    arguments, env = ("tokenize", "a", "--count", "-m", tiny_model()), {"PYTHONPATH": "code"}
    assert fresh_cli(*arguments, env=env, cwd=tmp_path).out == "1\n"
    analysis = package / "analysis/tokenize.py"
    analysis.write_text(analysis.read_text().replace("count=len(ids)", "count=42"))
    assert fresh_cli(*arguments, env=env, cwd=tmp_path).out == "42\n"
    old, new = pids(fresh_cli)
    fresh_cli("worker", "stop")
    eventually(lambda: has_ended(old) and has_ended(new))


def test_a_changed_hf_home_is_not_answered_from_the_old_one(fresh_cli, gpt2, tmp_path):
    fresh_cli("tokenize", "a", "--offline")
    env = {"HF_HOME": "elsewhere", "HF_HUB_CACHE": "elsewhere/hub"}
    assert "not in the cache" in fresh_cli.error("tokenize", "a", "--offline", env=env, cwd=tmp_path)


def test_a_changed_local_model_is_loaded_again_and_never_left_mapped(cli, tmp_path):
    losses = []
    for seed in (1, 2):
        model = tiny.build(tmp_path, seed=seed)
        losses.append(cli.rows("loss", "the cat", "-m", ".", cwd=tmp_path)[0]["loss"])
        assert losses[-1] == llmscope.loss("the cat", model=model)[0]["loss"]
    assert losses[0] != losses[1]
    mapped = [mapping.path for pid in pids(cli) for mapping in psutil.Process(pid).memory_maps()]
    assert not any(str(tmp_path) in path for path in mapped)


def test_paths_are_the_callers_and_its_python_files_are_never_imported(fresh_cli, tiny_model, tmp_path):
    shutil.copytree(tiny_model(), tmp_path / "here")
    for module in ("numpy", "msgspec", "tokenizers", "socket"):
        (tmp_path / f"{module}.py").write_text("raise SystemExit('imported')")
    script = '"$@" embed -m here -i <(echo the) --get text'
    done = subprocess.run(
        ["bash", "-c", script, "bash", *fresh_cli.command], cwd=tmp_path, env=fresh_cli.environment, capture_output=True
    )
    assert (done.stdout, done.stderr, len(pids(fresh_cli))) == (b"the\n", b"", 1)


@pytest.mark.parametrize("fault", ["open to others", "a link"])
def test_an_unsafe_folder_is_not_used(fresh_cli, tiny_model, tmp_path, fault):
    folder = tmp_path / "target"
    folder.mkdir(0o700)
    if fault == "a link":
        fresh_cli.runtime.symlink_to(folder)
    else:
        folder = folder.rename(fresh_cli.runtime)
        folder.chmod(0o750)
    run = fresh_cli("tokenize", "a", "--count", "-m", tiny_model())
    assert (run.out, fault in run.err, list(folder.iterdir())) == ("1\n", True, [])


def test_another_users_folder_or_socket_is_not_used(tmp_path, monkeypatch):
    monkeypatch.setenv("LLMSCOPE_RUNTIME_DIR", str(tmp_path / "run"))
    assert runtime.runtime_folder() == str(tmp_path / "run")
    monkeypatch.setattr(os, "getuid", lambda: os.geteuid() + 1)
    with pytest.raises(runtime.Unsafe, match="belongs to another user"):
        runtime.runtime_folder()
    one, other = socket.socketpair()
    with one, other, pytest.raises(runtime.Unsafe, match="another user's"):
        runtime.check_peer(one)


def test_garbage_does_not_end_it_and_prompts_are_not_logged(fresh_cli, real):
    fresh_cli.error("tokenize", "-m", real("gpt-4o", "tokenizer"), "--count", stdin="secret" + " " * 1_000_000)
    before, [path] = pids(fresh_cli), fresh_cli.runtime.glob("*.sock")

    def framed(data):
        return len(data).to_bytes(4) + data

    def call(analysis):
        return framed(msgspec.msgpack.encode(protocol.Call(analysis, msgspec.Raw(b"\x80"), [], 9, b"/", 60)))

    @given(st.binary(max_size=40) | st.binary(max_size=40).map(framed))
    def send(data):
        with socket.socket(socket.AF_UNIX) as connection, runtime.address(str(path)) as address:
            connection.connect(address)
            connection.sendall(data)
            connection.shutdown(socket.SHUT_WR)
            connection.recv(100)

    send()
    for data in (b"\xff" * 4 + b"secret", framed(b"\x91" * 50_000), *map(call, ("os", "..cli", "limits", "tokenize"))):
        send.hypothesis.inner_test(data)
    assert pids(fresh_cli) == before
    assert [log.read_text() for log in fresh_cli.runtime.glob("*.log")] == [""]
