package structs

import (
	"fmt"
	"regexp"
	"strings"
)

// Upload is a folder that was frozen when its job was submitted.
type Upload struct {
	Digest Digest `json:"digest"`
	// Commit is the git commit that the folder was at, with "-dirty" if it had
	// changes; or empty.
	Commit string `json:"commit,omitempty"`
}

// UploadVariable tells a task where its copy of the upload is.
const UploadVariable = "MUSTER_UPLOAD"

// MaxUploadBytes bounds the files of one upload.
const MaxUploadBytes = 2 * GiB

// Digest is the SHA-256 of an archive, in hex.
type Digest string

var (
	digestPattern = regexp.MustCompile(`^[0-9a-f]{64}$`)
	commitPattern = regexp.MustCompile(`^([0-9a-f]{7,64}(-dirty)?)?$`)
)

// Validate checks a digest before it becomes part of a path.
func (d Digest) Validate() error {
	if !digestPattern.MatchString(string(d)) {
		return fmt.Errorf("%q is not a SHA-256 digest in hex", d)
	}
	return nil
}

// InOutput reports whether a path to copy starts with the variable for a job's output
// folder, with or without a dollar sign, and returns the rest of it.
func InOutput(path string) (rest string, found bool) {
	switch first, rest, _ := strings.Cut(path, "/"); first {
	case OutputVariable, "$" + OutputVariable, "${" + OutputVariable + "}":
		return rest, true
	default:
		return path, false
	}
}

func (u *Upload) validate() error {
	if !commitPattern.MatchString(u.Commit) {
		return fmt.Errorf("%q is not a git commit", u.Commit)
	}
	return u.Digest.Validate()
}
