package wire

import (
	"bufio"
	"errors"
	"fmt"
	"io"
)

// A stream that breaks off looks like one that has ended. So data with no end mark of
// its own travels in parts, of which the last says how it went.

type part struct {
	Data  []byte
	Last  bool
	Error string
}

const partBytes = 64 << 10

// InParts returns, as the data of an answer, what produce writes and how it ends.
func InParts(produce func(io.Writer) error) io.ReadCloser {
	reader, writer := io.Pipe()
	go func() {
		buffered := bufio.NewWriterSize(partWriter{writer}, partBytes)
		err := produce(buffered)
		if err == nil {
			err = buffered.Flush()
		}
		last := part{Last: true}
		if err != nil {
			last.Error = err.Error()
		}
		writer.CloseWithError(Send(writer, &last))
	}()
	return reader
}

type partWriter struct{ io.Writer }

func (w partWriter) Write(data []byte) (int, error) {
	if err := Send(w.Writer, &part{Data: data}); err != nil {
		return 0, err
	}
	return len(data), nil
}

// FromParts reads what [InParts] made. It ends with [io.EOF] only if that was whole,
// and with a [Refused] if its producer failed.
func FromParts(answer io.ReadCloser) io.ReadCloser { return &partReader{ReadCloser: answer} }

type partReader struct {
	io.ReadCloser
	part
}

var errBrokeOff = errors.New("the connection broke")

func (r *partReader) Read(buffer []byte) (int, error) {
	for len(r.Data) == 0 {
		switch {
		case r.Error != "":
			return 0, Refused(r.Error)
		case r.Last:
			return 0, io.EOF
		}
		if err := Receive(r.ReadCloser, &r.part); err != nil {
			return 0, fmt.Errorf("%w: %v", errBrokeOff, err) //nolint:errorlint // the cause may be io.EOF, which must not show
		}
	}
	n := copy(buffer, r.Data)
	r.Data = r.Data[n:]
	return n, nil
}
