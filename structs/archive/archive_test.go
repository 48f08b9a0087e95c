package archive

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/muster/muster/structs"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// folder makes files. A content of "-> x" makes a link.
func folder(t *testing.T, files map[string]string) *os.Root {
	root, err := os.OpenRoot(t.TempDir())
	check(t, err)
	t.Cleanup(func() { root.Close() })
	for name, content := range files {
		check(t, root.MkdirAll(path.Dir(name), 0o755))
		if target, isLink := strings.CutPrefix(content, "-> "); isLink {
			check(t, root.Symlink(target, name))
		} else {
			check(t, root.WriteFile(name, []byte(content), 0o600))
		}
	}
	return root
}

func pack(t *testing.T, root *os.Root) (structs.Digest, *bytes.Buffer) {
	listing, err := Scan(t.Context(), root)
	check(t, err)
	var content bytes.Buffer
	digest, err := listing.Pack(&content, func(int) error { return nil })
	check(t, err)
	return digest, &content
}

func expectInvalid(t *testing.T, err error, want string) {
	t.Helper()
	if !errors.As(err, new(InvalidError)) || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want a refusal with %q", err, want)
	}
}

func TestAFolderArrivesLessWhatIsIgnored(t *testing.T) {
	files := map[string]string{
		".gitignore":        "\ufeff*.log\r\n# a comment\r\n\r\n/top\r\nbuild/  \r\ndata/**\r\n!data/keep\r\n{a,b}\r\n",
		".musterignore":     "!wanted.log\n",
		"sub/.musterignore": "\xff\xfe*\x00\n\x00!\x00*\x00/\x00\n\x00!\x00*\x00.\x00p\x00y\x00",
		"link":              "-> sub/deep/x.py",
	}
	kept := []string{"a", "build", "data/keep", "other/top", "run.sh", "sub/deep/x.py", "wanted.log"}
	for _, name := range append([]string{".git/HEAD", "x.log", "top", "other/build/x", "other/y.log", "data/big", "sub/deep/x.txt", "{a,b}"}, kept...) {
		files[name] = name
	}
	source, twin := folder(t, files), folder(t, files)
	check(t, errors.Join(source.Chmod("run.sh", 0o700|fs.ModeSetuid), twin.Chmod("run.sh", 0o755)))
	digest, content := pack(t, source)
	if other, _ := pack(t, twin); other != digest {
		t.Errorf("equal folders have the digests %s and %s", digest, other)
	}

	copied := folder(t, nil)
	check(t, Unpack(copied, content))
	var got []string
	check(t, fs.WalkDir(copied.FS(), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			got = append(got, name)
		}
		return err
	}))
	want := append([]string{".gitignore", ".musterignore", "link"}, kept...)
	if slices.Sort(want); !slices.Equal(got, want) {
		t.Errorf("the copy has %q, want %q", got, want)
	}
	if text, err := copied.ReadFile("link"); string(text) != "sub/deep/x.py" {
		t.Errorf("the link gives %q, %v", text, err)
	}
	if info, err := copied.Stat("run.sh"); err != nil || info.Mode()&0o100 == 0 {
		t.Errorf("the script is not executable: %v", err)
	}
}

func TestScanRefusesByName(t *testing.T) {
	root := folder(t, map[string]string{"train.py": "pass", "weights/big": ""})
	check(t, os.Truncate(path.Join(root.Name(), "weights/big"), int64(3*structs.GiB)))
	_, err := Scan(t.Context(), root)
	expectInvalid(t, err, `at most 2GiB; the largest are "weights" (3GiB), "train.py"`)

	_, err = Scan(t.Context(), folder(t, map[string]string{"sub/data": "-> ../../data"}))
	expectInvalid(t, err, `the link "sub/data" leads out`)
}

func archiveOf(headers ...tar.Header) *bytes.Buffer {
	var content bytes.Buffer
	w := tar.NewWriter(&content)
	for _, header := range headers {
		_ = w.WriteHeader(&header)
	}
	return &content
}

func link(name, target string) tar.Header {
	return tar.Header{Typeflag: tar.TypeSymlink, Name: name, Linkname: target}
}

func TestNothingLeavesTheFolder(t *testing.T) {
	for want, headers := range map[string][]tar.Header{
		`"../x" leads out`:              {{Name: "../x"}},
		`"a/../../x" leads out`:         {{Name: "a/../../x"}},
		`"/x" leads out`:                {{Name: "/x"}},
		`link "abs" leads out`:          {link("abs", "/x")},
		`link "up" leads out`:           {link("here", "."), link("up", "here/..")},
		`"here/up" goes through`:        {link("here", "."), link("here/up", "..")},
		`"a/b" it has "a" both`:         {{Name: "a"}, {Name: "a/b"}},
		`"a" it has "a" both`:           {{Name: "a/b/c"}, {Name: "a"}},
		`"hard" is not a file`:          {{Typeflag: tar.TypeLink, Name: "hard", Linkname: "../x"}},
		`"huge" it has more than the 2`: {{Name: "huge", Size: int64(structs.MaxUploadBytes) + 1}},
	} {
		expectInvalid(t, Check(archiveOf(headers...)), want)
		expectInvalid(t, Unpack(folder(t, nil), archiveOf(headers...)), want)
	}

	root := folder(t, nil)
	check(t, Unpack(root, archiveOf(tar.Header{Name: "bin/tool", Mode: 0o6777})))
	if info, err := root.Stat("bin/tool"); err != nil || info.Mode()&^0o755 != 0 {
		t.Errorf("a setuid file arrives as %v, %v", info, err)
	}
	expectInvalid(t, UnpackPath(root, archiveOf(tar.Header{Name: ".bashrc"}), "out", nil), `".bashrc", which is not what was asked for`)
}

func TestASubfolderObeysItsRepository(t *testing.T) {
	repository := folder(t, map[string]string{
		"main/.git/info/exclude": "private\n", "main/.git/worktrees/w/commondir": "../..\n",
		"w/.git":       "gitdir: ../main/.git/worktrees/w\n",
		"w/.gitignore": ".env\n/a/b/anchored\n/top\n", "w/a/.gitignore": "b*\n", "w/.musterignore": "!wanted\n",
		"w/a/b/.env": "", "w/a/b/private": "", "w/a/b/anchored": "", "w/a/b/top": "", "w/a/b/best": "",
		"w/a/b/sub/.gitignore": "*\n", "w/a/b/sub/wanted": "",
	})
	root, err := os.OpenRoot(path.Join(repository.Name(), "w/a/b"))
	check(t, err)
	defer root.Close()
	listing, err := Scan(t.Context(), root)
	check(t, err)
	for name, want := range map[string]bool{".": true, "top": true, "best": true, "sub/wanted": true, ".env": false, "private": false, "anchored": false, "..": false} {
		if got, found := listing.Find(path.Join(root.Name(), name)); found != want || found && got != name {
			t.Errorf("%s is in the upload: %v, as %q", name, found, got)
		}
	}
}

func TestACopyReplacesOnlyAFileAndOnlyWhenWhole(t *testing.T) {
	var content bytes.Buffer
	check(t, PackPath(&content, folder(t, map[string]string{"model": strings.Repeat("x", 5000)}), "model"))
	root := folder(t, map[string]string{"best": "old", "link": "-> best"})
	unpack := func(as string, size int) error {
		return UnpackPath(root, bytes.NewReader(content.Bytes()[:size]), as, nil)
	}
	if err := unpack("best", 2000); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("a copy that is cut short: %v", err)
	}
	if err := unpack("link", content.Len()); err == nil || !strings.Contains(err.Error(), `link" is a link`) {
		t.Errorf("a copy over a link: %v", err)
	}
	left, _ := os.ReadDir(root.Name())
	if text, _ := root.ReadFile("best"); string(text) != "old" || len(left) != 2 {
		t.Errorf("failed copies left %v, and %.10q in the file", left, text)
	}
	check(t, unpack("best", content.Len()))
	if info, err := root.Stat("best"); err != nil || info.Size() != 5000 || info.Mode() != 0o600 {
		t.Errorf("a private file arrives as %v, %v", info, err)
	}
}
