//go:build cgo && linux

package nodeenv

import (
	"context"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/muster/muster/nodeenv/nvidia"
	"github.com/muster/muster/nodeenv/opencl"
	"github.com/muster/muster/nodeenv/probe"
)

var liveDrivers = drivers{
	listNVIDIA: probe.New("list-nvidia", func(_ struct{}, answer func(nvidia.Inventory)) error {
		inventory, err := nvidia.List(nvml.New())
		answer(inventory)
		return err
	}),
	watchNVIDIA: probe.New("watch-nvidia", func(list nvidia.Watchlist, answer func(nvidia.Report)) error {
		return nvidia.Watch(context.Background(), nvml.New(), list, answer)
	}),
	listOpenCL: probe.New("list-opencl", func(driver string, answer func([]opencl.Device)) error {
		devices, err := opencl.List(driver)
		answer(devices)
		return err
	}),
	patience: fileDrivers.patience,
	interval: fileDrivers.interval,
}
