"""Video files and folders of frames, in colour, depth and infrared. `frames` puts them on the model's clock."""

from jaxsurg.data.video.video_files import decode, frame_edges, resized, write_video

__all__ = ["decode", "frame_edges", "resized", "write_video"]
