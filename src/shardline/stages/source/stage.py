"""Which kind of entry a split has, and the entries that are not files."""

from collections.abc import Sequence
from dataclasses import replace
from importlib.metadata import version
from itertools import chain

from shardline.cluster.job import Job, Unit
from shardline.cluster.scheduling.backlog import TASK_BYTES
from shardline.config import SOURCE, Source
from shardline.config.source import Generator, HubDataset
from shardline.digests import digest_of
from shardline.lineage import Fingerprint
from shardline.lineage.importing.captured import steady
from shardline.sources import (
    Discovered,
    Piece,
    SourceFile,
    check_options,
    discover,
    in_series,
    passed_over,
    pinned,
    reader_settings,
)
from shardline.sources.readers import format_of
from shardline.stages.base.stage import Graph, Splits, Stage, Step
from shardline.stages.base.work import Draft, Work
from shardline.stages.source.drafting import source_draft
from shardline.stages.source.each_file import EachFileJob, found_for
from shardline.stages.source.files import Files
from shardline.stages.source.jobs import GenerateJob, HubJob
from shardline.stages.source.memory import memory_draft
from shardline.usercode.calls import check_function
from shardline.usercode.project import Project
from shardline.warning import warn


class SourceStage(Stage):
    key = "source"

    source: Source

    @property
    def section(self) -> str:
        return SOURCE if self.name == SOURCE else f"sources.{self.name}"

    def follows(self, default: str) -> Sequence[str]:
        return []

    def steps(self, inputs: Sequence[Splits], graph: Graph) -> list[Step]:
        return [Step(self.name, split, self) for split in self.source.splits]

    def calls(self, split: str) -> Sequence[Generator]:
        return self.source.generators(split) if split in self.source.splits else []

    def check_code(self, project: Project, split: str) -> None:
        for generator in self.calls(split):
            check_function(project.code, generator, positional=1 if generator.each else 0)

    def reworded(self, message: str) -> str:
        for before in "` ":
            message = message.replace(f"{before}source.splits", f"{before}{self.section}.splits")
        return message.replace("`source.", f"`{self.section}.")

    def pieces(self, project: Project) -> dict[str, list[Piece]]:
        """The files of each split, as they were when the project first looked."""

        def of(split: str) -> list[Piece]:
            if project.first_files:
                start = discover(project.root, self.source, split, only_start=True)
                return start[: project.first_files]
            return discover(project.root, self.source, split)

        return project.once((self.name, "pieces"), lambda: {s: of(s) for s in self.source.splits})

    def files(self, project: Project, split: str) -> list[SourceFile]:
        """All that a split reads, by itself or through a generator."""
        every = chain(self.pieces(project)[split], *self._under_each(project, split))
        return list(
            {f.path: f for piece in every for f in (*piece.files, *piece.metadata)}.values()
        )

    def _under_each(self, project: Project, split: str) -> list[Discovered]:
        calls = (generator for generator in self.calls(split) if generator.each)
        return [found_for(project, self.source, split, generator) for generator in calls]

    def _warn_of_passed_over(self, project: Project, split: str) -> None:
        if paths := [p for found in self._under_each(project, split) for p in found.passed_over]:
            every = (self._under_each(project, other) for other in self.source.splits)
            for warning in passed_over(paths, chain.from_iterable(chain(*every))):
                warn(warning)

    def draft(self, work: Work) -> Draft:
        split, pieces = work.step.split, self.pieces(work.project)
        every = [piece for own in pieces.values() for piece in own]
        beside = {format_of(file.path) or "" for piece in every for file in piece.metadata}
        check_options(self.source, {piece.format for piece in every} | beside)
        if generators := self.source.generators(split):
            self._warn_of_passed_over(work.project, split)
            return self._generated(work, generators)
        if entries := self.source.hub_datasets(split):
            datasets = work.project.once(work.step, lambda: [pinned(e, split) for e in entries])
            return self._from_hub(work, datasets)
        if self.source.memories(split):
            return memory_draft(work, self.source)
        joined = work.project.once(
            (self.name, "series"), lambda: {s: in_series(pieces[s], self.source) for s in pieces}
        )
        return work.shared.state.setdefault("files", Files(self.source, pieces, joined)).draft(work)

    def _generated(self, work: Work, generators: list[Generator]) -> Draft:
        name, whole = work.project.portable, Fingerprint()
        origins: list[tuple[Unit, str]] = []
        alone: list[Unit] = []
        jobs: list[tuple[Job, list[Unit]]] = [(GenerateJob(self.source), alone)]
        for number, generator in enumerate(generators, 1):
            code, own = work.code(f"{work.step} {number}", generator)
            unit = self._unit("generate", own, code)
            paths = {key: name(path) for key, path in generator.files.items()}
            files = {paths.get(key, key): digest for key, digest in own.files.items()}
            if generator.each:
                pieces = found_for(work.project, self.source, work.step.split, generator)
                each = [Unit(digest_of(unit.key, p.name, p.digest), p, p.size) for p in pieces]
                jobs.append((EachFileJob(self.source, code), each))
                origins += zip(each, (name(piece.name) for piece in pieces), strict=True)
                files |= {name(piece.name): piece.files[0].digest for piece in pieces}
            else:
                mark = f" #{number}" if len(generators) > 1 else ""
                alone.append(unit)
                origins.append((unit, steady(generator.target) + mark))
            whole = _joined(whole, replace(own, files=files), number)
        done = {
            unit.key: record
            for job, some in jobs
            for unit, record in zip(some, work.do(job, some), strict=True)
        }
        units, names = zip(*origins, strict=True)
        return source_draft(work, self.source, units, [done[u.key] for u in units], names, whole)

    def _from_hub(self, work: Work, datasets: list[HubDataset]) -> Draft:
        units, whole = [], Fingerprint()
        for number, dataset in enumerate(datasets, 1):
            # The library parses the Hub's files, and so has a say in the rows.
            own = Fingerprint(
                libraries={"datasets": version("datasets")}, settings=dataset.model_dump()
            )
            units.append(self._unit("hub", own, dataset))
            whole = _joined(whole, own, number)
        origins = [f"{dataset.huggingface} ({dataset.split})" for dataset in datasets]
        records = work.do(HubJob(self.source), units)
        return source_draft(work, self.source, units, records, origins, whole)

    def _unit(self, kind: str, fingerprint: Fingerprint, input: object) -> Unit:
        """A unit of unknown size, which therefore gets a task to itself."""
        settings = reader_settings(self.source), self.source.shard_rows
        return Unit(digest_of(kind, fingerprint.digest, *settings), input, TASK_BYTES)


def _joined(whole: Fingerprint, entry: Fingerprint, number: int) -> Fingerprint:
    """`whole` with one more entry of its split. Settings after the first's carry their number."""
    mark = f" (#{number})" if number > 1 else ""
    return Fingerprint(
        code={**whole.code, **entry.code},
        libraries={**whole.libraries, **entry.libraries},
        files={**whole.files, **entry.files},
        settings={**whole.settings, **{name + mark: v for name, v in entry.settings.items()}},
    )
