"""Runs datatrove's MinHash pipeline, in its own environment: python curation_datatrove.py IN OUT

It reads the JSONL files in IN, and prints the CPU seconds of its four steps and the rows it kept.
"""

import sys
import time
from pathlib import Path

from datatrove.executor import LocalPipelineExecutor
from datatrove.pipeline import dedup
from datatrove.pipeline.readers import JsonlReader
from datatrove.pipeline.writers import JsonlWriter

if __name__ == "__main__":
    source, out = sys.argv[1:]
    signatures, buckets, repeats = (f"{out}/{name}" for name in ("sign", "buckets", "repeats"))
    sign = dedup.MinhashDedupSignature(signatures)
    sign.get_shingles("The tokenizer is loaded before the clock starts.")
    write = JsonlWriter(f"{out}/kept", compression=None)
    steps = [
        ([JsonlReader(source), sign], 1),
        ([dedup.MinhashDedupBuckets(signatures, buckets)], sign.config.num_buckets),
        ([dedup.MinhashDedupCluster(buckets, repeats)], 1),
        ([JsonlReader(source), dedup.MinhashDedupFilter(repeats), write], 1),
    ]
    began = time.process_time()
    for number, (pipeline, tasks) in enumerate(steps):
        LocalPipelineExecutor(pipeline, tasks, workers=1, logging_dir=f"{out}/log{number}").run()
    seconds = time.process_time() - began
    print(seconds, sum(path.read_bytes().count(b"\n") for path in Path(out, "kept").iterdir()))
