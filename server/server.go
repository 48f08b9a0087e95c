// Package server is the daemon that holds a cluster's state and decides what runs
// where. It wires the packages beneath it together, and owns the data directory.
package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/muster/muster/fsm"
	"github.com/muster/muster/server/api"
	"github.com/muster/muster/server/api/sdk"
	"github.com/muster/muster/server/consensus"
	"github.com/muster/muster/server/dispatch"
	"github.com/muster/muster/server/listen"
	"github.com/muster/muster/server/planner"
	"github.com/muster/muster/server/uploads"
	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/identity"
)

const (
	headerTimeout  = 10 * time.Second
	idleTimeout    = 2 * time.Minute
	maxHeaderBytes = 64 << 10
	// lastAnswers is how long a server that stops lets its answers go out.
	lastAnswers = 250 * time.Millisecond
)

// Config describes a server.
type Config struct {
	Name      string // by default, the machine's
	Listen    string // by default, DefaultListen
	Advertise string // by default, where it listens
	// DataDir is empty for a cluster of one that lives in memory.
	DataDir string
	// UploadDir is where a cluster in memory keeps uploads; by default, a temporary folder.
	UploadDir string
	// Init makes a new cluster, and Join joins one. Neither does anything once the
	// data directory belongs to a cluster.
	Init   *Founding
	Join   *identity.Token
	Logger *slog.Logger
}

// Server is a running server.
type Server struct {
	config  Config
	address string
	dir     *dataDir
	admin   sdk.Config // if this run made the cluster

	port       *listen.Port
	node       *consensus.Node
	uploads    *uploads.Store
	dispatcher *dispatch.Dispatcher
	board      planner.Board
	api        *api.API
	http       *http.Server

	wired   chan struct{} // closed once the parts above are set
	stop    context.CancelFunc
	running sync.WaitGroup
}

// Start starts a server. It may wait, until ctx ends, for a cluster to join; it
// does not wait for a leader. The error is [identity.ErrNotJoined] if the server
// has no cluster, and no way to get one.
func Start(ctx context.Context, config Config) (*Server, error) {
	config.Logger = cmp.Or(config.Logger, slog.Default())
	address, err := ResolveListen(config.Listen)
	if err != nil {
		return nil, err
	}
	dir, err := openDataDir(config.DataDir)
	if err != nil {
		return nil, err
	}
	s := &Server{config: config, dir: dir, wired: make(chan struct{})}
	if s.uploads, err = uploads.Open(cmp.Or(dir.folder("uploads"), config.UploadDir), config.Logger); err != nil {
		return nil, errors.Join(err, dir.close())
	}
	if err := s.start(ctx, address); err != nil {
		return nil, errors.Join(err, s.uploads.Close(), dir.close())
	}
	return s, nil
}

func (s *Server) start(ctx context.Context, address *net.TCPAddr) error {
	if s.dir.Keys == nil && s.config.Init == nil && s.config.Join == nil {
		return identity.ErrNotJoined
	}
	bound, err := bind(*address, s.dir.Port, s.dir.path != "", s.config.Logger)
	if err != nil {
		return err
	}
	self, err := s.identify(ctx, bound.address(), address.Port == 0)
	if err != nil {
		bound.close()
		return err
	}
	s.port = listen.Serve(bound.listener, self, s.config.Logger)
	s.node, err = consensus.Open(consensus.Config{
		Name: s.config.Name, Address: s.address, Logger: s.config.Logger, Prepare: s.prepare, Lead: s.lead,
		Dir: s.dir.raftPath(), Identity: self, Port: s.port, Gossip: bound.gossip,
		Found: s.dir.Founding != nil, Seeds: s.dir.Seeds,
	})
	if err != nil {
		return errors.Join(err, s.port.Close())
	}
	s.uploads.Start(s.node)
	s.serve(self)
	s.config.Logger.Info("the server is listening", "name", s.config.Name, "address", s.address, "version", structs.Version)
	return nil
}

// identify settles the server's name, address and keys.
func (s *Server) identify(ctx context.Context, bound *net.TCPAddr, anyPort bool) (self *identity.Server, err error) {
	if s.config.Name == "" {
		s.config.Name, err = defaultName(bound)
	}
	if err := cmp.Or(err, structs.CheckName(s.config.Name)); err != nil {
		return nil, fmt.Errorf("--name: %w", err)
	}
	if s.address, err = advertise(s.config, bound); err != nil {
		return nil, err
	}
	if anyPort && s.dir.Port != bound.Port {
		s.dir.Port = bound.Port
		if err := s.dir.save(); err != nil {
			return nil, err
		}
	}
	if err := s.enroll(ctx); err != nil {
		return nil, err
	}
	return identity.NewServer(s.dir.Keys, s.dir.Claim.ID(), certifiedHosts(s.config, bound, s.address)...)
}

// serve starts what every server does, whether or not it leads.
func (s *Server) serve(self *identity.Server) {
	ctx, stop := context.WithCancel(context.Background())
	s.stop = stop
	s.dispatcher = dispatch.New(dispatch.Config{
		Feed:    s.node.Feed(),
		Leader:  func() string { _, address := s.node.Leader(); return address },
		Servers: s.node.Addresses,
		Uploads: s.uploads,
		Secret:  self.Keys.Secret,
		Logger:  s.config.Logger,
	})
	s.api = api.New(api.Config{Consensus: s.node, Identity: self, Nodes: s.dispatcher, Uploads: s.uploads, Board: &s.board, Logger: s.config.Logger})
	s.http = &http.Server{
		Handler:           s.api,
		BaseContext:       func(net.Listener) context.Context { return ctx },
		ReadHeaderTimeout: headerTimeout,
		IdleTimeout:       idleTimeout,
		MaxHeaderBytes:    maxHeaderBytes,
		ErrorLog:          slog.NewLogLogger(s.config.Logger.Handler(), slog.LevelWarn),
	}
	close(s.wired)
	s.running.Go(func() { _ = s.http.Serve(s.port.HTTP) }) // it ends only when closed
	s.running.Go(func() { s.serveNodes(ctx) })
	s.running.Go(func() { s.announceServers(ctx) })
	if s.dir.path != "" {
		s.running.Go(func() { s.keepAdminCurrent(ctx) })
	}
}

// prepare comes before a term's first request, which may be the first admin's.
func (s *Server) prepare(ctx context.Context, term *consensus.Term) {
	<-s.wired
	if err := s.finishFounding(ctx, term); err != nil && ctx.Err() == nil {
		s.config.Logger.Error("cannot finish making the cluster", "error", err)
	}
}

// lead does the leader's work for one term.
func (s *Server) lead(ctx context.Context, term *consensus.Term) {
	var duties sync.WaitGroup
	duties.Go(func() { s.dispatcher.Lead(ctx, term) })
	duties.Go(func() {
		planner.Run(ctx, planner.Config{Feed: s.node.Feed(), Board: &s.board, Term: term, Logger: s.config.Logger})
	})
	duties.Go(func() { s.uploads.Lead(ctx, term) })
	duties.Wait()
}

// Address is where others reach the server.
func (s *Server) Address() string { return s.address }

// Admin returns the first admin's config, which only the server that made the
// cluster has.
func (s *Server) Admin() (sdk.Config, error) {
	if s.dir.path == "" {
		return s.admin, nil
	}
	return sdk.Load(AdminPath(s.dir.path))
}

// WaitReady returns once the cluster has a leader, and this server has its state.
func (s *Server) WaitReady(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		_ = s.Wait(ctx) // its error is fetched below
		cancel()
	}()
	_, err := s.node.Feed().Await(ctx, func(state *fsm.State) bool { return state.Cluster().Epoch != 0 })
	if err == nil {
		_, _, err = s.node.WaitLeader(ctx)
	}
	return cmp.Or(s.node.Err(), err)
}

// Wait returns nil when ctx ends, or before that why the server cannot go on.
func (s *Server) Wait(ctx context.Context) error {
	select {
	case <-ctx.Done():
	case <-s.node.Halted():
	}
	return s.node.Err()
}

// Close stops the server. If it leads, it first hands over to another.
func (s *Server) Close() error {
	err := s.node.Close()
	s.stop()
	if s.dir.path != "" { // a cluster in memory has no caller but its own process
		ctx, cancel := context.WithTimeout(context.Background(), lastAnswers)
		defer cancel()
		_ = s.http.Shutdown(ctx) // whoever is left is cut off below
	}
	err = errors.Join(err, s.http.Close(), s.port.Close())
	s.running.Wait()
	s.api.Close()
	return errors.Join(err, s.uploads.Close(), s.dir.close())
}
