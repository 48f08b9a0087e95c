package format

import (
	"strings"
	"testing"
)

func TestAFieldCanBeAddedAtTheEnd(t *testing.T) {
	type older struct{ Name string }
	type newer struct {
		Name  string
		Added int `json:"-"` // which must not hide it
	}
	data, err := Append([]byte("x"), older{"a"}, newer{"b", 7})
	if err != nil {
		t.Fatal(err)
	}
	var first, second newer
	rest, err := Unmarshal(data[1:], &first)
	if err == nil {
		rest, err = Unmarshal(rest, &second)
	}
	clear(data)
	if err != nil || len(rest) != 0 || first != (newer{"a", 0}) || second != (newer{"b", 7}) {
		t.Errorf("got %v and %v, with %d bytes left: %v", first, second, len(rest), err)
	}
}

func TestANewerVersionIsRefusedByName(t *testing.T) {
	if err := NodeStore.Check(NodeStore.Newest + 1); err == nil || !strings.Contains(err.Error(), "client data directory") {
		t.Errorf("got %v", err)
	}
}
