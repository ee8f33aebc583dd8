"""From a pipeline that is up to date to one folder that serves it."""

import os
from pathlib import Path
from typing import Any

import pyarrow as pa

from shardline.api.bundling.classes import declared_classes, fitted_classes
from shardline.api.bundling.columns import settle_columns
from shardline.api.bundling.folder import files_in, replacing
from shardline.api.bundling.model import PackedModel
from shardline.api.bundling.packing import Packer
from shardline.api.bundling.requirements import write_requirements
from shardline.api.bundling.route import Route, refuse, route_of
from shardline.api.bundling.sample import sample_of
from shardline.api.functions import require_built
from shardline.api.serving.description import Batching, Columns, Description, Map
from shardline.digests import digest_file
from shardline.engine import Pipeline, Step
from shardline.engine.given import ConfigLike
from shardline.engine.pipeline import Overrides
from shardline.engine.resolver import Resolver
from shardline.engine.versions.recording import version_of
from shardline.formats.schema import schema_from_text
from shardline.formats.values import encode_value
from shardline.inspection.classes import Declared, class_names, declared_by
from shardline.stages.map import MapStage
from shardline.stages.train import TrainStage
from shardline.store import MODEL, VALUE
from shardline.tables import read_value, schema_of
from shardline.usercode.randomness import globals_kept


def bundle(config: ConfigLike, folder: str | os.PathLike[str], overrides: Overrides = None) -> Path:
    """Write the stages, fitted values and model to `folder`, for `load_bundle`.

    It builds nothing: StaleError unless all is up to date. ConfigError names a stage that cannot
    be served. An earlier bundle in `folder` is replaced.
    """
    pipeline, target = Pipeline(config, overrides), Path(folder).resolve()
    route, resolver = route_of(pipeline), Resolver(pipeline, renew=False)
    training = next((s for s in pipeline.steps if s.is_training), None)
    for goal in filter(None, (route.steps[-1], training)):
        require_built(goal, resolver, config, overrides, "run" if training else "preprocess")
    with replacing(target) as new, globals_kept():
        _Writer(resolver, route, new).write(training, declared_by(config))
    return target


class _Writer:
    def __init__(self, resolver: Resolver, route: Route, folder: Path) -> None:
        self._resolver, self._route, self._folder = resolver, route, folder
        self._pipeline = pipeline = resolver.pipeline
        outcomes = [resolver.outcomes.get(s) or resolver.resolve(s) for s in pipeline.steps]
        self._built = {o.step: o.manifest for o in outcomes if o.manifest and o.status != "stale"}
        self._version = version_of(pipeline, self._built)
        self._made = self._built[route.steps[-1]].schema or ""
        fits = {s.name: m.files[VALUE] for s, m in self._built.items() if VALUE in m.files}
        self._packer = Packer(pipeline, fits, folder)

    def write(self, training: Step | None, declared: Declared) -> None:
        pipeline, route, built, folder = self._pipeline, self._route, self._built, self._folder
        maps = list(map(self._map, route.served))
        model = self._model(training) if training else None
        features = model.features if model else None
        label = pipeline.config.train.label if pipeline.config.train else "label"
        description = Description(
            pipeline=pipeline.name,
            version=self._version.id,
            columns=Columns(made=self._made),
            maps=maps,
            passed_over=[s.name for s in route.steps if s.inputs and s not in route.served],
            batching=self._batching(features),
        )
        sample = sample_of(pipeline.store, built, route)
        given, made = settle_columns(description, folder, sample, label, features)
        if classes := self._classes(declared, label, given, made):
            description.classes = self._packer.write("classes.json", encode_value(classes))
        if model:
            model.try_on(made, description.batching)
            description.model = model.model
        description.checksums = {name: digest_file(path) for name, path in files_in(folder).items()}
        description.write(folder)
        write_requirements(folder, self._packer.libraries)  # users may edit it, so has no checksum

    def _map(self, step: Step) -> Map:
        assert isinstance(step.stage, MapStage)
        for twin in (other for other in self._built if other.name == step.name):
            made = self._built[twin]
            given = self._built[twin.inputs[0]].rows - made.rows_set_aside
            if made.rows != given:
                refuse(
                    step.name,
                    f"it made {made.rows:,} {twin.split} rows from {given:,}, and a bundle gives "
                    "a row for each row.",
                    "To drop rows, use a `filter` stage. ",
                )
        return Map(
            call=self._packer.call(step.name, step.stage),
            takes=self._built[step.inputs[0]].schema or "",
            **step.stage.model_dump(include=set(Map.model_fields)),
        )

    def _classes(
        self, declared: Declared, label: str, given: pa.Table, made: pa.Table
    ) -> list[Any] | None:
        """The trial explains a label that a served stage makes. The lineage explains any other."""
        store, built, route = self._pipeline.store, self._built, self._route
        if label not in made.schema.names:
            return None
        ids = made[label].to_pylist()
        labelled = (step for step in route.served if label in schema_of(built[step]).names)
        values = (read_value(store, built[f].files[VALUE]) for step in labelled for f in step.uses)
        return (
            fitted_classes(values, given, ids)
            or declared_classes(declared, label, given, ids)
            or class_names(store, self._version, declared, built[route.steps[-1]], label)
        )

    def _model(self, training: Step) -> PackedModel:
        assert isinstance(training.stage, TrainStage)
        job, _ = training.stage.job(self._resolver.work_for(training), training)
        assert job is not None
        blob = self._built[training].files[MODEL]
        return PackedModel(self._packer, job, blob, schema_from_text(self._made))

    def _batching(self, features: list[str] | None) -> Batching:
        """`collate` sees all columns. Without it, only those that the model takes are batched."""
        feed, train = self._pipeline.config.feed, self._pipeline.config.train
        columns = feed.columns
        if features and not feed.collate:
            names = schema_from_text(self._made).names
            columns = tuple(name for name in names if {name, f"{name}_mask"} & {*features})
        return Batching(
            batch_size=feed.batch_size // (train.workers if train else 1),
            columns=columns,
            collate=self._packer.call("feed.collate", feed.collate) if feed.collate else None,
            **feed.model_dump(include={"pad_value", "pad_to_multiple", "masks"}),
        )
