"""Runs tfx-bsl's encoder, in the environment that it needs: python tfx_encoder.py ROWS RECORDS

It writes the encoded rows to RECORDS as a pickled list. Then, for each line of input, it encodes
them again, writes them to the path on that line if there is one, and answers with a line.
"""

import pickle
import sys
from pathlib import Path

import pyarrow as pa
from tfx_bsl.coders.example_coder import RecordBatchToExamplesEncoder

BATCH_ROWS = 1000

if __name__ == "__main__":
    batches = pa.ipc.open_stream(sys.argv[1]).read_all().to_batches(BATCH_ROWS)
    encode = RecordBatchToExamplesEncoder().encode
    Path(sys.argv[2]).write_bytes(pickle.dumps([row for b in batches for row in encode(b)]))
    for line in sys.stdin:
        if path := line.strip():
            with Path(path).open("wb") as file:
                file.writelines(b"".join(encode(batch)) for batch in batches)
        else:
            for batch in batches:
                encode(batch)
        print(flush=True)
