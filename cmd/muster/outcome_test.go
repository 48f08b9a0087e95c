package main

import (
	"testing"

	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/view"
)

func TestOnlySuccessExitsWithZero(t *testing.T) {
	for _, c := range []struct {
		state  structs.JobState
		reason structs.Reason
		code   *int
		want   exitCode
	}{
		{structs.JobSucceeded, structs.ReasonExit, new(0), 0},
		{structs.JobFailed, structs.ReasonExit, new(3), 3},
		{structs.JobFailed, structs.ReasonOutOfMemory, new(137), 137},
		{structs.JobFailed, structs.ReasonOutOfGPUMemory, new(0), 1},
		{structs.JobFailed, structs.ReasonStartFailed, nil, 1},
		{structs.JobFailed, structs.ReasonTimeLimit, new(0), 124},
		{structs.JobFailed, structs.ReasonNodeLost, nil, 125},
		{structs.JobFailed, structs.ReasonDrained, new(143), 125},
		{structs.JobFailed, structs.ReasonPreempted, new(0), 125},
		{structs.JobFailed, structs.ReasonIdle, new(143), 124},
		{structs.JobFailed, structs.ReasonDependencyFailed, nil, 1},
		{structs.JobCancelled, structs.ReasonCancelled, new(0), 130},
	} {
		if got := exitCodeOf(&view.Job{State: c.state, Reason: c.reason, ExitCode: c.code}); got != c.want {
			t.Errorf("%v for %v: got %v, want %v", c.state, c.reason, got, c.want)
		}
	}
}
