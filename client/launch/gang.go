package launch

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/muster/muster/client/agent"
	"github.com/muster/muster/structs"
)

// maxVariable is the kernel's limit on one NAME=value, MAX_ARG_STRLEN, less its NUL.
const maxVariable = 128<<10 - 1

func fitsVariable(name, value string) bool { return len(name+"=")+len(value) <= maxVariable }

// endpoint is the ip:port of one of a member's ports. It is never a host name, which
// other nodes may not resolve.
func endpoint(spec *structs.JobSpec, member *structs.Member, port string) string {
	return net.JoinHostPort(member.Address, portNumber(spec, member, port))
}

func portNumber(spec *structs.JobSpec, member *structs.Member, port string) string {
	return strconv.Itoa(member.Ports[slices.Index(spec.Tasks[member.Task].PortNames(), port)])
}

// gangEndpoints lists where the members of each task meet, in order of index.
func gangEndpoints(launch *agent.Launch) map[string][]string {
	spec, byTask := launch.Job.Spec, map[string][]string{}
	for i := range launch.Job.Members {
		member := &launch.Job.Members[i]
		task := spec.Tasks[member.Task].Name
		byTask[task] = append(byTask[task], endpoint(spec, member, structs.GangPort))
	}
	return byTask
}

// addPeers says where the job's leader and the members of its gang are. A list that no
// variable can hold goes to a file in the scratch folder, and the variable is @ and its
// path.
func (v variables) addPeers(launch *agent.Launch, user *account, scratch string) error {
	if spec, leader := launch.Job.Spec, launch.Job.Leader; leader != nil {
		for _, port := range spec.Tasks[leader.Task].PortNames() {
			v["MUSTER_LEADER_"+structs.VariableName(port)] = endpoint(spec, leader, port)
		}
	}
	for task, endpoints := range gangEndpoints(launch) {
		name, list := "MUSTER_HOSTS_"+structs.VariableName(task), strings.Join(endpoints, ",")
		if v[name] = list; fitsVariable(name, list) {
			continue
		}
		path := filepath.Join(scratch, name)
		if err := user.As(func() error { return os.WriteFile(path, []byte(list), 0o600) }); err != nil {
			return fmt.Errorf("listing its gang: %w", err)
		}
		v[name] = "@" + path
	}
	return nil
}

// InterfaceOf names the network interface that has an IP address. It is empty if none
// has, as behind NAT.
func InterfaceOf(address string) string {
	ip := net.ParseIP(address)
	interfaces, _ := net.Interfaces()
	for _, candidate := range interfaces {
		addresses, _ := candidate.Addrs()
		for _, address := range addresses {
			// Loopback answers at every address of its network.
			if network, ok := address.(*net.IPNet); ok && (network.IP.Equal(ip) || ip.IsLoopback() && network.Contains(ip)) {
				return candidate.Name
			}
		}
	}
	return ""
}
