package identity

import (
	"fmt"
	"log/slog"
	"reflect"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/muster/muster/structs"
)

func TestATokenSurvivesBeingSaved(t *testing.T) {
	token := NewToken(structs.JoinClientToken, []string{"10.0.0.1:7400", "[fd00::1]:7400"}, Fingerprint{1, 2, 3})
	text := token.String()
	for name, saved := range map[string]string{
		"as it is":      text,
		"by Notepad":    "\ufeff" + text + "\r\n",
		"by PowerShell": must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text + "\r\n")),
		"from mail":     "\n  " + text[:40] + "\r\n  " + text[40:] + "\u00a0\n\n",
	} {
		if read, err := ReadToken(strings.NewReader(saved), structs.JoinClientToken); err != nil || !reflect.DeepEqual(read, token) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestABadTokenIsNamedAndNeverQuoted(t *testing.T) {
	text := NewToken(structs.JoinServerToken, []string{"10.0.0.1:7400"}, Fingerprint{}).String()
	for _, test := range []struct{ saved, want string }{
		{" \n", "empty"},
		{"hunter2", "not a Muster token"},
		{text[:len(text)-4], "cut short or altered"},
		{text[:20], "cut short or altered"},
		{strings.Replace(text, "AAAA", "AAAB", 1), "cut short or altered"},
		{text + "\n" + text, "cut short or altered"},
		{text, "this is a server's join token, and what is needed is a login token"},
	} {
		_, err := ReadToken(strings.NewReader(test.saved), structs.LoginToken)
		if message := fmt.Sprint(err); !strings.Contains(message, test.want) || strings.Contains(message, test.saved) {
			t.Errorf("got %q, want %q", message, test.want)
		}
	}
}

func TestALoggedTokenHasNoSecret(t *testing.T) {
	var log strings.Builder
	slog.New(slog.NewTextHandler(&log, nil)).Info("got", "token", NewToken(structs.LoginToken, nil, Fingerprint{}))
	if !strings.HasSuffix(log.String(), "token=\"login token\"\n") {
		t.Error(log.String())
	}
}
