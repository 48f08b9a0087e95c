// Package host is the real machine behind a client: it remembers runs on disk,
// has a keeper run them, and measures them.
package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"sync"

	"github.com/muster/muster/client/agent"
	"github.com/muster/muster/client/keeper"
	"github.com/muster/muster/client/launch"
	"github.com/muster/muster/client/logs"
	"github.com/muster/muster/client/uploads"
	"github.com/muster/muster/nodeenv"
	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/wire"
)

// Config describes a node. Only DataDir is required.
type Config struct {
	Name      string // by default the machine's
	DataDir   string
	Advertise string // by default the machine's first IP that is not loopback
	Offer     nodeenv.Offer
	Ports     structs.Range // by default 20000-29999
	Labels    map[string]string
	OpenCLCPU bool
	// Ephemeral makes the tasks, their folders and the keeper end with the machine.
	// The processes and cgroups go even if this process is killed.
	Ephemeral bool
	// Copies, if set, is where runs get their copies of uploads, which the machine then never removes.
	Copies string
	Logger *slog.Logger
}

// Machine is this host, as a client.Machine.
type Machine struct {
	config  Config
	profile structs.NodeProfile
	node    *launch.Node
	store   *store
	uploads *uploads.Cache
	source  uploads.Source
	gpus    *nodeenv.Monitor

	stop    context.CancelFunc
	workers sync.WaitGroup
	close   func() error

	ordered chan struct{}
	wake    chan struct{}
	mu      sync.Mutex
	orders  []agent.Orders
	news    agent.News
	failure error

	traffic sync.Map // agent.Key -> *atomic.Uint64: the bytes that a live run's sessions have carried
}

// Open locks a data directory, and takes up the runs that it remembers. The
// machine outlasts ctx.
func Open(ctx context.Context, config Config) (*Machine, error) {
	found, err := nodeenv.Discover(ctx, nodeenv.Options{OpenCLCPU: config.OpenCLCPU})
	if err != nil {
		return nil, err
	}
	return open(ctx, config, found)
}

func open(ctx context.Context, config Config, found *nodeenv.Machine) (_ *Machine, err error) {
	config.Logger = cmp.Or(config.Logger, slog.Default())
	if config.DataDir, err = filepath.Abs(config.DataDir); err != nil {
		return nil, err
	}
	m := &Machine{config: config, ordered: make(chan struct{}, 1), wake: make(chan struct{}, 1)}
	if m.profile, err = newProfile(&config, found); err != nil {
		return nil, err
	}
	// Tasks of other accounts pass through it, to their own folders.
	if err := os.MkdirAll(config.DataDir, 0o711); err != nil {
		return nil, fmt.Errorf("making the data directory: %w", err)
	}
	if m.store, err = openStore(m.path("runs.db"), config.Ephemeral); err != nil {
		return nil, err
	}
	if m.uploads, err = uploads.NewCache(m.path("cache"), uploads.KeptBytes); err != nil {
		return nil, errors.Join(err, m.store.close())
	}
	m.node = &launch.Node{Name: m.profile.Name, Offered: m.profile.Hardware, Machine: found, Logs: logs.NewStore(m.path("logs"))}
	m.node.Address, m.node.Interface = m.profile.Address, launch.InterfaceOf(m.profile.Address)
	m.gpus = found.Monitor(m.profile.Hardware.GPUs, config.Logger)

	background, stop := context.WithCancel(context.WithoutCancel(ctx))
	m.stop = stop
	r := newRunner(background, m)
	m.close = sync.OnceValue(func() error { return m.shutDown(r) })
	if m.node.Folders, err = launch.NewFolders(m.path("tasks"), config.Logger); err == nil {
		m.node.Copies = config.Copies
		err = r.resume(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, m.Close())
	}
	m.profile.Unenforced = unenforced(r.keeper)
	m.warn(found)
	m.workers.Go(r.run)
	return m, nil
}

func (m *Machine) path(name string) string { return filepath.Join(m.config.DataDir, name) }

func (m *Machine) warn(found *nodeenv.Machine) {
	for _, problem := range found.Problems {
		if problem.Serious {
			m.config.Logger.Warn(problem.String())
		}
	}
	for _, lack := range m.profile.Unenforced {
		m.config.Logger.Info("not enforced on this node", "what", lack.What, "why", lack.Why)
	}
}

// Close lets go of the data directory. Tasks run on until their lease ends,
// unless the machine is ephemeral.
func (m *Machine) Close() error { return m.close() }

func (m *Machine) shutDown(r *runner) error {
	m.stop()
	m.workers.Wait()
	m.gpus.Close()
	var errs []error
	if r.keeper != nil {
		errs = append(errs, r.keeper.Close(r.unfinished()))
	}
	if m.config.Ephemeral && m.node.Folders != nil {
		errs = append(errs, m.node.Folders.Discard())
	}
	return errors.Join(append(errs, m.node.Logs.Close(), m.store.close())...)
}

// Profile says what the node offers.
func (m *Machine) Profile() structs.NodeProfile { return m.profile }

// Uptime reads the clock that leases are measured on.
func (m *Machine) Uptime() structs.Uptime { return keeper.Uptime() }

// Do queues orders and returns at once.
func (m *Machine) Do(orders agent.Orders) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.orders = append(m.orders, orders)
	poke(m.ordered)
}

func (m *Machine) takeOrders() []agent.Orders {
	m.mu.Lock()
	defer m.mu.Unlock()
	orders := m.orders
	m.orders = nil
	return orders
}

// Wake has a value whenever there may be news.
func (m *Machine) Wake() <-chan struct{} { return m.wake }

// News takes all that has happened since the last call.
func (m *Machine) News() (agent.News, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	news := m.news
	m.news = agent.News{}
	return news, m.failure
}

func (m *Machine) publish(news agent.News, failure error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.news.Runs = append(m.news.Runs, news.Runs...)
	m.news.Faults = append(m.news.Faults, news.Faults...)
	if len(news.Samples) > 0 {
		m.news.Samples = news.Samples // each round has every live run
	}
	m.failure = failure
	poke(m.wake)
}

// OpenLog returns the stream that a request asks for.
func (m *Machine) OpenLog(ctx context.Context, request wire.LogRequest) (io.ReadCloser, error) {
	return m.node.Logs.Open(ctx, request)
}

func poke(wake chan struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}
