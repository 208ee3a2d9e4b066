"""Small videos whose frames spell their numbers, and ways to cut and damage them."""

from fractions import Fraction

import av
import numpy as np

from jaxsurg.data.video import video_files

SIZE = (32, 160)
BITS = 10
SOUND_HZ = 48000
ENCODER_OPTIONS = {
    "libx264": {"preset": "veryfast", "crf": "12"},
    "libx265": {"preset": "ultrafast"},
    "libvpx": {"deadline": "realtime", "cpu-used": "8"},
    "libvpx-vp9": {"deadline": "realtime", "cpu-used": "8"},
}


def picture(number):
    """Ten stripes for the bits of the number, above noise that gives the frame some weight in the file."""
    image = np.random.default_rng(number).integers(90, 160, SIZE, np.uint8)
    image[: SIZE[0] // 2] = np.repeat((number >> np.arange(BITS)) % 2 * 255, SIZE[1] // BITS)
    return image


def number_of(image):
    stripes = image[2:12, :, 1].reshape(10, BITS, -1).mean((0, 2))
    return int((stripes > 128) @ (1 << np.arange(BITS)))


def write(
    path, times, codec="libx264", *, rate=25, first=0, gop=12, b_frames=0, open_gop=False, sound_s=None, muxer=None
):
    """A frame at each of `times`, numbered from `first`. `sound_s` is when a silent sound track starts and ends."""
    options = ENCODER_OPTIONS.get(codec, {}) | {"threads": "1", "g": str(gop), "bf": str(b_frames)}
    structure = f"scenecut=0:b-adapt=0:bframes={b_frames}:open-gop={int(open_gop)}"
    if codec == "libx264":
        options["x264-params"] = structure
    elif codec == "libx265":
        options["x265-params"] = f"{structure}:log-level=none:pools=none"
    elif codec in ("mpeg2video", "mpeg4"):
        options |= {"sc_threshold": "1000000000", "qmax": "4", "flags": "-cgop" if open_gop else "+cgop"}
    with av.open(str(path), "w", options=muxer) as container:
        stream = container.add_stream(codec, rate, options=options)
        stream.codec_context.height, stream.codec_context.width = SIZE
        stream.codec_context.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        sound_codec = {".webm": "libopus", ".mpg": "mp2", ".avi": "mp2", ".mkv": "ac3"}.get(path.suffix, "aac")
        sound = container.add_stream(sound_codec, SOUND_HZ, layout="mono") if sound_s else None
        packets = []
        for number, time in enumerate(times, first):
            frame = av.VideoFrame.from_ndarray(picture(number), "gray")
            frame.pts, frame.time_base = round(time * rate), 1 / Fraction(rate)
            packets += stream.encode(frame)
        packets += stream.encode()
        if sound:
            samples = np.zeros((1, round((sound_s[1] - sound_s[0]) * SOUND_HZ)), np.int16)
            silence = av.AudioFrame.from_ndarray(samples, "s16", "mono")
            silence.sample_rate, silence.time_base = SOUND_HZ, Fraction(1, SOUND_HZ)
            silence.pts = round(sound_s[0] * SOUND_HZ)
            packets += sound.encode(silence) + sound.encode()
        container.mux(sorted(packets, key=lambda packet: packet.dts * packet.time_base))
    return path


def remux(source, target, change):
    """Copies a video's packets without decoding them, after `change` has made another list of them."""
    with av.open(str(source)) as old, av.open(str(target), "w") as new:
        stream = new.add_stream_from_template(old.streams.video[0])
        stream.time_base = old.streams.video[0].time_base
        packets = [packet for packet in old.demux(video=0) if packet.size]
        for place, packet in enumerate(packets):
            if packet.dts is None:  # Matroska stores none, and FFmpeg cannot derive the first few.
                packet.dts = place - len(packets)
        for packet in change(packets):
            packet.stream = stream
            new.mux(packet)
    return target


def destroy(path, numbers):
    """Overwrites some frames in the file, by their numbers in the order of decoding."""
    with av.open(str(path)) as container:
        payloads = [bytes(packet) for packet in container.demux(video=0) if packet.size]
    content = path.read_bytes()
    for number in numbers:
        assert content.count(payloads[number]) == 1
        content = content.replace(payloads[number], b"\xff" * len(payloads[number]))
    path.write_bytes(content)
    return path


def shown(path, wanted=None, threads=1):
    """The numbers that are spelt by the frames `wanted`, or by all."""
    edges = video_files.frame_edges(path)
    wanted = np.arange(len(edges) - 1) if wanted is None else np.array(wanted)
    return [number_of(image) for image in video_files.decode(path, wanted, edges, SIZE, threads)]
