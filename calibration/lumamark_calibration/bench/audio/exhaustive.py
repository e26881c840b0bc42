"""Times a search of a folder of certificates. It runs as a script, on whichever lumamark is on the path."""

from __future__ import annotations

import json
import sys
import time
from pathlib import Path

import numpy as np

from lumamark import PublicKey, audio


def main() -> None:
    """Take the working folder's files, and write CPU seconds and the number of matches to the file that is named."""
    clip, key = np.load("clip.npy"), PublicKey.load("signer.pub")
    audio.search(clip, 8000, [audio.Certificate.load(next(Path("certificates").iterdir()))], key)
    start = time.process_time()
    certificates = audio.load_certificates("certificates")
    audio.search(clip, 8000, certificates, key)
    middle = time.process_time()
    found = len(audio.search(clip, 8000, certificates, key))
    Path(sys.argv[1]).write_text(json.dumps([middle - start, time.process_time() - middle, found]))


if __name__ == "__main__":
    main()
