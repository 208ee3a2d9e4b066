"""The matrix that turns a video's luma and chroma into RGB, where the file has no tag that names one."""

from typing import Any, Literal

Matrix = Literal["bt709", "bt601"]
UNTAGGED = 2
BT601_TAG = 6
"""Two of the codes that video files use for their matrix, from ITU-T H.273."""


def is_hd(height: int, width: int) -> bool:
    """Whether frames are larger than those of standard-definition television, whichever way up they are."""
    return max(height, width) >= 1280 or min(height, width) > 576


def assumed_colorspace(frame: Any, untagged_hd: Matrix) -> Any | None:
    """The matrix to convert a frame with. None leaves it to the frame's tag, or else to BT.601."""
    from av.video.reformatter import Colorspace

    untagged = frame.colorspace == UNTAGGED and not frame.format.is_rgb
    if untagged and untagged_hd == "bt709" and is_hd(frame.height, frame.width):
        return Colorspace.ITU709
    return None
