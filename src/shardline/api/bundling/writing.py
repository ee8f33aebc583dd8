"""From a pipeline that is up to date to one folder that serves it."""

import os
from collections.abc import Mapping
from pathlib import Path

from shardline.api.bundling.classes import declared_classes, fitted_classes
from shardline.api.bundling.columns import settle_columns
from shardline.api.bundling.folder import files_in, replacing
from shardline.api.bundling.model import PackedModel
from shardline.api.bundling.packing import Packer
from shardline.api.bundling.requirements import write_requirements
from shardline.api.bundling.route import Manifests, Route, refuse, route_of
from shardline.api.bundling.sample import sample_of
from shardline.api.serving.description import Batching, Columns, Description, Map
from shardline.config import TRAIN
from shardline.digests import digest_file
from shardline.engine import Pipeline, Step
from shardline.engine.command import how_to_build
from shardline.engine.given import Chained, ConfigLike
from shardline.engine.lookup import first_stale_or
from shardline.engine.pipeline import Overrides
from shardline.engine.resolver import Resolver
from shardline.engine.versions.recording import version_of
from shardline.errors import StaleError
from shardline.formats.schema import schema_from_text
from shardline.formats.values import encode_value
from shardline.stages.map import MapStage
from shardline.stages.train import TrainStage
from shardline.store import MODEL, VALUE
from shardline.usercode.randomness import globals_kept


def bundle(config: ConfigLike, folder: str | os.PathLike[str], overrides: Overrides = None) -> Path:
    """Write the stages, fitted values and model to `folder`, for `load_bundle`.

    It builds nothing: StaleError unless all is up to date. ConfigError names a stage that cannot
    be served. An earlier bundle in `folder` is replaced.
    """
    pipeline, target = Pipeline(config, overrides), Path(folder).resolve()
    route, resolver = route_of(pipeline), Resolver(pipeline, renew=False)
    training = next((s for s in pipeline.steps if (s.name, s.split) == (TRAIN, "train")), None)
    for goal in filter(None, (route.steps[-1], training)):
        if (outcome := first_stale_or(goal, resolver)).status == "stale":
            raise StaleError(
                f"Stage {outcome.step} is not up to date: {'; '.join(outcome.reasons)}. "
                f"{how_to_build('run' if training else 'preprocess', config, overrides)}."
            )
    outcomes = [resolver.outcomes.get(step) or resolver.resolve(step) for step in pipeline.steps]
    manifests = {o.step: o.manifest for o in outcomes if o.manifest and o.status != "stale"}
    fits = {s.name: made.files[VALUE] for s, made in manifests.items() if VALUE in made.files}
    with replacing(target) as new, globals_kept():
        packer = Packer(pipeline, fits, new)
        description = _describe(pipeline, route, manifests, packer)
        model = None
        if training and isinstance(training.stage, TrainStage):
            job, _ = training.stage.job(resolver.work_for(training), training)
            assert job is not None
            schema = schema_from_text(description.columns.made)
            model = PackedModel(packer, job, manifests[training].files[MODEL], schema)
        class_names = config.class_names if isinstance(config, Chained) else {}
        _try_out(description, pipeline, route, manifests, packer, model, class_names)
        description.checksums = {name: digest_file(path) for name, path in files_in(new).items()}
        description.write(new)
        write_requirements(new, packer.libraries)  # which users may edit, so it has no checksum
    return target


def _describe(
    pipeline: Pipeline, route: Route, manifests: Manifests, packer: Packer
) -> Description:
    """What the config and the manifests tell."""
    return Description(
        pipeline=pipeline.name,
        version=version_of(pipeline, manifests).id,
        columns=Columns(made=manifests[route.steps[-1]].schema or ""),
        maps=[_map(step, manifests, packer) for step in route.served],
        passed_over=[step.name for step in route.steps if step.inputs and step not in route.served],
        batching=_batching(pipeline, packer),
    )


def _try_out(
    description: Description,
    pipeline: Pipeline,
    route: Route,
    manifests: Manifests,
    packer: Packer,
    model: PackedModel | None,
    class_names: Mapping[str, list[str]],
) -> None:
    """Adds what only a trial tells."""
    train, batching = pipeline.config.train, description.batching
    label, features = train.label if train else "label", model.features if model else None
    if features and not batching.collate:
        names = schema_from_text(description.columns.made).names
        batching.columns = tuple(n for n in names if {n, f"{n}_mask"}.intersection(features))
    sample = sample_of(pipeline.store, manifests, route)
    given, made = settle_columns(description, packer.folder, sample, label, features)
    classes = fitted_classes(pipeline.store, manifests, route, label, given, made)
    if classes := classes or declared_classes(class_names, label, given, made):
        description.classes = packer.write("classes.json", encode_value(classes))
    if model:
        model.try_on(made, description)
        description.model = model.model


def _map(step: Step, manifests: Manifests, packer: Packer) -> Map:
    stage = step.stage
    assert isinstance(stage, MapStage)
    for twin, made in manifests.items():
        if twin.name == step.name:
            given = manifests[twin.inputs[0]].rows - made.rows_set_aside
            if made.rows != given:
                refuse(
                    step.name,
                    f"it made {made.rows:,} {twin.split} rows from {given:,}, and a bundle gives "
                    "a row for each row.",
                    "To drop rows, use a `filter` stage. ",
                )
    return Map(
        call=packer.call(step.name, stage),
        takes=manifests[step.inputs[0]].schema or "",
        **stage.model_dump(include=set(Map.model_fields)),
    )


def _batching(pipeline: Pipeline, packer: Packer) -> Batching:
    feed, train = pipeline.config.feed, pipeline.config.train
    return Batching(
        batch_size=feed.batch_size // (train.workers if train else 1),
        collate=packer.call("feed.collate", feed.collate) if train and feed.collate else None,
        **feed.model_dump(include={"columns", "pad_value", "pad_to_multiple", "masks"}),
    )
