"""Exports a language model of mlx-lm as an ONNX decoder with its cache."""

import argparse
import sys
from pathlib import Path

from ..errors import TenonError
from . import export_decoder


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tenon.mlx", description=__doc__)
    parser.add_argument("model", help="a folder that mlx-lm loads, or a name on a model hub")
    parser.add_argument("-o", "--output", required=True, help="the ONNX file to write")
    parser.add_argument("--opset", type=int, default=18)
    parser.add_argument("--no-verify", action="store_true", help="do not compare with MLX")
    args = parser.parse_args()
    try:
        from mlx_lm.utils import load, load_model

        folder = Path(args.model)
        model = (load_model(folder) if folder.is_dir() else load(args.model))[0]
        print(export_decoder(args.output, model, opset=args.opset, verify=not args.no_verify))
    except (ImportError, OSError, ValueError, TenonError) as error:
        print(f"{parser.prog}: {error}", file=sys.stderr)
        return 1 if isinstance(error, NotImplementedError) else 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
