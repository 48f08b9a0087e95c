package launch

import (
	"path/filepath"

	"golang.org/x/sys/unix"
)

// activate does to env what a Python environment's own activate script would. A relative
// one is found from where the job was submitted, since an upload seldom includes it.
func (n *Node) activate(env variables, venv, submitDir string, user *account) error {
	if !filepath.IsAbs(venv) && submitDir == "" {
		return taskError("venv %q is relative, and the job was submitted from no folder: give the whole path", venv)
	}
	venv = resolve(submitDir, venv)
	return user.As(func() error {
		programs := resolve(venv, "bin")
		if err := usable(programs, unix.S_IFDIR); err != nil {
			return taskError("%s cannot use the venv %q on %s: its bin folder: %v", user.name, venv, n.Name, err)
		}
		env["PATH"] = programs + ":" + env["PATH"]
		delete(env, "PYTHONHOME")
		delete(env, "VIRTUAL_ENV")
		if usable(resolve(venv, "conda-meta"), unix.S_IFDIR) == nil {
			env["CONDA_PREFIX"] = venv
		} else {
			env["VIRTUAL_ENV"] = venv
		}
		return nil
	})
}
