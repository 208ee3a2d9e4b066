"""Turn PyTorchVideo's X3D-M or I3D weights into a safetensors file, so that training needs no PyTorch."""

from argparse import ArgumentParser, Namespace

from jaxsurg.cli import shared


def declare(parser: ArgumentParser) -> None:
    parser.add_argument("weights", metavar="WEIGHTS", help="such as X3D_M.pyth")
    parser.add_argument("--out", required=True, metavar="FILE", help="such as x3d_m.safetensors")
    shared.declare_overwrite(parser)


def run(args: Namespace) -> int:
    from jaxsurg.pipeline.convert import convert

    name = convert(args.weights, args.out, overwrite=args.overwrite)
    print(f"{args.out} holds {name}. Train from it with --weights.{name}.")
    return 0
