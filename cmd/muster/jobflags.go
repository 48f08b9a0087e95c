package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/muster/muster/server/api/sdk"
	"github.com/muster/muster/structs"
)

// jobFlags are the flags that describe a job. Each is named after the attribute
// that it sets.
type jobFlags struct {
	job       structs.JobSpec
	task      structs.TaskSpec
	priority  int
	ports     []string
	env       []string
	variables []string
	shape     shapeFlags

	// These come from a flag, or else from the job file. Only a cluster can make them
	// part of a spec.
	after  []string
	upload string
}

func (j *jobFlags) addTo(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&j.job.Name, "name", "", "the job's `name` (default: the program's)")
	flags.Var(flagOf(&j.task.CPUs, "N"), "cpus", "CPUs: a whole number is exclusive and pinned, any other is shared (default 1, or more with GPUs)")
	flags.Var(flagOf(&j.task.Memory, "size"), "memory", "memory, such as 512MiB or 4G (default 2GiB a CPU, or more with GPUs)")
	flags.Var(flagOf(&j.task.GPUs, "N"), "gpus", "whole GPUs, or a fraction of one")
	flags.StringSliceVar((*[]string)(&j.task.GPUModels), "gpu-model", nil, "only GPUs of these `models`, such as H100,A100")
	j.shape.addTo(flags)
	flags.IntVar(&j.job.MaxParallel, "max-parallel", 0, "run at most `N` instances at a time")
	flags.Func("framework", "wire the ranks together for this `name`: pytorch, tensorflow, jax or mpi", textFlag(&j.job.Framework))
	flags.Func("launch", "under a framework, start one process for each `node|gpu` (default node)", textFlag(&j.task.Launch))
	flags.StringSliceVar(&j.after, "after", nil, "start once these `jobs` have succeeded, by id or name")
	flags.StringVar(&j.job.Queue, "queue", structs.DefaultQueue, "the `queue` to wait in")
	flags.IntVar(&j.priority, "priority", structs.DefaultPriority, "from 0 to 100; a higher `N` starts first")
	flags.Var(flagOf(&j.job.TimeLimit, "duration"), "time-limit", "stop an attempt after this long, such as 90m or 2d")
	flags.Var(flagOf(&j.task.IdleTimeout, "duration"), "idle-timeout", "stop an instance that has done nothing for this long")
	flags.IntVar(&j.job.Retries, "retries", 0, "run a failed instance again up to `N` times")
	flags.StringArrayVar(&j.ports, "port", nil, "reserve a port, as `name[=number]`, shown to the task as MUSTER_PORT_<NAME> (repeatable)")
	flags.StringArrayVarP(&j.env, "env", "e", nil, "set an environment variable, as `NAME[=value]`; with no value, pass yours on (repeatable)")
	flags.StringVar(&j.task.Workdir, "workdir", "", "the `folder` to start in (default: this one)")
	flags.StringVar(&j.task.Venv, "venv", "", "run in the Python virtual environment in this `folder`")
	flags.StringVar(&j.upload, "upload", "", "freeze this `folder` now, and start each attempt in its own copy of it")
	addVarFlag(cmd, &j.variables)
}

// flagOfField has the attributes whose flags are named otherwise.
var flagOfField = map[string]string{"ports": "port", "indexes": "array", "count": "nodes", "min_count": "nodes", "gang": "nodes"}

// spec makes the normalized job that a command line describes.
func (j *jobFlags) spec(cmd *cobra.Command, args []string) (*structs.JobSpec, error) {
	// JSON would replace the odd bytes, and the task would get other text than was typed.
	invalid := func(text string) bool { return !utf8.ValidString(text) }
	if slices.ContainsFunc(slices.Concat(args, j.env, j.variables, j.shape.grid, []string{j.task.Workdir, j.task.Venv}), invalid) {
		return nil, errors.New("the command line has bytes that are not UTF-8, which a job cannot carry: put the command in a script")
	}
	spec, err := j.read(cmd, args)
	if err != nil {
		return nil, err
	}
	if err := j.override(cmd, spec); err != nil {
		return nil, err
	}
	if err := j.setEnvironment(spec); err != nil {
		return nil, err
	}
	spec.SubmitDir, _ = os.Getwd() // a task can do without: it then starts in an empty folder

	err = spec.Normalize()
	if fault, found := errors.AsType[*structs.SpecError](err); found {
		if name := cmp.Or(flagOfField[fault.Field], strings.ReplaceAll(fault.Field, "_", "-")); cmd.Flags().Changed(name) {
			return nil, fmt.Errorf("--%s: %w", name, fault.Err)
		}
	}
	return spec, err
}

func (j *jobFlags) read(cmd *cobra.Command, args []string) (*structs.JobSpec, error) {
	switch dash := cmd.ArgsLenAtDash(); {
	case len(args) == 0:
		return nil, usageError(cmd, errors.New("give a job file, or a command after --"))
	case dash == 0 && len(j.variables) > 0:
		return nil, errors.New("--var sets a job file's variables: for a command, use --env")
	case dash == 0:
		return &structs.JobSpec{Tasks: []structs.TaskSpec{{Command: structs.Command{Args: args}}}}, nil
	case dash > 0:
		return nil, fmt.Errorf("%q comes before --: give either a job file or a command", args[0])
	case len(args) > 1:
		return nil, fmt.Errorf("a command goes after --, as in: muster run -- %s", strings.Join(args, " "))
	}
	file, err := readJobFile(cmd, args[0], j.variables)
	if err != nil && filepath.Ext(args[0]) != ".hcl" && args[0] != "-" {
		err = fmt.Errorf("%w\nif %s is a program and not a job file, put -- before it", err, args[0])
	}
	if err != nil {
		return nil, err
	}
	if file.Upload != "" && !filepath.IsAbs(file.Upload) {
		file.Upload = filepath.Join(filepath.Dir(args[0]), file.Upload)
	}
	replace(!cmd.Flags().Changed("upload"), &j.upload, file.Upload)
	replace(!cmd.Flags().Changed("after"), &j.after, file.After)
	return &file.JobSpec, nil
}

// resolveAfter gives spec the ids of the jobs that it is to run after.
func (j *jobFlags) resolveAfter(ctx context.Context, client *sdk.Client, spec *structs.JobSpec) (err error) {
	spec.After, err = resolveJobs(ctx, client, j.after)
	return err
}

// resolveJobs turns the names in an after into ids.
func resolveJobs(ctx context.Context, client *sdk.Client, names []string) (ids []structs.JobID, err error) {
	for _, name := range names {
		name = strings.TrimSpace(name)
		id, err := strconv.ParseUint(name, 10, 64)
		if err != nil {
			job, err := client.Job(ctx, name)
			if err != nil {
				return nil, fmt.Errorf("after: %w", err)
			}
			id = uint64(job.ID)
		}
		ids = append(ids, structs.JobID(id))
	}
	return ids, nil
}

// override applies the flags that were given.
func (j *jobFlags) override(cmd *cobra.Command, spec *structs.JobSpec) error {
	given, task := cmd.Flags().Changed, &spec.Tasks[0]
	for _, name := range []string{"cpus", "memory", "gpus", "gpu-model", "port", "workdir", "nodes", "array", "grid", "launch", "venv", "idle-timeout"} {
		if given(name) && len(spec.Tasks) > 1 {
			return fmt.Errorf("--%s could mean any of the file's %d tasks: use a variable in the file, and --var", name, len(spec.Tasks))
		}
	}
	if given("cpus") && j.task.CPUs == 0 || given("memory") && j.task.Memory == 0 {
		return errors.New("--cpus and --memory must be above 0: leave them out for the defaults")
	}
	if given("after") && len(j.after) == 0 { // as when the command that was to print an id has failed
		return errors.New("--after names no job")
	}
	replace(given("name"), &spec.Name, j.job.Name)
	replace(given("queue"), &spec.Queue, j.job.Queue)
	replace(given("priority"), &spec.Priority, &j.priority)
	replace(given("time-limit"), &spec.TimeLimit, j.job.TimeLimit)
	replace(given("retries"), &spec.Retries, j.job.Retries)
	replace(given("cpus"), &task.CPUs, j.task.CPUs)
	replace(given("memory"), &task.Memory, j.task.Memory)
	replace(given("gpus"), &task.GPUs, j.task.GPUs)
	replace(given("gpu-model"), &task.GPUModels, j.task.GPUModels)
	replace(given("workdir"), &task.Workdir, j.task.Workdir)
	replace(given("max-parallel"), &spec.MaxParallel, j.job.MaxParallel)
	replace(given("framework"), &spec.Framework, j.job.Framework)
	replace(given("launch"), &task.Launch, j.task.Launch)
	replace(given("venv"), &task.Venv, j.task.Venv)
	replace(given("idle-timeout"), &task.IdleTimeout, j.task.IdleTimeout)
	return errors.Join(j.shape.apply(given, spec), j.setPorts(task))
}

func replace[T any](given bool, field *T, value T) {
	if given {
		*field = value
	}
}

func (j *jobFlags) setPorts(task *structs.TaskSpec) error {
	for _, text := range j.ports {
		name, digits, fixed := strings.Cut(text, "=")
		if _, err := strconv.Atoi(text); err == nil {
			name, digits, fixed = structs.DefaultTaskName, text, true
		}
		number, err := strconv.Atoi(digits)
		if fixed && err != nil {
			return fmt.Errorf("--port %s: write a name, a number or both, as in http=8000", text)
		}
		if task.Ports == nil {
			task.Ports = map[string]int{}
		}
		task.Ports[name] = number
	}
	return nil
}

// travels reports whether a submitter's variable goes with a job unasked. These
// make a command mean the same program on the node, and hold no secrets.
func travels(name string) bool {
	return runtime.GOOS == "linux" && (strings.HasPrefix(name, "LC_") ||
		slices.Contains([]string{"PATH", "PYTHONPATH", "LD_LIBRARY_PATH", "VIRTUAL_ENV", "CONDA_PREFIX", "LANG", "LANGUAGE"}, name))
}

// setEnvironment puts what travels beneath the file's variables, and --env above.
func (j *jobFlags) setEnvironment(spec *structs.JobSpec) error {
	env := map[string]string{}
	for _, assignment := range os.Environ() {
		if name, value, _ := strings.Cut(assignment, "="); travels(name) {
			env[name] = value
		}
	}
	maps.Copy(env, spec.Env)
	for _, assignment := range j.env {
		name, value, found := strings.Cut(assignment, "=")
		if !found {
			if value, found = os.LookupEnv(name); !found {
				return fmt.Errorf("--env %s: there is no such variable here to pass on: export it, or write %[1]s=value", name)
			}
		}
		env[name] = value
		for _, task := range spec.Tasks {
			delete(task.Env, name)
		}
	}
	spec.Env = env
	return nil
}
