"""Which tests `make quick` leaves out, besides those that carry a marker themselves."""

import pytest

SERVER_FIXTURES = ("s3", "ray_address", "prefect_url", "up")  # the cheapest to keep running first

# By the start of a test's id. A file or folder that is named whole is not even imported.
MARKED = {
    "server": ("tests/orchestration/", "tests/cli/test_embedded.py"),
    "slow": (
        "tests/training/test_training.py",
        "tests/training/test_evaluation.py",
        "tests/formats/test_tfrecord_tensorflow.py",
        "tests/feed/test_tf_adapter.py",
        "tests/feed/test_tf_steps.py",
        "tests/feed/test_tfrecord_feed.py",
        "tests/feed/test_torch_adapter.py",
        "tests/feed/test_hooks.py::test_augment_tf_is_never_skipped",
        "tests/feed/test_processes.py::test_a_pickled_tfrecord_feed",
        "tests/store/test_checked.py::test_an_export_is_checked_before_tensorflow",
        "tests/feed/test_order.py::test_every_kind_of_order_is_the_same",
        "tests/store/test_damage.py::test_racing_runs",
        "tests/feed/test_prefetch.py::test_the_interpreter_exits_cleanly_in_mid_epoch",
        "tests/feed/test_ranks.py::test_real_launchers",
        "tests/sources/test_huggingface.py::test_a_dataset_by_name_follows_its_branch",
        "tests/engine/test_any_history.py",
        "tests/engine/test_promises.py::test_an_edit_that_matters_reruns",
        "tests/stages/test_per_row_histories.py",
        "tests/stages/test_per_row.py::test_shards_that_a_killed_run_finished",
        "tests/stages/test_dedup.py::test_near_pairs_are_found",
    ),
}


def mark(item):
    if {*SERVER_FIXTURES}.intersection(item.fixturenames):
        item.add_marker(pytest.mark.server)
    for marker, starts in MARKED.items():
        if item.nodeid.startswith(starts):
            item.add_marker(marker)


def is_left_out(path, config):
    if config.option.markexpr != "not server and not slow":
        return False
    return any(
        path.is_relative_to(config.rootpath / start)
        for starts in MARKED.values()
        for start in starts
    )
