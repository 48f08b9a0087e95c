package api

import (
	"errors"
	"net/http"
	"time"

	"github.com/muster/muster/server/uploads"
	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/archive"
)

func (x *exchange) digest() (structs.Digest, error) {
	digest := structs.Digest(x.r.PathValue("digest"))
	if err := digest.Validate(); err != nil {
		return "", problem(http.StatusBadRequest, "%v", err)
	}
	return digest, nil
}

func putUpload(x *exchange) error {
	digest, err := x.digest()
	if err != nil {
		return err
	}
	if x.r.ContentLength > int64(archive.MaxBytes) {
		return problem(http.StatusRequestEntityTooLarge, "upload %s: %v", digest, archive.ErrTooLarge)
	}
	// However long the body takes, it may not stall.
	control := http.NewResponseController(x.w)
	body := readerFunc(func(buffer []byte) (int, error) {
		_ = control.SetReadDeadline(time.Now().Add(bodyTimeout))
		defer control.SetReadDeadline(time.Time{}) //nolint:errcheck // both HTTP versions have deadlines
		return x.r.Body.Read(buffer)
	})
	if err := x.api.config.Uploads.Put(x.r.Context(), x.Caller.User.Name, digest, body); err != nil {
		return uploadProblem(digest, err, http.StatusServiceUnavailable)
	}
	return x.reply(http.StatusCreated, structs.Upload{Digest: digest})
}

func getUpload(x *exchange) error {
	digest, err := x.digest()
	if err != nil {
		return err
	}
	if err := x.api.config.Uploads.Confirm(x.r.Context(), x.Caller.User.Name, digest); err != nil {
		return uploadProblem(digest, err, http.StatusNotFound)
	}
	return x.reply(http.StatusOK, structs.Upload{Digest: digest})
}

// checkUpload refuses a job whose upload its user has not sent.
func (x *exchange) checkUpload(user string, spec *structs.JobSpec) error {
	if spec.Upload == nil || x.repeated() {
		return nil
	}
	if err := x.api.config.Uploads.Confirm(x.r.Context(), user, spec.Upload.Digest); err != nil {
		return uploadProblem(spec.Upload.Digest, err, http.StatusUnprocessableEntity)
	}
	return nil
}

func uploadProblem(digest structs.Digest, err error, ifMissing int) error {
	status := http.StatusInternalServerError
	switch {
	case errors.Is(err, uploads.ErrMissing):
		return problem(ifMissing, "upload %s: you have not sent it, or it has been dropped since no job named it: send it first, as `muster run --upload` does", digest)
	case errors.Is(err, uploads.ErrUnavailable):
		status = http.StatusServiceUnavailable
	case errors.As(err, new(archive.InvalidError)):
		status = http.StatusUnprocessableEntity
	}
	return problem(status, "upload %s: %v", digest, err)
}
