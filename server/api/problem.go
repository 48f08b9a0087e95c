package api

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/muster/muster/fsm"
	"github.com/muster/muster/server/auth"
	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/view"
)

func problem(status int, format string, args ...any) *view.Problem {
	return &view.Problem{Title: http.StatusText(status), Status: status, Detail: fmt.Sprintf(format, args...)}
}

// statuses gives each kind of refusal its HTTP status.
var statuses = []struct {
	kind   error
	status int
}{
	{auth.ErrUnauthenticated, http.StatusUnauthorized},
	{auth.ErrForbidden, http.StatusForbidden},
	{fsm.ErrNotFound, http.StatusNotFound},
	{fsm.ErrConflict, http.StatusConflict},
	{fsm.ErrInvalid, http.StatusUnprocessableEntity},
	{fsm.ErrKeyReused, http.StatusUnprocessableEntity},
	{fsm.ErrForbidden, http.StatusForbidden},
	{fsm.ErrLimit, http.StatusTooManyRequests},
}

func asProblem(err error) *view.Problem {
	if known, is := errors.AsType[*view.Problem](err); is {
		return known
	}
	if errors.As(err, new(*structs.SpecError)) {
		return problem(http.StatusUnprocessableEntity, "%v", err)
	}
	for _, row := range statuses {
		if errors.Is(err, row.kind) {
			return problem(row.status, "%v", err)
		}
	}
	return problem(http.StatusInternalServerError, "%v", err)
}

func writeProblem(w http.ResponseWriter, p *view.Problem) {
	switch p.Status {
	case http.StatusUnauthorized:
		w.Header().Set("WWW-Authenticate", "Bearer")
	case http.StatusServiceUnavailable:
		w.Header().Set("Retry-After", "1")
	}
	writeJSON(w, p.Status, []string{view.ProblemType}, p)
}
