package uploads

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/muster/muster/fsm"
	"github.com/muster/muster/server/consensus"
	"github.com/muster/muster/structs"
)

const (
	collectionPeriod = time.Hour
	// repairPause is the first wait after a failure. Each one doubles it.
	repairPause = time.Second
	listTimeout = time.Minute
)

// Lead keeps every server's files in line with the state, until ctx ends. It looks
// whenever the servers change, and now and then for what is no longer needed.
func (s *Store) Lead(ctx context.Context, term *consensus.Term) {
	for pause := repairPause; ; {
		changed, next := s.node.Changed(), collectionPeriod
		// A deposed leader's state may lack the job that needs an item.
		if term.Verify(ctx) != nil {
			return
		}
		if err := s.repair(ctx); err == nil {
			pause = repairPause
		} else {
			s.logger.Debug("not every server has every upload yet", "error", err)
			next, pause = pause, min(2*pause, collectionPeriod)
		}
		select {
		case <-changed:
		case <-time.After(next):
		case <-ctx.Done():
			return
		}
	}
}

// repair gives each server what it lacks, and takes away what no job needs.
func (s *Store) repair(ctx context.Context) error {
	holders, reached, err := s.survey(ctx)
	if len(holders) == 0 {
		return err
	}
	errs := []error{err}
	state := s.node.Feed().State()
	named := namedUploads(state)
	unneeded := map[shelf][]item{}
	for i, have := range holders {
		needed, settled := named[i.digest()], true
		if i.kind() == tails {
			alloc := i.attempt(state)
			settled = alloc == nil || alloc.State.Final()
			needed = alloc != nil && keepsTail(alloc)
		}
		for _, to := range reached {
			switch has := slices.Contains(have, to.shelf); {
			case ctx.Err() != nil:
				return ctx.Err()
			case needed && !has:
				if err := s.copyFromAny(ctx, i, have, to); err != nil {
					errs = append(errs, fmt.Errorf("copying %s to %s: %w", i, to.Name, err))
				}
			case !needed && has && settled:
				unneeded[to.shelf] = append(unneeded[to.shelf], i)
			}
		}
	}
	for from, items := range unneeded {
		errs = append(errs, from.expire(ctx, items))
	}
	return errors.Join(errs...)
}

// survey finds out who has what, among the servers that answer.
func (s *Store) survey(ctx context.Context) (holders map[item][]shelf, reached []server, err error) {
	holders = map[item][]shelf{}
	for _, one := range s.servers() {
		limited, cancel := context.WithTimeout(ctx, listTimeout)
		items, failure := one.list(limited)
		cancel()
		if failure != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", one.Name, failure))
			continue
		}
		reached = append(reached, one)
		for _, i := range items {
			holders[i] = append(holders[i], one.shelf)
		}
	}
	return holders, reached, err
}

func (s *Store) copyFromAny(ctx context.Context, i item, holders []shelf, to server) (err error) {
	for _, from := range holders {
		if err = s.copy(ctx, i, from, to); err == nil {
			break
		}
	}
	return err
}

func namedUploads(state *fsm.State) map[structs.Digest]bool {
	named := map[structs.Digest]bool{}
	for job := range state.Jobs(math.MaxInt64) {
		if job.Spec.Upload != nil {
			named[job.Spec.Upload.Digest] = true
		}
	}
	return named
}
