import pytest

from shardline import bundle, load_bundle


@pytest.fixture
def serve(tmp_path):
    """Builds a project, bundles it, and loads the bundle."""

    def serve(project, name="served", train=False):
        project.materialize(train=train)
        return load_bundle(bundle(project.config, tmp_path / name))

    return serve
