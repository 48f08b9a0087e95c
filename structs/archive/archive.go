// Package archive carries folders as tar archives: it packs them, unpacks them
// without letting anything out of the folder, and stores them by their content.
//
// An archive has only files, folders and symbolic links. Of their owners, times
// and modes an upload keeps only whether a file is executable, so equal folders give
// equal archives.
package archive

import (
	"fmt"
	"io"
	"path"
	"strings"

	"github.com/muster/muster/structs"
)

const (
	// MaxFiles bounds the files, folders and links of an upload, all of which each
	// attempt makes again.
	MaxFiles = 200_000
	// MaxBytes bounds an upload's archive: its files, and room for their headers.
	MaxBytes = structs.MaxUploadBytes + 512*structs.MiB
)

// InvalidError is a fault in what an archive holds, which no other try would mend.
type InvalidError string

func (i InvalidError) Error() string { return string(i) }

func invalid(format string, args ...any) error { return InvalidError(fmt.Sprintf(format, args...)) }

// staysInside reports whether a link leads to a place in its archive's folder. A
// ".." may only come first: after a name that is itself a link, it could lead anywhere.
func staysInside(name, target string) bool {
	depth := strings.Count(name, "/")
	for part := range strings.SplitSeq(target, "/") {
		switch part {
		case "", ".":
		case "..":
			if depth--; depth < 0 {
				return false
			}
		default:
			depth = 0
		}
	}
	return target != "" && !path.IsAbs(target)
}

// Watch returns a reader that tells step how much each read gave, and ends with
// step's error.
func Watch(r io.Reader, step func(bytes int) error) io.Reader { return &watched{r, step} }

type watched struct {
	io.Reader
	step func(int) error
}

func (w *watched) Read(buffer []byte) (int, error) {
	n, err := w.Reader.Read(buffer)
	if stop := w.step(n); stop != nil {
		return n, stop
	}
	return n, err
}
