package launch

import (
	"github.com/muster/muster/client/keeper"
	"github.com/muster/muster/structs"
)

// addStreamFiles says where else a process's output goes. It opens the files once here,
// where a mount that hangs delays nobody else, so that a bad path fails the start.
func (n *Node) addStreamFiles(process *keeper.Process, task *structs.TaskSpec, own variables, user *account) error {
	for _, stream := range []struct {
		name, path string
		into       *string
	}{{"stdout", task.Stdout, &process.Stdout}, {"stderr", task.Stderr, &process.Stderr}} {
		if stream.path == "" {
			continue
		}
		*stream.into = resolve(process.Program.Dir, own.fill(stream.path))
		file, err := keeper.OpenStreamFile(*stream.into, user.Account)
		if err != nil {
			return taskError("%s cannot write %s to %q on %s: %v", user.name, stream.name, *stream.into, n.Name, err)
		}
		_ = file.Close() // nothing was written
	}
	return nil
}
