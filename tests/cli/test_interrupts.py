import signal

from tests.waiting import wait_until


def test_inline_the_first_ctrl_c_is_answered_and_the_second_leaves(project, prefect_url, tmp_path):
    started, log = tmp_path / "started", tmp_path / "log"
    code = f"import os, time\ndef f(b):\n    os.mkdir({str(started)!r})\n    time.sleep(600)"
    project.init().data([{"v": 1}]).map(code)
    env = {"PREFECT_API_URL": prefect_url}
    with log.open("w") as out, project.start("run", project.config, env=env, output=out) as run:
        try:
            wait_until(started.exists, alive=run)
            run.send_signal(signal.SIGINT)
            wait_until(lambda: "Press Ctrl-C again" in log.read_text(), alive=run)
            run.send_signal(signal.SIGINT)
            assert run.wait(60) == 1
        finally:
            run.kill()
    assert log.read_text().endswith("Stopped. Finished shards are kept.\n")
