package nodeenv

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/muster/muster/structs"
)

// A tree is a folder of the kernel's files. The empty tree is this machine's
// root. Which files exist depends on the kernel's age and configuration, and on
// what a dump kept, so one that cannot be read is taken as empty.
type tree string

func (t tree) live() bool { return t == "" }

func (t tree) path(name string) string { return filepath.Join(string(t), name) }

func (t tree) sub(name string) tree { return tree(t.path(name)) }

func (t tree) has(name string) bool {
	_, err := os.Stat(t.path(name))
	return err == nil
}

func (t tree) text(name string) string {
	data, _ := os.ReadFile(t.path(name))
	return strings.Trim(string(data), " \t\r\n\x00")
}

// number reads a decimal number, or a hexadecimal one that starts with 0x.
func (t tree) number(name string) (int64, bool) {
	n, err := strconv.ParseInt(t.text(name), 0, 64)
	return n, err == nil
}

// link returns where a symbolic link points.
func (t tree) link(name string) string {
	target, _ := os.Readlink(t.path(name))
	return target
}

// names lists a folder, in order.
func (t tree) names(folder string) []string {
	entries, _ := os.ReadDir(t.path(folder))
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = entry.Name()
	}
	return names
}

// numbered returns, in order, each n for which a folder has prefix followed by n.
func (t tree) numbered(folder, prefix string) []int {
	var numbers []int
	for _, name := range t.names(folder) {
		digits, found := strings.CutPrefix(name, prefix)
		if n, err := strconv.ParseUint(digits, 10, 31); found && err == nil {
			numbers = append(numbers, int(n))
		}
	}
	slices.Sort(numbers)
	return numbers
}

// table reads a file whose lines are a name, a separator and a value.
func (t tree) table(name, separator string) map[string]string {
	values := map[string]string{}
	for line := range strings.Lines(t.text(name)) {
		if key, value, found := strings.Cut(line, separator); found {
			values[strings.TrimSpace(key)] = strings.TrimSpace(value)
		}
	}
	return values
}

// cpus reads a set of CPUs from a list such as "0-3,8". Older kernels have only
// the mask: words of 32 bits in hexadecimal, the highest first.
func (t tree) cpus(list, mask string) structs.CPUSet {
	if set := parseList(t.text(list)); !set.IsZero() {
		return set
	}
	var cpus []int
	words := strings.Split(t.text(mask), ",")
	slices.Reverse(words)
	for i, word := range words[:min(len(words), structs.MaxCPUs/32)] {
		bits, _ := strconv.ParseUint(word, 16, 32)
		for bit := range 32 {
			if bits>>bit&1 == 1 {
				cpus = append(cpus, 32*i+bit)
			}
		}
	}
	return structs.NewCPUSet(cpus...)
}

// parseList reads one of the kernel's lists of CPUs or of NUMA nodes.
func parseList(text string) structs.CPUSet {
	set, _ := structs.ParseCPUSet(text)
	return set
}

// parseSize reads an amount as procfs writes it: "16 kB", "16 KiB" or "16".
func parseSize(text string) structs.Bytes {
	var size structs.Bytes
	if size.Set(text) != nil && size.Set(text+"B") != nil {
		return 0
	}
	return size
}
