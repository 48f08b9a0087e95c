package uploads

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"time"

	"github.com/muster/muster/server/consensus"
)

const (
	// askTimeout gives up on a server that has hung, for all but copying an archive.
	askTimeout = 5 * time.Second
	// copyTimeout lets the largest archive through at 1.5 MB/s.
	copyTimeout = 30 * time.Minute
)

// server is a member of the quorum, and its shelf.
type server struct {
	consensus.Peer
	shelf
}

func (s *Store) servers() []server {
	var all []server
	for _, member := range s.node.Peers() {
		if member.Self {
			all = append(all, server{member, s.disk})
		} else {
			all = append(all, server{member, peer{member.ID, s.transport}})
		}
	}
	return all
}

// answer is what came of some work on one server.
type answer struct {
	server
	err error
}

// onEach starts work for every server at once.
func onEach(servers []server, work func(server) error) <-chan answer {
	answers := make(chan answer, len(servers))
	for _, one := range servers {
		go func() { answers <- answer{one, work(one)} }()
	}
	return answers
}

func majorityOf(servers []server) int {
	voters := 0
	for _, one := range servers {
		if one.Voter {
			voters++
		}
	}
	return voters/2 + 1
}

// onMajority does work for every server, and returns once it has succeeded for a
// majority of the voters. The rest goes on.
func (s *Store) onMajority(ctx context.Context, work func(server) error) error {
	servers := s.servers()
	needed, answers := majorityOf(servers), onEach(servers, work)
	var causes []string
	for range servers {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case a := <-answers:
			if a.err != nil {
				causes = append(causes, fmt.Sprintf("%s: %v", a.Name, a.err))
			} else if a.Voter {
				needed--
			}
		}
		if needed == 0 {
			return nil
		}
	}
	return fmt.Errorf("%w (%s)", ErrUnavailable, strings.Join(causes, "; "))
}

// fetch makes sure that this server has an item, if any that answers does.
func (s *Store) fetch(ctx context.Context, i item) error {
	if _, err := os.Stat(s.disk.path(i)); err == nil {
		return nil
	}
	servers := s.servers()
	lacking, answers := 0, onEach(servers, func(from server) error { return s.renew(from, i) })
	failure := ErrMissing
	for range servers {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case a := <-answers:
			if a.err == nil {
				if a.err = s.copy(ctx, i, a.shelf, server{shelf: s.disk}); a.err == nil {
					return nil
				}
				failure = fmt.Errorf("%w (copying from %s: %w)", ErrUnavailable, a.Name, a.err)
			} else if a.Voter && errors.Is(a.err, fs.ErrNotExist) {
				lacking++
			}
		}
	}
	// Any two majorities meet, so what a majority lacks was never stored.
	if errors.Is(failure, ErrMissing) && lacking < majorityOf(servers) {
		return ErrUnavailable
	}
	return failure
}

func (s *Store) renew(on server, i item) error {
	ctx, cancel := context.WithTimeout(s.ctx, askTimeout)
	defer cancel()
	return on.renew(ctx, i)
}

// copy copies an item, once for all who ask at the same time. When ctx ends, only the
// waiting does.
func (s *Store) copy(ctx context.Context, i item, from shelf, to server) error {
	copied := s.copies.DoChan(to.ID+"/"+string(i), func() (any, error) {
		ctx, cancel := context.WithTimeout(s.ctx, copyTimeout)
		defer cancel()
		content, err := from.read(ctx, i)
		if err != nil {
			return nil, err
		}
		defer content.Close()
		return nil, to.write(ctx, i, content)
	})
	select {
	case result := <-copied:
		return result.Err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
