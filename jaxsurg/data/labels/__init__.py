"""Label files, read in two steps.

`parse_labels` reads what a file says, in the file's own units. `to_segments` then places that in time, which may need
a frame rate and the length of the recording. `load_labels` does both for a recording, and checks the result against
the recording's length.
"""

from jaxsurg.data.labels.files import load_labels, parse_labels, read_labels, recordings_in, to_segments, write_labels
from jaxsurg.data.labels.names import UNLABELLED, as_text

__all__ = [
    "UNLABELLED",
    "as_text",
    "load_labels",
    "parse_labels",
    "read_labels",
    "recordings_in",
    "to_segments",
    "write_labels",
]
