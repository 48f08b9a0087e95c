package host

import (
	"errors"
	"fmt"
	"syscall"
	"testing"

	"github.com/muster/muster/client/launch"
	"github.com/muster/muster/structs/archive"
)

func TestAnUploadThatNoNodeCouldUnpackIsTheTasksFault(t *testing.T) {
	invalid := archive.InvalidError("bad")
	for cause, want := range map[error]bool{
		invalid: true, syscall.ENOTDIR: true, syscall.ENAMETOOLONG: true,
		syscall.ENOSPC: false, errors.Join(archive.ErrDamaged, invalid): false,
	} {
		if got := errors.As(blameUpload(fmt.Errorf("unpacking: %w", cause)), new(*launch.TaskError)); got != want {
			t.Errorf("%v is the task's fault: %v", cause, got)
		}
	}
}
