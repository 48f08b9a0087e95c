// A stand-in for an old libnvidia-ml.so.1, with one GPU and nothing of MIG,
// NVSwitches or remapped rows. It has no answer to anything optional.
#include <string.h>

#define UNSUPPORTED(name) int name() { return 3; }

int nvmlInit() { return 0; }
const char *nvmlErrorString(int status) { return "an error"; }
int nvmlSystemGetDriverVersion(char *out) { strcpy(out, "418.87"); return 0; }
int nvmlDeviceGetCount(unsigned *count) { *count = 1; return 0; }
int nvmlDeviceGetHandleByIndex(unsigned index, const char **out) { *out = "card"; return 0; }
int nvmlDeviceGetHandleByPciBusId(char *address, const char **out) { *out = "card"; return strcmp(address, "0000:03:00.0") ? 6 : 0; }
int nvmlDeviceGetUUID(void *card, char *out) { strcpy(out, "GPU-old"); return 0; }
int nvmlDeviceGetName(void *card, char *out) { strcpy(out, "Tesla K80"); return 0; }
int nvmlDeviceGetMinorNumber(void *card, unsigned *out) { *out = 2; return 0; }
int nvmlDeviceGetPciInfo(void *card, char *out) { strcpy(out + 36, "00000000:03:00.0"); return 0; }
int nvmlDeviceGetTotalEccErrors(void *card, int type, int counter, unsigned long long *out) { *out = type == 1 && counter == 0 ? 2 : 0; return 0; }

UNSUPPORTED(nvmlDeviceGetMemoryInfo)
UNSUPPORTED(nvmlDeviceGetCudaComputeCapability)
UNSUPPORTED(nvmlDeviceGetComputeMode)
UNSUPPORTED(nvmlDeviceGetNvLinkState)
UNSUPPORTED(nvmlEventSetCreate)
UNSUPPORTED(nvmlDeviceGetComputeRunningProcesses)
UNSUPPORTED(nvmlDeviceGetGraphicsRunningProcesses)
UNSUPPORTED(nvmlDeviceGetUtilizationRates)
UNSUPPORTED(nvmlDeviceGetTotalEnergyConsumption)
