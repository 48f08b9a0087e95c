//go:build !cgo || !linux

package nodeenv

var liveDrivers = fileDrivers
