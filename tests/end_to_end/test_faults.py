import os
import random
import signal
import time

import psutil


def gone(processes):
    def alive(process):
        try:
            return process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return lambda: not any(map(alive, processes))


def test_three_kills_lose_repeat_and_tear_nothing(
    launch, stored_runs, wait_until, assert_equals_a_serial_run, tmp_path
):
    moments, kept = random.Random(0), []
    for _ in range(3):
        command, enough = launch("--jobs", 1), len(kept) + moments.randint(1, 2)
        wait_until(lambda enough=enough: len(stored_runs(tmp_path / "real")) >= enough)
        workers = psutil.Process(command.pid).children(recursive=True)
        time.sleep(moments.uniform(0, 0.03))
        command.kill()
        assert command.wait() == -signal.SIGKILL
        wait_until(gone(workers), seconds=60)
        stored = stored_runs(tmp_path / "real")
        assert stored[: len(kept)] == kept
        kept = stored
    assert len(kept) < 32
    assert launch("--jobs", 1).wait() == 0
    assert stored_runs(tmp_path / "real")[: len(kept)] == kept
    assert_equals_a_serial_run()


def test_ctrl_c_stops_the_workers_and_a_second_command_is_refused(launch, wait_until, tmp_path):
    (tmp_path / "wait").touch()
    command = launch("--jobs", 2)
    wait_until(lambda: list(tmp_path.glob("waiting-*")))
    second = launch()
    message = second.communicate()[1]
    assert second.returncode == 1 and "Another command" in message and "Traceback" not in message

    workers = psutil.Process(command.pid).children(recursive=True)
    os.killpg(command.pid, signal.SIGINT)  # as a terminal does
    message = command.communicate(timeout=30)[1]
    assert command.returncode == 130
    assert "run the same command to go on" in message and "Traceback" not in message
    wait_until(gone(workers), seconds=30)


def test_a_run_that_ends_its_process_fails_alone(launch, stored_runs, broken_links, tmp_path):
    (tmp_path / "exit").touch()
    assert launch("--jobs", 2).wait() == 1
    stored = stored_runs(tmp_path / "real")
    (failure,) = [record for record in stored if record["status"] != "ok"]
    assert "worker process died" in failure["error"] and len(stored) == 32
    pages = list((tmp_path / "real" / "reports").glob("*.md"))
    assert {"README.md", "table6.md"} <= {page.name for page in pages} and not broken_links(pages)
