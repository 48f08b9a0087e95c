package api

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/muster/muster/structs"
)

// bodyTimeout frees the memory of a request whose sender has stalled.
const bodyTimeout = 30 * time.Second

// readBody appends a request's body to buffer.
func readBody(w http.ResponseWriter, r *http.Request, buffer *bytes.Buffer) error {
	if r.ContentLength == 0 {
		return nil
	}
	if r.ContentLength <= structs.MaxSpecBytes {
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(bodyTimeout)) // both HTTP versions have deadlines
		_, err := buffer.ReadFrom(http.MaxBytesReader(w, r.Body, structs.MaxSpecBytes))
		if err == nil {
			return nil
		}
		if !errors.As(err, new(*http.MaxBytesError)) {
			return problem(http.StatusBadRequest, "the body could not be read: %v", err)
		}
	}
	return problem(http.StatusRequestEntityTooLarge, "the body is above the limit of %v", structs.Bytes(structs.MaxSpecBytes))
}

// decode reads a body strictly. An empty one is the same as {}.
func decode[T any](body []byte) (*T, error) {
	body = bytes.TrimPrefix(body, []byte("\ufeff"))
	switch {
	case !utf8.Valid(body):
		return nil, problem(http.StatusBadRequest, "the body is not UTF-8")
	case tooDeep(body):
		return nil, problem(http.StatusBadRequest, "the body is nested deeper than the limit of %d", structs.MaxNesting)
	}
	value := new(T)
	err := decodeStrictly(body, value)
	if err == nil {
		return value, nil
	}
	if syntax, is := errors.AsType[*json.SyntaxError](json.Unmarshal(body, new(json.RawMessage))); is {
		line := 1 + bytes.Count(body[:syntax.Offset], []byte("\n"))
		return nil, problem(http.StatusBadRequest, "the body is not JSON: line %d: %v", line, syntax)
	}
	fault := place{value: body}.narrow(func(document []byte) error { return decodeStrictly(document, new(T)) })
	return nil, problem(http.StatusBadRequest, "%v", fault)
}

func decodeStrictly(document []byte, into any) error {
	decoder := json.NewDecoder(bytes.NewReader(document))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(into); err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	if len(bytes.TrimSpace(document[decoder.InputOffset():])) > 0 {
		return errors.New("there is more after the first value")
	}
	return nil
}

func tooDeep(document []byte) bool {
	depth, quoted := 0, false
	for i := 0; i < len(document) && depth <= structs.MaxNesting; i++ {
		switch c := document[i]; {
		case c == '"':
			quoted = !quoted
		case quoted && c == '\\':
			i++
		case !quoted && (c == '{' || c == '['):
			depth++
		case !quoted && (c == '}' || c == ']'):
			depth--
		}
	}
	return depth > structs.MaxNesting
}

// place is one value in a JSON document. With before and after around it, it is a
// document that has nothing else.
type place struct {
	path          string // "tasks[0].memory"
	before, after string
	value         json.RawMessage
}

// narrow finds the smallest part of p that try refuses, and says what is wrong
// with it. The json package does not name the field whose own type refused a value.
func (p place) narrow(try func(document []byte) error) error {
	alone := func(p place, value []byte) error { return try([]byte(p.before + string(value) + p.after)) }
	if empty, parts := p.split(); alone(p, empty) == nil {
		for _, part := range parts {
			if alone(part, part.value) != nil {
				return part.narrow(try)
			}
		}
	}
	path := strings.TrimPrefix(p.path, ".")
	if path == "" {
		path = "the body"
	}
	return fmt.Errorf("%s: %s", path, describe(alone(p, p.value)))
}

// split returns the members of an object or an array, and what it is without them.
func (p place) split() (empty []byte, parts []place) {
	var members map[string]json.RawMessage
	if json.Unmarshal(p.value, &members) == nil {
		for _, name := range slices.Sorted(maps.Keys(members)) {
			quoted, _ := json.Marshal(name)
			parts = append(parts, place{p.path + "." + name, p.before + "{" + string(quoted) + ":", "}" + p.after, members[name]})
		}
		return []byte("{}"), parts
	}
	var items []json.RawMessage
	if json.Unmarshal(p.value, &items) == nil {
		for i, item := range items {
			parts = append(parts, place{fmt.Sprintf("%s[%d]", p.path, i), p.before + "[", "]" + p.after, item})
		}
	}
	return []byte("[]"), parts
}

// describe puts an error of the json package in a user's words.
func describe(err error) string {
	if mismatch, is := errors.AsType[*json.UnmarshalTypeError](err); is {
		return fmt.Sprintf("it must be %s, and this is a JSON %s", jsonKind(mismatch.Type), mismatch.Value)
	}
	if strings.HasPrefix(err.Error(), "json: unknown field") {
		return "there is no such field"
	}
	return err.Error()
}

func jsonKind(t reflect.Type) string {
	switch kind := t.Kind(); {
	case kind == reflect.Struct, kind == reflect.Map:
		return "an object"
	case kind == reflect.Slice && t.Elem().Kind() != reflect.Uint8:
		return "a list"
	case kind == reflect.Bool:
		return "true or false"
	case kind == reflect.Int:
		return "a whole number"
	default:
		return "a string"
	}
}
