package structs

import (
	"cmp"
	"maps"
	"slices"
)

// IsMember reports whether a task's instances belong to the job's gang.
func (s *JobSpec) IsMember(task int) bool { return s.Gang && !s.Tasks[task].Helper }

// LeaderTask finds the task whose first instance leads the job, or returns -1.
func (s *JobSpec) LeaderTask() int {
	return slices.IndexFunc(s.Tasks, func(t TaskSpec) bool { return t.Leader })
}

// Leader returns the instance that leads a job with this spec.
func (s *JobSpec) Leader(job JobID) (leader Instance, found bool) {
	task := s.LeaderTask()
	if task < 0 {
		return Instance{}, false
	}
	return Instance{Job: job, Task: task, Index: s.Tasks[task].Instances()[0].First}, true
}

// Quorum is the fewest instances of a task that its gang can run with.
func (t *TaskSpec) Quorum() int { return cmp.Or(t.MinCount, *t.Count) }

// setRoles spells out what a framework or a min_count implies.
func (s *JobSpec) setRoles() {
	elastic := slices.IndexFunc(s.Tasks, func(t TaskSpec) bool { return t.MinCount > 0 })
	s.Gang = s.Gang || s.Framework != NoFramework || elastic >= 0
	if s.LeaderTask() < 0 {
		// An elastic job cannot wait for members that may never have a place.
		if leader := s.Framework.row().leader(s); leader >= 0 {
			s.Tasks[leader].Leader = true
		} else if elastic >= 0 {
			s.Tasks[slices.IndexFunc(s.Tasks, func(t TaskSpec) bool { return !t.Helper || t.MinCount > 0 })].Leader = true
		}
	}
	for i := range s.Tasks {
		if task := &s.Tasks[i]; s.IsMember(i) {
			ports := map[string]int{GangPort: 0}
			maps.Copy(ports, task.Ports)
			task.Ports = ports
		}
	}
}

func (s *JobSpec) validateRoles() *SpecError {
	members, leader := 0, s.LeaderTask()
	for i := range s.Tasks {
		task := &s.Tasks[i]
		if !task.Helper {
			members += *task.Count
		}
		if err := s.validateRole(i, leader); err != nil {
			return s.inTask(i, err)
		}
	}
	switch {
	case members == 0:
		return invalid("tasks", "a job needs a task that is not a helper")
	case s.Gang && members > MaxGang:
		return invalid("gang", "a gang has at most %d members, and this one has %d", MaxGang, members)
	case s.Gang && s.MaxParallel > 0:
		return invalid("max_parallel", "the members of a gang all run at once")
	}
	return s.Framework.row().validate(s)
}

func (s *JobSpec) validateRole(position, leader int) *SpecError {
	switch task := &s.Tasks[position]; {
	case *task.Count == 0 && (leader < 0 || leader == position):
		return invalid("count", "it must be at least 1, except beside a leader")
	case task.Helper && task.MinCount > 0:
		return invalid("min_count", "a helper is not elastic")
	case task.Leader && position != leader:
		return invalid("leader", "task %q is the leader already", s.Tasks[leader].Name)
	case task.Leader && task.Helper:
		return invalid("helper", "the leader cannot be a helper")
	case s.IsMember(position) && len(task.Indexes) > 0:
		return invalid("indexes", "the members of a gang count from 0: use count")
	case task.Launch > LaunchGPU:
		return invalid("launch", "%v is not a way to launch", task.Launch)
	case task.Launch == LaunchGPU && (task.Helper || !s.Framework.row().ranksPerGPU):
		return invalid("launch", `"gpu" is for the ranks of a pytorch or jax job`)
	case task.Launch == LaunchGPU && (task.GPUs == 0 || task.MinCount > 0):
		return invalid("launch", `"gpu" starts one rank for each GPU, so it needs gpus, and cannot be elastic`)
	}
	return nil
}
