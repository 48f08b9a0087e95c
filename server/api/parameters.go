package api

import (
	"encoding"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// The sizes of a page of a list.
const (
	defaultPage = 1000
	maxPage     = 10_000
)

// parameters reads a request's query, and keeps the first fault that it finds.
type parameters struct {
	values url.Values
	err    error
}

// parseParameters refuses any name that is not among the known ones.
func parseParameters(rawQuery string, known []string) (parameters, error) {
	if rawQuery == "" {
		return parameters{}, nil
	}
	values, err := url.ParseQuery(rawQuery)
	if err != nil {
		return parameters{}, problem(http.StatusBadRequest, "the query cannot be read: %v", err)
	}
	for name, given := range values {
		switch {
		case len(known) == 0:
			return parameters{}, problem(http.StatusBadRequest, "unknown parameter %q: this route takes none", name)
		case !slices.Contains(known, name):
			return parameters{}, problem(http.StatusBadRequest, "unknown parameter %q: this route takes %s", name, strings.Join(known, ", "))
		case len(given) > 1:
			return parameters{}, problem(http.StatusBadRequest, "parameter %s is given more than once", name)
		}
	}
	return parameters{values: values}, nil
}

func (p *parameters) refuse(name, format string, args ...any) {
	if p.err == nil {
		p.err = problem(http.StatusBadRequest, "parameter "+name+": "+format, args...)
	}
}

func (p *parameters) text(name string) string { return p.values.Get(name) }

// flag takes a bare name as true.
func (p *parameters) flag(name string) bool {
	if p.text(name) == "" {
		return p.values.Has(name)
	}
	set, err := strconv.ParseBool(p.text(name))
	if err != nil {
		p.refuse(name, "%q is neither true nor false", p.text(name))
	}
	return set
}

// number is 0 if the parameter is absent.
func (p *parameters) number(name string, most int64) int64 {
	if p.text(name) == "" {
		return 0
	}
	n, err := strconv.ParseInt(p.text(name), 10, 64)
	if err != nil || n < 0 || n > most {
		p.refuse(name, "%q is not a whole number from 0 to %d", p.text(name), most)
		return 0
	}
	return n
}

func (p *parameters) limit() int {
	if n := p.number("limit", maxPage); n > 0 {
		return int(n)
	}
	return defaultPage
}

// states reads the parameter "state", which is a list.
func states[S any, P interface {
	*S
	encoding.TextUnmarshaler
}](p *parameters) (list []S) {
	for name := range strings.FieldsFuncSeq(p.text("state"), func(r rune) bool { return r == ',' || r == ' ' }) {
		var state S
		if err := P(&state).UnmarshalText([]byte(name)); err != nil {
			p.refuse("state", "%v", err)
		}
		list = append(list, state)
	}
	return list
}
