package uploads

import (
	"crypto/sha256"
	"fmt"
	"path"
	"regexp"
	"strings"

	"github.com/muster/muster/fsm"
	"github.com/muster/muster/structs"
)

// item names something that the servers keep. It is the path of its file on each.
type item string

// The kinds of item, each in a folder of its own.
const (
	archives = "archives"
	claims   = "claims" // an empty file, which says that a user has sent an archive
	tails    = "tails"
)

var itemPattern = regexp.MustCompile(`^(archives|claims|tails)/[0-9a-f-]+$`)

func (i item) valid() bool  { return itemPattern.MatchString(string(i)) }
func (i item) kind() string { return path.Dir(string(i)) }

func archiveOf(digest structs.Digest) item { return item(archives + "/" + digest) }

func claimOf(digest structs.Digest, user string) item {
	return item(fmt.Sprintf("%s/%s-%x", claims, digest, sha256.Sum256([]byte(user))))
}

// digest is that of an archive or a claim.
func (i item) digest() structs.Digest {
	digest, _, _ := strings.Cut(path.Base(string(i)), "-")
	return structs.Digest(digest)
}

const tailFormat = tails + "/%x-%d-%d-%d-%d"

func tailOf(state *fsm.State, alloc *structs.Allocation) item {
	return item(fmt.Sprintf(tailFormat, state.Cluster().Epoch, alloc.Job, alloc.Task, alloc.Index, alloc.Attempt))
}

// attempt finds the allocation of a tail, or returns nil.
func (i item) attempt(state *fsm.State) *structs.Allocation {
	var epoch structs.Epoch
	var instance structs.Instance
	var attempt int
	_, err := fmt.Sscanf(string(i), tailFormat, &epoch, &instance.Job, &instance.Task, &instance.Index, &attempt)
	if err != nil || epoch != state.Cluster().Epoch {
		return nil
	}
	return state.Attempt(instance, attempt)
}

// keepsTail reports whether an allocation has ended in a way that someone will ask about.
func keepsTail(alloc *structs.Allocation) bool {
	return alloc.State == structs.AllocFailed || alloc.State.Interrupted()
}
