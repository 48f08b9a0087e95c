// Package format encodes what Muster stores and sends, and versions it.
//
// The encoding is MessagePack with structs as arrays. A decoder leaves fields
// that the data lacks at zero, so a field can be added at the end of a struct
// with no migration; it needs a new version only if ignoring it would be wrong.
package format

import (
	"fmt"
	"io"
	"sync"

	"github.com/hashicorp/go-msgpack/v2/codec"
)

// Version numbers one format, from 1.
type Version uint8

// Format is one kind of stored or sent data.
type Format struct {
	Name   string
	Newest Version // the newest that this build can read
}

// The formats.
var (
	// State covers Raft entries and snapshots.
	State          = Format{"replicated state", 1}
	ServerStore    = Format{"server data directory", 1}
	NodeStore      = Format{"client data directory", 1}
	NodeProtocol   = Format{"node protocol", 1}
	KeeperProtocol = Format{"keeper protocol", 1}
)

// Check refuses, by name, a version that this build does not know.
func (f Format) Check(version Version) error {
	switch {
	case version == 0:
		return fmt.Errorf("the %s has no format version: it is damaged, or not Muster's", f.Name)
	case version > f.Newest:
		return fmt.Errorf("the %s has format version %d, and this muster knows only up to %d: upgrade it", f.Name, version, f.Newest)
	}
	return nil
}

var handle = func() *codec.MsgpackHandle {
	h := &codec.MsgpackHandle{WriteExt: true}
	h.StructToArray = true
	h.Canonical = true                                  // sorted map keys: equal states give equal bytes
	h.TypeInfos = codec.NewTypeInfos([]string{"codec"}) // by default, json tags would apply too
	return h
}()

// Encoder writes a stream of values.
type Encoder = codec.Encoder

// Decoder reads a stream of values.
type Decoder = codec.Decoder

// NewEncoder returns an encoder that writes to w, which should be buffered.
func NewEncoder(w io.Writer) *Encoder { return codec.NewEncoder(w, handle) }

// NewDecoder returns a decoder that reads from r, which should be buffered.
func NewDecoder(r io.Reader) *Decoder { return codec.NewDecoder(r, handle) }

// Making a codec costs more than using one on a small record.
var (
	encoders = sync.Pool{New: func() any { return codec.NewEncoderBytes(new([]byte), handle) }}
	decoders = sync.Pool{New: func() any { return codec.NewDecoderBytes(nil, handle) }}
)

// Append encodes values, one after another, at the end of buffer.
func Append(buffer []byte, values ...any) ([]byte, error) {
	encoder := encoders.Get().(*Encoder)
	defer encoders.Put(encoder)
	for _, value := range values {
		// The encoder starts at the front of its slice, so give it the spare room.
		encoded := buffer[len(buffer):]
		encoder.ResetBytes(&encoded)
		if err := encoder.Encode(value); err != nil {
			return nil, err
		}
		buffer = append(buffer, encoded...)
	}
	return buffer, nil
}

// Unmarshal decodes the value at the front of data, and returns the rest. The
// value keeps no reference to data.
func Unmarshal(data []byte, into any) (rest []byte, err error) {
	if len(data) == 0 {
		return nil, io.ErrUnexpectedEOF
	}
	decoder := decoders.Get().(*Decoder)
	defer decoders.Put(decoder)
	decoder.ResetBytes(data)
	if err := decoder.Decode(into); err != nil {
		return nil, err
	}
	return data[decoder.NumBytesRead():], nil
}

// Load decodes a record that was made by appending a format's version and then
// one value.
func (f Format) Load(data []byte, into any) error {
	var version Version
	data, err := Unmarshal(data, &version)
	if err == nil {
		err = f.Check(version)
	}
	if err == nil {
		_, err = Unmarshal(data, into)
	}
	return err
}
