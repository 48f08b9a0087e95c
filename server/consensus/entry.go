package consensus

import (
	"encoding/binary"
	"errors"

	"github.com/muster/muster/fsm"
	"github.com/muster/muster/structs/format"
)

// An entry is the format version in one byte, the Raft term that it was meant for
// in eight, and then its commands.
const entryHeaderBytes = 9

func entryHeader(version format.Version, term uint64) []byte {
	return binary.BigEndian.AppendUint64([]byte{byte(version)}, term)
}

func decodeEntry(data []byte) (term uint64, commands []fsm.Command, err error) {
	if len(data) < entryHeaderBytes {
		return 0, nil, errors.New("it is cut short")
	}
	if err := format.State.Check(format.Version(data[0])); err != nil {
		return 0, nil, err
	}
	commands, err = fsm.DecodeCommands(data[entryHeaderBytes:])
	return binary.BigEndian.Uint64(data[1:]), commands, err
}
