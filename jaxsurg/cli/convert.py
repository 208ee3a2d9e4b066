"""Turn a PyTorch checkpoint of a backbone into a safetensors file, so that training needs no PyTorch."""

from argparse import ArgumentParser, Namespace

from jaxsurg.cli import shared


def declare(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("weights", metavar="WEIGHTS", help="such as X3D_M.pyth or lemonfm.pth")
    add("--out", required=True, metavar="FILE", help="such as x3d_m.safetensors")
    for name, meaning in (("mean", "mean"), ("std", "standard deviation")):
        explanation = f"the {meaning} that it normalises images with (default: ImageNet's, or for clips Kinetics')"
        add(f"--{name}", nargs=3, type=float, metavar=("R", "G", "B"), help=explanation)
    shared.declare_overwrite(parser)


def run(args: Namespace) -> int:
    from jaxsurg.pipeline.convert import convert

    name = convert(args.weights, args.out, mean=args.mean, std=args.std, overwrite=args.overwrite)
    option = f"weights.{name}" if name in ("x3d_m", "i3d") else "frames.weights"
    print(f"{args.out} holds {name}. Train from it with --{option}.")
    return 0
