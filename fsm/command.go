package fsm

import (
	"errors"
	"fmt"
	"reflect"

	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/format"
)

// Command is one write.
type Command struct {
	Time structs.Time
	Key  Key // makes a retry harmless; zero for none
	Op   Op
}

// Op is what a command does. Each is a pointer to a struct in this package.
type Op interface {
	apply(m *Machine) Result
}

// ops gives each op its number in the Raft log. New ones go at the end.
var ops = []Op{
	&Init{}, &AddUser{}, &RemoveUser{}, &AddToken{}, &SpendToken{},
	&SubmitJob{}, &StopJob{}, &DropJobs{},
	&RegisterNode{}, &LoseNode{}, &DrainNode{}, &ResumeNode{}, &RemoveNode{},
	&Plan{}, &Report{}, &Evict{}, &Checkpoint{},
	&UpdateJob{}, &ApplyQueues{}, &SetAway{},
}

var opNumbers = func() map[reflect.Type]byte {
	numbers := map[reflect.Type]byte{}
	for i, op := range ops {
		numbers[reflect.TypeOf(op)] = byte(i)
	}
	return numbers
}()

// Result is what came of a command.
type Result struct {
	// Err is why it was refused. It wraps one of this package's errors.
	Err error

	Job        structs.JobID  // from SubmitJob
	Node       structs.NodeID // from RegisterNode
	Checkpoint uint64         // from Checkpoint
}

// The kinds of refusal, for [errors.Is].
var (
	ErrNotFound  = errors.New("not found")
	ErrConflict  = errors.New("conflict")
	ErrInvalid   = errors.New("invalid")
	ErrForbidden = errors.New("forbidden")
	ErrLimit     = errors.New("past a limit")
	ErrKeyReused = errors.New("idempotency key reused")
)

type refusal struct {
	kind    error
	message string
}

func (r *refusal) Error() string { return r.message }
func (r *refusal) Unwrap() error { return r.kind }

func refuse(kind error, message string, args ...any) Result {
	return Result{Err: &refusal{kind, fmt.Sprintf(message, args...)}}
}

// envelope is a command on its way through Raft, after its op's number.
type envelope struct {
	Time structs.Time
	Key  *Key
	Op   Op
}

// AppendCommand encodes a command at the end of buffer. The commands of one entry
// simply follow one another.
func AppendCommand(buffer []byte, command Command) ([]byte, error) {
	number, known := opNumbers[reflect.TypeOf(command.Op)]
	if !known {
		return nil, fmt.Errorf("%T has no number in the log", command.Op)
	}
	wrapped := envelope{Time: command.Time, Op: command.Op}
	if command.Key != (Key{}) {
		wrapped.Key = &command.Key
	}
	return format.Append(append(buffer, number), &wrapped)
}

// DecodeCommands undoes a run of AppendCommand.
func DecodeCommands(data []byte) ([]Command, error) {
	var commands []Command
	for len(data) > 0 {
		if int(data[0]) >= len(ops) {
			return nil, fmt.Errorf("the log has a command of kind %d, which this muster does not know: upgrade it", data[0])
		}
		wrapped := envelope{Op: reflect.New(reflect.TypeOf(ops[data[0]]).Elem()).Interface().(Op)}
		var err error
		if data, err = format.Unmarshal(data[1:], &wrapped); err != nil {
			return nil, fmt.Errorf("the log has a damaged %T: %w", wrapped.Op, err)
		}
		command := Command{Time: wrapped.Time, Op: wrapped.Op}
		if wrapped.Key != nil {
			command.Key = *wrapped.Key
		}
		commands = append(commands, command)
	}
	return commands, nil
}
