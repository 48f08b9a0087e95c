package main

import (
	"bytes"
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"runtime"
	"text/template"

	"github.com/muster/muster/test/rig"
)

//go:embed nomad.hcl
var nomadConfigText string

var nomadConfig = template.Must(template.New("nomad.hcl").Parse(nomadConfigText))

// object is a JSON or msgpack map.
type object = map[string]any

// nomad is a cluster of Nomad's packaged binary.
type nomad struct {
	trial
	dir     string
	servers []*rig.Process
	http    *http.Client
	// api is where requests go: the leader, once there is one. A server's RPC and
	// gossip ports follow its HTTP port.
	api netip.AddrPort
}

func startNomad(ctx context.Context, t trial) (cluster, error) {
	dir, err := os.MkdirTemp("", "nomad")
	if err != nil {
		return nil, err
	}
	n := &nomad{trial: t, dir: dir, http: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: submitters}}}
	if err := n.start(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("%w%s", err, rig.Logs(n.servers)), n.Close())
	}
	return n, nil
}

func (n *nomad) start(ctx context.Context) error {
	for i := range servers {
		if err := n.startServer(fmt.Sprint("s", i+1)); err != nil {
			return err
		}
	}
	if err := n.servers[0].Await(ctx, func() error { return n.findLeader(ctx) }); err != nil {
		return err
	}
	return registerNomadNodes(ctx, plus(n.api, 1), n.nodes)
}

func (n *nomad) startServer(name string) error {
	address, err := rig.FreeAddress(3)
	if err != nil {
		return err
	}
	if len(n.servers) == 0 {
		n.api = address
	}
	var config bytes.Buffer
	err = nomadConfig.Execute(&config, object{
		"Name": name, "Dir": n.dir, "Servers": servers, "Schedulers": runtime.NumCPU(), "Join": plus(n.api, 2),
		"Host": address.Addr(), "HTTP": address.Port(), "RPC": address.Port() + 1, "Serf": address.Port() + 2,
	})
	path := filepath.Join(n.dir, name+".hcl")
	if err := errors.Join(err, os.WriteFile(path, config.Bytes(), 0o600)); err != nil {
		return err
	}
	server := &rig.Process{Name: name, Dir: n.dir, Argv: []string{n.nomad, "agent", "-config", path}, Env: []string{"GOGC=400"}}
	if err := server.Start(); err != nil {
		return err
	}
	n.servers = append(n.servers, server)
	return nil
}

func plus(address netip.AddrPort, ports int) netip.AddrPort {
	return netip.AddrPortFrom(address.Addr(), uint16(int(address.Port())+ports))
}

// findLeader succeeds once every server votes, and the leader has the keys that
// it signs allocations with. Storing a variable needs those too.
func (n *nomad) findLeader(ctx context.Context) error {
	var raft struct {
		Servers []struct {
			Address       netip.AddrPort
			Leader, Voter bool
		}
	}
	if _, err := n.call(ctx, http.MethodGet, "/v1/operator/raft/configuration", nil, &raft); err != nil {
		return err
	}
	voters := 0
	for _, server := range raft.Servers {
		if server.Voter {
			voters++
		}
		if server.Leader {
			n.api = plus(server.Address, -1)
		}
	}
	if voters < servers {
		return fmt.Errorf("%d of %d servers vote", voters, servers)
	}
	_, err := n.call(ctx, http.MethodPut, "/v1/var/ready", object{"Items": object{"ready": "yes"}}, nil)
	return err
}

// call makes one HTTP request, and returns the Raft index of what it read.
func (n *nomad) call(ctx context.Context, method, path string, body, reply any) (index string, err error) {
	var encoded []byte
	if body != nil {
		if encoded, err = json.Marshal(body); err != nil {
			return "", err
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, "http://"+n.api.String()+path, bytes.NewReader(encoded))
	if err != nil {
		return "", err
	}
	// Go would ask for gzip, which costs Nomad time and gains nothing on loopback.
	request.Header.Set("Accept-Encoding", "identity")
	response, err := n.http.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	switch {
	case err == nil && response.StatusCode != http.StatusOK:
		err = fmt.Errorf("%s %s: %s: %s", method, path, response.Status, data)
	case err == nil && reply != nil:
		err = json.Unmarshal(data, reply)
	}
	return response.Header.Get("X-Nomad-Index"), err
}

func (n *nomad) Processes() []*rig.Process { return n.servers }

func (n *nomad) Close() error {
	for _, server := range n.servers {
		server.Kill()
	}
	return os.RemoveAll(n.dir)
}
