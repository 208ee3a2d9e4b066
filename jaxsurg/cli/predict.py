"""Predict a new recording, or a whole dataset, with a trained run."""

from argparse import ArgumentParser, Namespace

from jaxsurg.cli import shared
from jaxsurg.errors import InputError

TAKES_OVERRIDES = True
STREAMS = ("video", "depth", "ir", "kinematics", "boxes", "features")


def declare(parser: ArgumentParser) -> None:
    parser.epilog = "With --data, options such as --data.level and --data.rename say how to read its labels."
    shared.declare_models(parser)
    add = parser.add_argument
    for stream in STREAMS:
        add(f"--{stream}", metavar="F", help="a file, or a quoted glob of its parts")
        add(f"--{stream}-offset-s", type=float, metavar="S", help="when it starts, on the recording's clock")
    add("--calibration", metavar="F", help="an Azure Kinect's calibration.json, if the recording holds none")
    add("--data", metavar="DIR", help="a dataset or a plain folder of videos, in place of one recording's files")
    shared.declare_exclude(parser)
    add("--out", required=True, metavar="CSV|DIR", help="a file, or with --data a folder")
    shared.declare_overwrite(parser)
    add("--start-s", type=float, metavar="S", help="for early recognition, when the process starts (default: 0)")
    add("--online", action="store_true", help="print each answer, which has seen nothing later; needs an online run")
    add("--abstain", type=float, default=0.0, metavar="P", help="write - for the label where confidence is below P")
    add("--hz", type=float, metavar="N", help="the rate of files that carry no times (default: as in training)")
    shared.declare_cache(parser)


def _predict_dataset(args: Namespace) -> None:
    from jaxsurg.pipeline.ensemble import load

    of_one_recording = [
        *STREAMS,
        *(f"{stream}_offset_s" for stream in STREAMS),
        "calibration",
        "start_s",
        "online",
        "hz",
    ]
    for name in of_one_recording:
        if getattr(args, name) is not None and getattr(args, name) is not False:
            raise InputError(f"--{name.replace('_', '-')} is for one recording, and cannot go with --data.")
    options = {name: getattr(args, name) for name in ("overrides", "exclude", "abstain", "cache", "overwrite")}
    load(args.run, args.fold, args.seed, args.config).predict_dataset(args.data, args.out, **options, quiet=False)


def _predict_recording(args: Namespace) -> None:
    from jaxsurg.evaluation.predictions import prediction_output
    from jaxsurg.pipeline.ensemble import load
    from jaxsurg.storage import as_path

    files = {stream: getattr(args, stream) for stream in (*STREAMS, "calibration")}
    offsets = {stream: s for stream in STREAMS if (s := getattr(args, f"{stream}_offset_s")) is not None}
    model, options = load(args.run, args.fold, args.seed, args.config), ("start_s", "online", "abstain", "hz", "cache")
    inputs = model.input_files(files.values())
    if args.config:
        inputs.append(as_path(args.config))
    prediction_output(as_path(args.out), inputs, args.overwrite).require_replaceable()
    prediction = model.predict(
        **files, **{name: getattr(args, name) for name in options}, offsets_s=offsets, quiet=False
    )
    for time, label, confidence in (
        zip(prediction.times, prediction.labels, prediction.confidence) if args.online else ()
    ):
        print(f"{time:8.1f} s  {confidence:4.0%}  {label}")
    prediction.to_csv(args.out, overwrite=args.overwrite)
    kind = "online" if model.config.online else "offline"
    print(
        f"{args.out}: {len(prediction.times)} steps at {prediction.hz:g} Hz, from {len(model.members)} {kind} models."
    )


def run(args: Namespace) -> int:
    if args.data:
        _predict_dataset(args)
    elif args.overrides or args.exclude:
        raise InputError(f"unrecognized arguments without --data: {' '.join(args.overrides or ['--exclude'])}")
    else:
        _predict_recording(args)
    return 0
