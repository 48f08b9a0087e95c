package archive

import (
	"bytes"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func TestACopySkipsWhatMayNotBeRead(t *testing.T) {
	source, copied := folder(t, map[string]string{"closed": "", "open": "text"}), folder(t, nil)
	check(t, source.Chmod("closed", 0))
	var content bytes.Buffer
	packed := make(chan error)
	go func() {
		// Without capabilities even root obeys modes. The thread ends with the goroutine.
		runtime.LockOSThread()
		var none [2]unix.CapUserData
		err := unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &none[0])
		packed <- errors.Join(err, PackPath(&content, source, "."))
	}()
	check(t, <-packed)
	var skipped []error
	check(t, UnpackPath(copied, &content, ".", func(why error) { skipped = append(skipped, why) }))
	if text, _ := copied.ReadFile("open"); string(text) != "text" || !strings.Contains(fmt.Sprint(skipped), `may not read "closed"`) {
		t.Errorf("copied %q, and skipped %v", text, skipped)
	}
}
