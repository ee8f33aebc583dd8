"""The buttons that start, stop and pause runs, pressed in Chromium."""

from playwright.sync_api import expect


def run_of(up, pipeline):
    [run] = up.list("flow_runs", flow_runs={"name": {"any_": [pipeline.name]}})
    return run


def press(page, run, item, confirmation):
    page.goto(f"/v2/runs/flow-run/{run['id']}")
    page.get_by_role("button", name="Open menu").first.click()
    page.get_by_role("menuitem", name=item, exact=True).click()
    page.get_by_role("alertdialog").get_by_role("button", name=confirmation, exact=True).click()


def test_a_commands_run_is_cancelled_and_retried(page, up, pipeline):
    pipeline.hold.touch()
    pipeline.write(cluster="inline")
    with up.project.start("preprocess", pipeline.config, "--set", "store=retried") as command:
        try:
            up.wait_until(pipeline.calls)
            press(page, run_of(up, pipeline), "Cancel", "Cancel Flow Run")
            up.wait_until(lambda: run_of(up, pipeline)["state_type"] == "CANCELLING")
            pipeline.hold.unlink()
            _, errors = command.communicate(timeout=120)
        finally:
            command.kill()
    assert errors.endswith("The run was cancelled in Prefect. Finished shards are kept.\n")
    assert run_of(up, pipeline)["state_type"] == "CANCELLED"

    pipeline.add(1)
    press(page, run_of(up, pipeline), "Retry", "Retry")
    up.wait_until(lambda: run_of(up, pipeline)["state_type"] == "COMPLETED")
    assert pipeline.calls()[-1] == "1"
    assert (
        '"mode"'
        in up.project.cli("show", pipeline.config, "--set", "store=retried", "--json").stdout
    )


def test_a_killed_commands_run_ends_crashed_and_offers_retry(page, up, pipeline):
    pipeline.hold.touch()
    pipeline.write(cluster="inline")
    with up.project.start("preprocess", pipeline.config) as command:
        try:
            up.wait_until(pipeline.calls)
            own = {"id": {"any_": [run_of(up, pipeline)["id"]]}}
            up.wait_until(lambda: len(up.list("task_runs", flow_runs=own)) == 2)
        finally:
            command.kill()
    up.wait_until(lambda: run_of(up, pipeline)["state_type"] == "CRASHED")
    states = {task["state_type"] for task in up.list("task_runs", flow_runs=own)}
    assert states == {"COMPLETED", "CRASHED"}
    page.goto(f"/v2/runs/flow-run/{run_of(up, pipeline)['id']}")
    page.get_by_role("button", name="Open menu").first.click()
    expect(page.get_by_role("menuitem", name="Retry")).to_be_visible()


def test_a_paused_schedule_stays_paused_through_edits(page, up, pipeline):
    def schedule():
        return next(iter((pipeline.deployment() or {}).get("schedules", ())), None)

    pipeline.write(schedule={"interval": "365d"})
    up.wait_until(schedule)
    page.goto(f"/v2/deployments/deployment/{pipeline.deployment()['id']}")
    page.get_by_role("switch", name="toggle Every").click()
    up.wait_until(lambda: not schedule()["active"])
    for days, flow in [(364, "pipeline"), (363, "preprocess")]:
        pipeline.write(schedule={"interval": f"{days}d", "flow": flow})
        told = f"runs every {days}d, once you resume it"
        up.wait_until(lambda told=told: told in up.log.read_text())
        assert (schedule()["schedule"]["interval"], schedule()["active"]) == (days * 86400, False)
