package signer_test

import (
	"encoding/hex"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/transparency-dev/merkle/rfc6962"
	"github.com/transparency-dev/merkle/testonly"
	"golang.org/x/mod/sumdb/tlog"

	"sermo/signer"
)

const origin = "sermo/web1/01JGJ8ZQ5N7V3K9W2X4Y6A8B0C"

func TestTreeAtEverySmallSize(t *testing.T) {
	var tree signer.Tree
	other := testonly.New(rfc6962.DefaultHasher)
	for i := range 300 {
		leaf := fmt.Append(nil, "leaf ", i)
		tree.Add(tlog.RecordHash(leaf))
		other.AppendData(leaf)
		var err error
		if tree, err = signer.TreeAt(tree.Size, tree.Frontier()); err != nil || tree.Root() != tlog.Hash(other.Hash()) {
			t.Fatalf("the roots differ at size %d: %v", tree.Size, err)
		}
	}
	if _, err := signer.TreeAt(tree.Size+1, tree.Frontier()); err == nil {
		t.Error("a frontier fits another size")
	}
}

func forms(key signer.PublicKey) []string {
	plain := hex.EncodeToString(key.Key)
	return []string{key.Verifier(origin), string(key.OpenSSH()), strings.TrimSpace(string(key.OpenSSH())) + " auditor@desk", plain, strings.ToUpper(plain)}
}

// edited returns text as editors and mail leave it.
func edited(text string) []string {
	return []string{text, "\uFEFF" + text, strings.ReplaceAll(text+"\n", "\n", "\r\n"), "\uFEFF\r\n  " + text + " \n\n", strings.TrimSpace(text)}
}

func TestKeyForms(t *testing.T) {
	key := signer.NewKey()
	for _, form := range forms(key.Public()) {
		for _, text := range edited(form) {
			if got, err := signer.ParsePublicKey([]byte(text)); err != nil || !got.Key.Equal(key.Public().Key) {
				t.Errorf("%q: %v", text, err)
			}
		}
	}
	two := string(key.Public().OpenSSH()) + string(signer.NewKey().Public().OpenSSH())
	for _, text := range []string{"", "abcd", two, string(key.Marshal()), strings.Replace(key.Public().Verifier(origin), "web1", "web2", 1)} {
		if _, err := signer.ParsePublicKey([]byte(text)); err == nil {
			t.Errorf("accepted %q", text)
		}
	}
}

func TestLoadKey(t *testing.T) {
	file := filepath.Join(t.TempDir(), "key")
	if out, err := exec.Command("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", file).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	private, _ := os.ReadFile(file)
	public, _ := os.ReadFile(file + ".pub")
	want, err := signer.ParsePublicKey(public)
	if err != nil {
		t.Fatal(err)
	}
	for _, text := range edited(strings.TrimSpace(string(private))) {
		_ = os.WriteFile(file, []byte(text), 0o600)
		if key, err := signer.LoadKey(file); err != nil || !key.Public().Key.Equal(want.Key) {
			t.Errorf("%.50q: %v", text, err)
		}
	}
	for _, mode := range []os.FileMode{0o640, 0o604, 0o620} {
		_ = os.Chmod(file, mode)
		if _, err := signer.LoadKey(file); err == nil {
			t.Errorf("accepted mode %o", mode)
		}
	}
}

func FuzzPublicKey(f *testing.F) {
	for _, form := range forms(signer.NewKey().Public()) {
		f.Add([]byte(form))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		key, err := signer.ParsePublicKey(text)
		if err != nil {
			return
		}
		if again, err := signer.ParsePublicKey(key.OpenSSH()); err != nil || !again.Key.Equal(key.Key) {
			t.Errorf("%q does not survive a round trip: %v", text, err)
		}
	})
}

// FuzzCheckpoint checks that a signed checkpoint has one spelling, as a note and as a line.
func FuzzCheckpoint(f *testing.F) {
	key := signer.NewKey()
	s, _ := key.For(origin)
	var tree signer.Tree
	tree.Add(tlog.RecordHash(nil))
	head := s.Checkpoint(&tree)
	_, signature, _ := strings.Cut(head.Note, "\n\n")
	for _, genuine := range []string{head.Note, string(head.Line())} {
		f.Add(genuine)
		f.Add(strings.Replace(genuine, "—", `\u2014`, 1))
		f.Add(genuine[:len(genuine)-1] + " " + genuine[len(genuine)-1:])
	}
	f.Add(head.Note + signature)
	f.Add(head.Note + "— witness AAAAAAAA\n")
	f.Add(s.Handover(key.Public()))
	f.Fuzz(func(t *testing.T, text string) {
		c, err := signer.ParseCheckpoint(text)
		if accepted := err == nil && c.Verify(key.Public()) == nil; accepted != (text == head.Note) {
			t.Errorf("as a note, %q is accepted: %v", text, accepted)
		}
		c, err = signer.ParseCheckpointLine([]byte(text))
		if accepted := err == nil && c.Verify(key.Public()) == nil; accepted != (text == string(head.Line())) {
			t.Errorf("as a line, %q is accepted: %v", text, accepted)
		}
		if chain := (signer.Chain{key.Public()}).Follow([]string{text}); !chain.Current().Key.Equal(key.Public().Key) {
			t.Errorf("%q hands the log over", text)
		}
	})
}
