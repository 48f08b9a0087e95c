package keeper

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/client/isolate"
	"github.com/muster/muster/client/logs"
	"github.com/muster/muster/structs/view"
)

// OpenStreamFile opens a file to add a run's output to, with the rights of its account.
func OpenStreamFile(path string, owner isolate.Account) (file *os.File, err error) {
	err = owner.As(func() (err error) {
		file, err = os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE|unix.O_NONBLOCK|unix.O_NOCTTY, 0o666)
		return err
	})
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, failure.Err
	} else if err != nil {
		return nil, err
	}
	// The writer may be root, whose writes mean more to a device and leave setuid in place.
	if info, err := file.Stat(); err != nil || info.Mode() != info.Mode().Perm() && path != os.DevNull {
		return nil, errors.Join(errors.New("it is not a plain file"), err, file.Close())
	}
	return file, nil
}

// streamFile is a file that one stream goes to as well as the log. Only the stream's own
// goroutine uses it, so a mount that hangs holds up no other run.
type streamFile struct {
	path  string // empty if there is none, or after a failure
	owner isolate.Account
	log   *logs.Writer
	file  *os.File
}

// write gives up at the first failure, and says so in the log. The task goes on.
func (s *streamFile) write(data []byte) {
	if s.path == "" {
		return
	}
	var err error
	if s.file == nil {
		s.file, err = OpenStreamFile(s.path, s.owner)
	}
	if err == nil {
		_, err = s.file.Write(data)
	}
	s.admit(err)
}

func (s *streamFile) close() {
	if s.file != nil {
		s.admit(s.file.Close())
	}
}

func (s *streamFile) admit(err error) {
	if err != nil && s.path != "" {
		s.log.Write(view.LogNotice, fmt.Appendf(nil, "%q lacks some of this output: %v", s.path, err))
		s.path = ""
	}
}
