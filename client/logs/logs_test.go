package logs

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/view"
	"github.com/muster/muster/structs/wire"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newLog returns a store, and the writer of the log that an empty request names.
func newLog(t *testing.T, keep structs.Bytes) (*Store, *Writer) {
	store := NewStore(t.TempDir())
	t.Cleanup(func() { must(t, store.Close()) })
	return store, NewWriter(store.Log(0, 0), keep)
}

func open(t *testing.T, store *Store, request wire.LogRequest) io.Reader {
	t.Helper()
	stream, err := store.Open(t.Context(), request)
	must(t, err)
	return stream
}

// readAll puts notices in angle brackets.
func readAll(t *testing.T, stream io.Reader) (text string, next int64) {
	t.Helper()
	var all strings.Builder
	for {
		var chunk view.LogChunk
		switch must(t, chunk.Read(stream)); chunk.Stream {
		case view.LogEnd:
			return all.String(), chunk.Next
		case view.LogNotice:
			fmt.Fprintf(&all, "<%s>", chunk.Data)
		default:
			all.Write(chunk.Data)
		}
	}
}

func TestOffsetResumes(t *testing.T) {
	store, w := newLog(t, KeptBytes)
	w.Write(view.LogStdout, []byte("one\n"))
	first, next := readAll(t, open(t, store, wire.LogRequest{}))
	w.Write(view.LogStderr, []byte("two\n"))
	must(t, w.Close())
	if rest, _ := readAll(t, open(t, store, wire.LogRequest{Offset: next, Tail: 5, Follow: true})); first != "one\n" || rest != "two\n" {
		t.Errorf("read %q and then %q", first, rest)
	}
	if text, _ := readAll(t, open(t, store, wire.LogRequest{Offset: 3})); !strings.HasPrefix(text, "<") && text != "" {
		t.Errorf("an offset within a chunk gave %q", text)
	}
}

func TestTailCountsLinesHoweverTheyWereWritten(t *testing.T) {
	for _, text := range []string{"", "\n", "a", "a\nbb\n\ncccc\nd\n", "a\nbb\n\ncccc\nunfinished"} {
		lines := strings.SplitAfter(text, "\n")
		if lines[len(lines)-1] == "" {
			lines = lines[:len(lines)-1]
		}
		for _, size := range []int{1, 3, 100} {
			store, w := newLog(t, 30*segmentsKept)
			for i := 0; i < len(text); i += size {
				w.Write(view.LogStdout, []byte(text[i:min(i+size, len(text))]))
			}
			must(t, w.Close())
			for tail := 1; tail <= len(lines)+1; tail++ {
				want := strings.Join(lines[max(len(lines)-tail, 0):], "")
				if got, _ := readAll(t, open(t, store, wire.LogRequest{Tail: tail})); got != want {
					t.Errorf("the last %d of %q in chunks of %d are %q, want %q", tail, text, size, got, want)
				}
			}
		}
	}
}

func TestOnlyTheNewestIsKept(t *testing.T) {
	const keep = 8 * structs.KiB
	store, w := newLog(t, keep)
	var written string
	for i := range 200 {
		line := fmt.Sprintf("%099d\n", i)
		w.Write(view.LogStdout, []byte(line))
		written += line
	}
	must(t, w.Close())
	text, _ := readAll(t, open(t, store, wire.LogRequest{}))
	notice, rest, _ := strings.Cut(text, ">")
	if kept := structs.Bytes(len(rest) / 100 * (100 + view.LogHeaderBytes)); !strings.Contains(notice, "older output is gone") ||
		!strings.HasSuffix(written, rest) || kept < keep || kept > keep*11/10 {
		t.Errorf("it kept %v, after %q", kept, notice)
	}
}

func TestFollowersSeeEachWriteAndTheEnd(t *testing.T) {
	store, w := newLog(t, 20*segmentsKept)
	followers := []io.Reader{open(t, store, wire.LogRequest{Follow: true}), open(t, store, wire.LogRequest{Follow: true})}
	ctx, cancel := context.WithCancel(t.Context())
	quitter, err := store.Open(ctx, wire.LogRequest{Follow: true})
	must(t, err)
	cancel()
	if _, err := io.ReadAll(quitter); !errors.Is(err, context.Canceled) {
		t.Errorf("a follower whose context ended got %v", err)
	}
	for i := range 10 {
		w.Write(view.LogStdout, fmt.Append(nil, i))
		for _, follower := range followers {
			var chunk view.LogChunk
			if must(t, chunk.Read(follower)); string(chunk.Data) != fmt.Sprint(i) {
				t.Fatalf("write %d arrived as %+v", i, chunk)
			}
		}
	}
	must(t, w.Close())
	for _, follower := range followers {
		if text, _ := readAll(t, follower); text != "" {
			t.Errorf("%q came after the last write", text)
		}
	}
}

func TestAFullDiskIsAdmitted(t *testing.T) {
	store, w := newLog(t, KeptBytes)
	w.Write(view.LogStdout, []byte("before\n"))
	full, err := os.OpenFile("/dev/full", os.O_WRONLY, 0)
	must(t, err)
	roomy := w.file

	w.file = full
	w.Write(view.LogStdout, make([]byte, 2048))
	w.file = roomy
	w.Write(view.LogStdout, []byte("after\n"))
	w.file = full
	w.Write(view.LogStdout, make([]byte, 100))
	if err := w.Close(); err == nil || !strings.Contains(err.Error(), "100B of output could not be kept") {
		t.Errorf("closing it gave %v", err)
	}
	want := "before\n<2KiB of output could not be kept: write /dev/full: no space left on device>after\n"
	if text, _ := readAll(t, open(t, store, wire.LogRequest{Follow: true})); text != want {
		t.Errorf("the log is %q, want %q", text, want)
	}
}

func TestWhatAPowerCutLeavesIsReadable(t *testing.T) {
	for tail, want := range map[string]string{
		"\x01\x00\x00":             "whole\n",
		strings.Repeat("\x00", 64): "whole\n<part of the log is damaged>",
	} {
		store, w := newLog(t, KeptBytes)
		w.Write(view.LogStdout, []byte("whole\n"))
		_, err := w.file.WriteAt([]byte(tail), w.position())
		must(t, errors.Join(err, w.Close()))
		if text, _ := readAll(t, open(t, store, wire.LogRequest{Follow: true})); text != want {
			t.Errorf("the log is %q, want %q", text, want)
		}
	}
}

func TestCollectSparesRecentAndLiveLogs(t *testing.T) {
	store, ended := newLog(t, KeptBytes)
	must(t, ended.Close())
	NewWriter(store.Log(0, 1), KeptBytes).Write(view.LogStdout, []byte("still running"))
	for _, step := range []struct{ days, left int }{{29, 2}, {31, 1}} {
		must(t, store.Collect(time.Now().AddDate(0, 0, step.days)))
		if entries, _ := os.ReadDir(store.folder); len(entries) != step.left || entries[len(entries)-1].Name() != "0-1" {
			t.Errorf("after %d days there are %v", step.days, entries)
		}
	}
}
