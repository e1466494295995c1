"""Whether torch can use this machine's GPUs."""

import os
import shutil
import subprocess

from raypan.cluster.doctor.finding import Fault
from raypan.utils.errors import first_line


def check() -> str:
    import torch

    if torch.cuda.is_available():
        try:
            (torch.ones(1, device="cuda") + 1).item()
        except RuntimeError as error:
            fix = "free the GPU's memory, or install a build of torch that supports this GPU"
            raise Fault(first_line(error), fix) from None
        cards = map(torch.cuda.get_device_properties, range(torch.cuda.device_count()))
        return ", ".join(f"{card.name} ({card.total_memory / 2**30:.0f} GiB)" for card in cards)
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) in ("", "-1"):
        return "hidden by CUDA_VISIBLE_DEVICES: jobs on this machine use the CPU"
    if not shutil.which("nvidia-smi"):
        return "none: jobs on this machine use the CPU"
    listed = subprocess.run(["nvidia-smi", "--list-gpus"], capture_output=True, text=True)
    if listed.returncode:
        said = (listed.stdout + listed.stderr).strip().partition("\n")[0]
        fix = "reload NVIDIA's driver, or start the container with --gpus all"
        raise Fault(f"nvidia-smi fails: {said}", f"{fix}. For the CPU, set CUDA_VISIBLE_DEVICES=-1")
    if not torch.version.cuda:
        fix = f"pip install --force-reinstall torch=={torch.__version__.partition('+')[0]}"
        raise Fault(f"there is a GPU, but torch {torch.__version__} is built without CUDA", fix)
    fix = f"install a driver for CUDA {torch.version.cuda}, or a torch for this driver"
    if visible:
        fix = f"check CUDA_VISIBLE_DEVICES={visible}, or {fix}"
    raise Fault(f"there is a GPU, but torch {torch.__version__} cannot use it", fix)
