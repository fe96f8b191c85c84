package approval

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"golang.org/x/crypto/ssh"

	"sermo/config"
)

// Keys are the people whose signatures count: their keys' comments, by fingerprint.
type Keys struct {
	File  string
	Names map[string]string
}

// ReadKeys reads a file of OpenSSH public keys, one a line. A missing file lists nobody.
func ReadKeys(file string) (Keys, error) {
	keys := Keys{File: file, Names: map[string]string{}}
	text, err := config.ReadGuarded(file)
	if errors.Is(err, fs.ErrNotExist) {
		return keys, nil
	}
	for i, line := range strings.Split(strings.TrimPrefix(string(text), "\uFEFF"), "\n") {
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		key, comment, options, _, err := ssh.ParseAuthorizedKey([]byte(line))
		if err != nil || len(options) > 0 { // a restriction that was ignored would be worse than none
			return keys, &config.Error{File: file, Line: i + 1, Err: errors.New("not a plain OpenSSH public key such as ssh-ed25519 AAAA... alice")}
		}
		keys.Names[ssh.FingerprintSHA256(key)] = comment
	}
	return keys, err
}

// errNotListed means that a signature is by nobody whose signature counts.
var errNotListed = errors.New("not signed by a listed key")

// Enrol says how to list a key.
func (k Keys) Enrol() string {
	return "to enrol one, as root: cat THEIR_KEY.pub >> " + k.File + "\nkeep the private key where no agent can read it"
}

// Check returns who signed the statement, if it is one of k.
func (k Keys) Check(statement []byte, signature string) (fingerprint, name string, err error) {
	if fingerprint, err = Signer(statement, signature); err != nil {
		return "", "", err
	}
	name, listed := k.Names[fingerprint]
	if !listed {
		return "", "", fmt.Errorf("%w: %s is not in %s\n%s", errNotListed, fingerprint, k.File, k.Enrol())
	}
	return fingerprint, name, nil
}
