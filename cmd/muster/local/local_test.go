//go:build linux

package local

import (
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/muster/muster/server/api/sdk"
	"github.com/muster/muster/structs/view"
)

func simulatedConfig(t *testing.T) Config {
	nodes := filepath.Join(t.TempDir(), "nodes.csv")
	if err := os.WriteFile(nodes, []byte("name,cpus,memory\nn1,8,32GiB\nn2,8,32GiB\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	return Config{Simulate: nodes, Logger: slog.New(slog.NewTextHandler(t.Output(), nil))}
}

// visit starts a cluster, and returns its status once it has closed it again.
func visit(t *testing.T, config Config) (sdk.Config, view.Cluster) {
	t.Helper()
	cluster, err := Start(t.Context(), config)
	if err != nil {
		t.Fatal(err)
	}
	defer func() {
		if err := cluster.Close(); err != nil {
			t.Error(err)
		}
	}()
	api, err := sdk.New(cluster.Admin)
	if err != nil {
		t.Fatal(err)
	}
	defer api.Close()
	status, err := api.Cluster(t.Context())
	if err != nil || status.Nodes[view.NodeReady] != 2 {
		t.Fatalf("the nodes are %v: %v", status.Nodes, err)
	}
	return cluster.Admin, status
}

func TestALastingClusterStartsAgain(t *testing.T) {
	config := simulatedConfig(t)
	config.DataDir, config.Servers, config.Listen = t.TempDir(), 3, fmt.Sprintf("127.%d.%d.1:0", 1+rand.N(254), rand.N(256))
	before, _ := visit(t, config)
	after, status := visit(t, config)
	if after.Token != before.Token || len(status.Servers) != 3 {
		t.Errorf("it came back as another cluster, with the servers %v", status.Servers)
	}
	config.Servers = 1
	if _, err := Start(t.Context(), config); !strings.Contains(fmt.Sprint(err), "more servers") {
		t.Errorf("with too few servers for a quorum: %v", err)
	}
}

func TestAnEphemeralClusterLeavesNothing(t *testing.T) {
	config, temporary := simulatedConfig(t), t.TempDir()
	config.Ephemeral = true
	t.Setenv("TMPDIR", temporary)
	visit(t, config)
	if left, _ := os.ReadDir(temporary); len(left) > 0 {
		t.Errorf("it left %v", left)
	}
}
