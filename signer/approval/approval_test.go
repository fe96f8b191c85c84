package approval

import (
	"errors"
	"os"
	"os/exec"
	"strings"
	"testing"
)

// Signatures go both ways between sermo and OpenSSH, for each kind of key.
func TestAgainstSSHKeygen(t *testing.T) {
	for _, kind := range []string{"ed25519", "ecdsa", "rsa"} {
		t.Chdir(t.TempDir())
		shell := func(script string) {
			t.Helper()
			if out, err := exec.Command("sh", "-ec", script).CombinedOutput(); err != nil {
				t.Fatalf("%s: %s: %v\n%s", kind, script, err, out)
			}
		}
		shell(`ssh-keygen -q -t ` + kind + ` -N '' -C alice -f key
			printf statement >text; ssh-keygen -q -Y sign -n sermo -f key text
			printf statement >other; ssh-keygen -q -Y sign -n git -f key other
			{ printf '\357\273\277# people\n\n'; cat key.pub; } | sed 's/$/\r/' >approvers; chmod 644 approvers
			ssh-keygen -q -p -N secret -f key`)
		keys, err := ReadKeys("approvers")
		theirs, _ := os.ReadFile("text.sig")
		if _, name, checkErr := keys.Check([]byte("statement"), string(theirs)); errors.Join(err, checkErr) != nil || name != "alice" {
			t.Errorf("%s: signed by %q: %v, %v", kind, name, err, checkErr)
		}
		forGit, _ := os.ReadFile("other.sig")
		for statement, signature := range map[string][]byte{"statement": forGit, "statement!": theirs} {
			if _, err := Signer([]byte(statement), string(signature)); !errors.Is(err, ErrInvalid) {
				t.Errorf("%s: a signature of something else was accepted for %q", kind, statement)
			}
		}

		key, err := FindKey("key", nil, func(_ string, again bool) ([]byte, error) {
			return []byte(map[bool]string{false: "wrong", true: "secret"}[again]), nil
		})
		if err != nil {
			t.Fatal(err)
		}
		ours, err := Sign(key, []byte("statement"))
		if err = errors.Join(err, os.WriteFile("ours.sig", []byte(ours), 0o600)); err != nil {
			t.Fatal(err)
		}
		shell(`ssh-keygen -Y check-novalidate -n sermo -s ours.sig <text`)
	}
}

func TestAKeyWithOptionsIsRefused(t *testing.T) {
	file := t.TempDir() + "/approvers"
	line := "\nexpiry-time=\"20200101\" ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA bob\n"
	if err := os.WriteFile(file, []byte(line), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := ReadKeys(file); err == nil || !strings.Contains(err.Error(), "approvers:2:") {
		t.Error(err)
	}
}
