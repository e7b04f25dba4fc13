"""Print the PCI address of each GPU in CUDA's order, which is not NVML's.

CUDA applies CUDA_VISIBLE_DEVICES and CUDA_DEVICE_ORDER itself. This script runs without
site-packages, in a process of its own, so that the monitor holds none of a GPU's resources.
"""

from __future__ import annotations

import ctypes


def main() -> None:
    cuda = ctypes.CDLL("libcuda.so.1")
    count, device, address = ctypes.c_int(), ctypes.c_int(), ctypes.create_string_buffer(32)
    if cuda.cuInit(0) or cuda.cuDeviceGetCount(ctypes.byref(count)):
        return
    for ordinal in range(count.value):
        failed = cuda.cuDeviceGet(ctypes.byref(device), ordinal) or cuda.cuDeviceGetPCIBusId(
            address, len(address), device
        )
        print("unknown" if failed else address.value.decode())


if __name__ == "__main__":
    main()
