//go:build cgo && linux

package opencl

/*
#cgo LDFLAGS: -ldl
#include <dlfcn.h>
#include <stddef.h>
#include <stdint.h>

// All that is needed of OpenCL, declared here so that the build needs neither its
// headers nor its library. Handles are opaque, and so are integers to Go.
typedef uintptr_t handle;
typedef int32_t (*info_call)(handle, uint32_t, size_t, void *, size_t *);
static int32_t (*get_platforms)(uint32_t, handle *, uint32_t *);
static int32_t (*get_devices)(handle, uint64_t, uint32_t, handle *, uint32_t *);
static info_call get_platform_info, get_device_info;

static const char *load(void) {
	void *loader = dlopen("libOpenCL.so.1", RTLD_NOW);
	if (loader &&
	    (get_platforms = dlsym(loader, "clGetPlatformIDs")) &&
	    (get_devices = dlsym(loader, "clGetDeviceIDs")) &&
	    (get_platform_info = dlsym(loader, "clGetPlatformInfo")) &&
	    (get_device_info = dlsym(loader, "clGetDeviceInfo")))
		return NULL;
	return dlerror();
}

static int32_t platforms(uint32_t room, handle *out, uint32_t *count) {
	return get_platforms(room, out, count);
}

static int32_t devices(handle platform, uint64_t type, uint32_t room, handle *out, uint32_t *count) {
	return get_devices(platform, type, room, out, count);
}

static int32_t info(_Bool platform, handle of, uint32_t name, size_t room, void *out, size_t *size) {
	return (platform ? get_platform_info : get_device_info)(of, name, room, out, size);
}
*/
import "C"

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"unsafe"

	"github.com/muster/muster/structs"
)

// From cl.h and cl_ext.h.
const (
	deviceNotFound   = -1
	platformNotFound = -1001

	typeCPU = 1 << 1
	typeAll = 0xffffffff

	platformName       = 0x0902
	deviceType         = 0x1000
	deviceVendorID     = 0x1001
	deviceComputeUnits = 0x1002
	deviceMemory       = 0x101f
	deviceName         = 0x102b
	deviceVendor       = 0x102c
	driverVersion      = 0x102d
	deviceVersion      = 0x102f
	deviceExtensions   = 0x1030
	deviceUUID         = 0x106a
	deviceTopologyAMD  = 0x4037
	deviceBoardNameAMD = 0x4038
	devicePCI          = 0x410f
)

// maxHandles is more platforms, or devices of one, than a node can have.
const maxHandles = 256

// List returns the devices of one driver, named as an .icd file names it. A driver
// whose hardware is absent has none.
func List(driver string) ([]Device, error) {
	// ocl-icd takes a library in the first variable. Khronos's loader finds no
	// such folder, and takes it from the second.
	if err := errors.Join(os.Setenv("OCL_ICD_VENDORS", driver), os.Setenv("OCL_ICD_FILENAMES", driver)); err != nil {
		return nil, err
	}
	if failure := C.load(); failure != nil {
		return nil, errors.New(C.GoString(failure))
	}
	var platforms, handles [maxHandles]C.handle
	var platformCount C.uint32_t
	if code := C.platforms(maxHandles, &platforms[0], &platformCount); code != 0 && code != platformNotFound {
		return nil, fmt.Errorf("clGetPlatformIDs failed with code %d", code)
	}
	var devices []Device
	for _, platform := range platforms[:min(platformCount, maxHandles)] {
		var count C.uint32_t
		if code := C.devices(platform, typeAll, maxHandles, &handles[0], &count); code != 0 && code != deviceNotFound {
			return nil, fmt.Errorf("clGetDeviceIDs failed with code %d", code)
		}
		for i, handle := range handles[:min(count, maxHandles)] {
			device := describe(object{handle: handle})
			device.Platform, device.Index = object{platform, true}.text(platformName), i
			devices = append(devices, device)
		}
	}
	return devices, nil
}

func describe(o object) Device {
	device := Device{
		CPU:          o.number(deviceType)&typeCPU != 0,
		Name:         o.text(deviceName),
		Vendor:       o.text(deviceVendor),
		VendorID:     o.number(deviceVendorID),
		Driver:       o.text(driverVersion),
		Memory:       structs.Bytes(o.number(deviceMemory)),
		ComputeUnits: int(o.number(deviceComputeUnits)),
	}
	if words := strings.Fields(o.text(deviceVersion)); len(words) > 1 { // "OpenCL 3.0 and more"
		device.Version = words[1]
	}
	extensions := strings.Fields(o.text(deviceExtensions))
	extended := func(extension string, name C.uint32_t) []byte {
		if !slices.Contains(extensions, extension) {
			return nil
		}
		return o.info(name)
	}
	if id := extended("cl_khr_device_uuid", deviceUUID); len(id) == 16 && slices.Max(id) > 0 {
		device.UUID = fmt.Sprintf("%x-%x-%x-%x-%x", id[:4], id[4:6], id[6:8], id[8:10], id[10:])
	}
	var pci struct{ Domain, Bus, Device, Function uint32 }
	if _, err := binary.Decode(extended("cl_khr_pci_bus_info", devicePCI), binary.NativeEndian, &pci); err == nil {
		device.PCI = fmt.Sprintf("%04x:%02x:%02x.%x", pci.Domain, pci.Bus, pci.Device, pci.Function)
	} else if place := extended("cl_amd_device_attribute_query", deviceTopologyAMD); len(place) == 24 {
		device.PCI = fmt.Sprintf("0000:%02x:%02x.%x", place[21], place[22], place[23]) // it has no domain
	}
	if board := cString(extended("cl_amd_device_attribute_query", deviceBoardNameAMD)); board != "" {
		device.Name = board // AMD's device name is only the target, such as gfx942
	}
	return device
}

// An object is a device or a platform.
type object struct {
	handle   C.handle
	platform C._Bool
}

// info returns nothing if the driver does not answer.
func (o object) info(name C.uint32_t) []byte {
	var size C.size_t
	if C.info(o.platform, o.handle, name, 0, nil, &size) != 0 || size == 0 {
		return nil
	}
	value := make([]byte, size)
	if C.info(o.platform, o.handle, name, size, unsafe.Pointer(&value[0]), nil) != 0 {
		return nil
	}
	return value
}

func (o object) text(name C.uint32_t) string { return cString(o.info(name)) }

func (o object) number(name C.uint32_t) int64 {
	switch value := o.info(name); len(value) {
	case 4:
		return int64(binary.NativeEndian.Uint32(value))
	case 8:
		return int64(binary.NativeEndian.Uint64(value))
	}
	return 0
}

func cString(value []byte) string {
	text, _, _ := strings.Cut(string(value), "\x00")
	return strings.TrimSpace(text)
}
