package nodeenv

import (
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/structs"
)

// Access is what a task needs in order to use one GPU.
type Access struct {
	// Files lead to this GPU. The MIG instances of a card all list the card's.
	Files []DeviceFile
	// Shared are needed by every user of this vendor's GPUs.
	Shared []DeviceFile
	// UUID names the GPU in its vendor's visibility variable. It is empty where
	// only Ordinal does.
	UUID string
	// Ordinal is the GPU's number among its vendor's, for a process that is
	// denied none of them. NVIDIA's and Intel's count in PCI order, and AMD's in
	// the order of KFD.
	Ordinal int
}

// DeviceFile is a character device. Its numbers come from the driver, so it can
// be denied even while nothing exists at its path.
type DeviceFile struct {
	Path         string
	Major, Minor int
}

// Denied returns the device files to keep from a task that was given these GPUs.
func (m *Machine) Denied(gpus ...structs.GPUID) []DeviceFile {
	return slices.DeleteFunc(slices.Clone(m.GPUFiles), func(file DeviceFile) bool {
		return slices.ContainsFunc(gpus, func(id structs.GPUID) bool {
			return slices.Contains(m.Access[id].Files, file) || slices.Contains(m.Access[id].Shared, file)
		})
	})
}

// essential returns the files without which nothing can compute. The others serve
// displays and tools, and may not exist.
func (a *Access) essential() []DeviceFile {
	return slices.Concat(a.Files[:min(len(a.Files), 1)], a.Shared[:min(len(a.Shared), 1)])
}

// dropUnreachable leaves out the GPUs that this process may not open, such as
// those that a container was not given.
func (m *Machine) dropUnreachable() {
	var private []string
	m.devices = slices.DeleteFunc(m.devices, func(d device) bool {
		for _, file := range d.essential() {
			if err := unix.Access(file.Path, unix.R_OK|unix.W_OK); err != nil {
				m.Problems = append(m.Problems, serious("join the file's group, or give this container the device",
					"%s at %s is not offered, because this process cannot open %s (%v)", d.Model, d.PCI, file.Path, err))
				return true
			}
			if info, err := os.Stat(file.Path); err == nil && info.Mode()&0o006 != 0o006 && !slices.Contains(private, file.Path) {
				private = append(private, file.Path)
			}
		}
		return false
	})
	if len(private) > 0 && os.Geteuid() == 0 {
		m.note("put the accounts that run GPU tasks in that group", "only its group can open %s", strings.Join(private, " or "))
	}
}

const drmMajor = 226

// drmFiles returns a device's render node, and then its display node.
func drmFiles(device tree) []DeviceFile {
	var files []DeviceFile
	for _, kind := range []string{"renderD", "card"} {
		for _, minor := range device.numbered("drm", kind) {
			files = append(files, drmFile(kind, minor))
		}
	}
	return files
}

func drmFile(kind string, minor int) DeviceFile {
	return DeviceFile{"/dev/dri/" + kind + strconv.Itoa(minor), drmMajor, minor}
}

// driverFile returns a device file whose major number the kernel chose when its
// driver loaded, or nothing if it has not.
func (t tree) driverFile(driver, path string, minor int) []DeviceFile {
	characters, _, _ := strings.Cut(t.text("/proc/devices"), "Block devices:")
	for line := range strings.Lines(characters) {
		number, name, _ := strings.Cut(strings.TrimSpace(line), " ")
		if major, err := strconv.Atoi(number); err == nil && name == driver {
			return []DeviceFile{{path, major, minor}}
		}
	}
	return nil
}
