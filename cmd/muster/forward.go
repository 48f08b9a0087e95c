package main

import (
	"context"
	"fmt"
	"net"
	"strconv"
	"strings"
	"sync"

	"github.com/spf13/cobra"

	"github.com/muster/muster/server/api/sdk"
	"github.com/muster/muster/structs/session"
)

func init() { register(groupJobs, newForwardCommand) }

func newForwardCommand() *cobra.Command {
	var in sdk.Instance
	cmd := &cobra.Command{
		Use:   "forward [flags] JOB [LOCAL:]PORT",
		Short: "Reach a port of a running job from this machine",
		Long: `Listen on this machine's loopback, print the address, and pass each connection to a port of a task.

PORT is the name or number of a port that the task was given. LOCAL is by default the same number,
or any free one for a name. It goes on until the job ends, or until Ctrl-C.`,
		Example: `  muster forward notebook 8888
  muster forward train --task board 6006:http`,
		Args: arguments("JOB", "PORT"),
		RunE: withClient(func(cmd *cobra.Command, client *sdk.Client, args []string) error {
			local, port, err := parseForward(args[1])
			if err != nil {
				return err
			}
			job, err := client.Job(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			f := &forwarder{client: client, job: sdk.Ref(job.ID), in: in, port: port}
			return f.run(cmd, local)
		}),
	}
	addInstanceFlags(cmd, &in)
	return cmd
}

func parseForward(text string) (local uint64, port string, err error) {
	first, port, both := strings.Cut(text, ":")
	if local, err = strconv.ParseUint(first, 10, 16); !both {
		if err != nil {
			local = 0
		}
		return local, text, nil
	}
	if err != nil || port == "" {
		return 0, "", fmt.Errorf("%q is not a port: write its name or number, with a local number before it if you like, as in 8888:http", text)
	}
	return local, port, nil
}

// forwarder passes local connections to one port of a job.
type forwarder struct {
	client *sdk.Client
	job    string
	in     sdk.Instance
	port   string

	mu     sync.Mutex
	tunnel *session.Tunnel
}

func (f *forwarder) run(cmd *cobra.Command, local uint64) error {
	ctx, end := context.WithCancelCause(cmd.Context())
	defer end(nil)
	if _, err := f.open(ctx); err != nil {
		return err
	}
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: int(local)})
	if err != nil {
		return fmt.Errorf("%w: choose another local port, as in 9000:%s, or 0:%[2]s for any", err, f.port)
	}
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	console := newConsole(cmd)
	console.Notify("forwarding to port %s of job %s, until Ctrl-C", f.port, f.job)
	if _, err := fmt.Fprintln(console.Stdout, listener.Addr()); err != nil {
		return err
	}
	go func() {
		job, err := f.client.Wait(ctx, f.job)
		if err == nil {
			console.Notify("job %d has ended (%v)", job.ID, job.State)
			err = exitCode(0)
		}
		end(err)
	}()
	for {
		conn, err := listener.AcceptTCP()
		if err != nil {
			end(err)
			return context.Cause(ctx)
		}
		go func() {
			defer conn.Close()
			if err := f.carry(ctx, conn); err != nil && ctx.Err() == nil {
				console.Notify("a connection failed: %v", err)
			}
		}()
	}
}

func (f *forwarder) carry(ctx context.Context, conn *net.TCPConn) error {
	tunnel, err := f.open(ctx)
	if err != nil {
		return err
	}
	return tunnel.Carry(conn)
}

// open returns the tunnel, which it makes anew after an election or in a new attempt.
func (f *forwarder) open(ctx context.Context) (*session.Tunnel, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.tunnel == nil || f.tunnel.Broken() {
		tunnel, err := f.client.Forward(ctx, f.job, f.in, f.port)
		if err != nil {
			return nil, err
		}
		f.tunnel = tunnel
		context.AfterFunc(ctx, func() { _ = tunnel.Close() })
	}
	return f.tunnel, nil
}
