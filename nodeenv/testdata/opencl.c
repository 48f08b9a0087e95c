// A stand-in for libOpenCL.so.1. The name of the driver that it is told to load
// decides what it does: crash, or list the NVIDIA GPU at 0000:04:00.0, a second
// one at 0000:09:00.0, and an FPGA.
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

static int answer(const void *value, size_t size, void *out, size_t *out_size) {
	if (out) memcpy(out, value, size);
	if (out_size) *out_size = size;
	return 0;
}
#define TEXT(text) answer(text, strlen(text) + 1, out, size)
#define VALUE(type, ...) answer((type[]){__VA_ARGS__}, sizeof((type[]){__VA_ARGS__}), out, size)

int clGetPlatformIDs(uint32_t room, uintptr_t *out, uint32_t *count) {
	if (strstr(getenv("OCL_ICD_VENDORS"), "crash")) *(volatile int *)0 = 0;
	out[0] = *count = 1;
	return 0;
}

int clGetPlatformInfo(uintptr_t platform, uint32_t name, size_t room, void *out, size_t *size) {
	return TEXT("Test Platform");
}

int clGetDeviceIDs(uintptr_t platform, uint64_t type, uint32_t room, uintptr_t *out, uint32_t *count) {
	*count = getenv("CUDA_VISIBLE_DEVICES") ? 0 : 3;
	memcpy(out, (uintptr_t[]){4, 9, 1}, 3 * sizeof *out);
	return 0;
}

int clGetDeviceInfo(uintptr_t bus, uint32_t name, size_t room, void *out, size_t *size) {
	int fpga = bus == 1;
	switch (name) {
	case 0x1000: return VALUE(uint64_t, fpga ? 8 : 4);
	case 0x1001: return VALUE(uint32_t, fpga ? 0x10ee : 0x10de);
	case 0x1002: return VALUE(uint32_t, fpga ? 1 : 108);
	case 0x101f: return VALUE(uint64_t, 1ull << 35);
	case 0x102b: return TEXT(fpga ? "Alveo U250" : "A100");
	case 0x102c: return TEXT(fpga ? "Xilinx, Inc." : "NVIDIA Corporation");
	case 0x102f: return TEXT(fpga ? "OpenCL 1.2" : "OpenCL 3.0 CUDA");
	case 0x1030: return TEXT(fpga ? "" : "cl_khr_fp64 cl_khr_pci_bus_info");
	case 0x410f: return VALUE(uint32_t, 0, bus, 0, 0);
	}
	return -30;
}
