// Package guest tests Muster on what most build machines lack: cgroup v2, two NUMA
// nodes and SMT. It boots a Linux kernel in QEMU, with no need of KVM or root.
//
//	MUSTER_TEST_KERNEL=/path/to/vmlinuz go test -tags guest ./test/guest
package guest
