package approval

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"
	"golang.org/x/term"

	"sermo/signer"
)

// Passphrase asks for the passphrase of a key file.
type Passphrase func(file string) ([]byte, error)

// AskTerminal is the Passphrase of a program that has the terminal to itself.
func AskTerminal(file string) ([]byte, error) {
	tty, err := os.OpenFile("/dev/tty", os.O_RDWR, 0)
	if err != nil {
		return nil, errors.New("it needs a passphrase, and there is no terminal to ask on; load it with ssh-add")
	}
	defer tty.Close()
	fmt.Fprintf(tty, "Passphrase for %s: ", file)
	defer fmt.Fprintln(tty)
	return term.ReadPassword(int(tty.Fd()))
}

// FindKey returns the caller's key. file may be a private key, or a public one
// whose other half is in ssh-agent. If it is empty, the key is the first in
// ssh-agent or ~/.ssh whose fingerprint is among accepted, or with none given,
// the first of all.
func FindKey(file string, accepted []string, ask Passphrase) (ssh.Signer, error) {
	if file != "" {
		key, err := fromFile(file, nil, ask)
		if err != nil {
			return nil, fmt.Errorf("cannot use the key %s: %w", file, err)
		}
		return key, nil
	}
	if key := fromAgent(accepted); key != nil {
		return key, nil
	}
	for _, name := range []string{"id_ed25519", "id_ecdsa", "id_rsa"} {
		if key, err := fromFile(filepath.Join(os.Getenv("HOME"), ".ssh", name), accepted, ask); err == nil {
			return key, nil
		}
	}
	return nil, errors.New("cannot find a key that may sign this, in ssh-agent or in ~/.ssh; give one with --key FILE")
}

func among(key ssh.PublicKey, accepted []string) bool {
	return accepted == nil || slices.Contains(accepted, ssh.FingerprintSHA256(key))
}

// fromAgent leaves its connection open for the key to sign through.
func fromAgent(accepted []string) ssh.Signer {
	conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: os.Getenv("SSH_AUTH_SOCK")})
	if err != nil {
		return nil
	}
	keys, _ := agent.NewClient(conn).Signers()
	for _, key := range keys {
		if among(key.PublicKey(), accepted) {
			return key
		}
	}
	_ = conn.Close()
	return nil
}

func fromFile(file string, accepted []string, ask Passphrase) (ssh.Signer, error) {
	raw, err := os.ReadFile(file)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	text := []byte(signer.Tidy(raw))
	if public, _, _, _, err := ssh.ParseAuthorizedKey(text); err == nil {
		if key := fromAgent([]string{ssh.FingerprintSHA256(public)}); key != nil {
			return key, nil
		}
		return nil, errors.New("it is a public key, and ssh-agent does not have its private half")
	}
	key, err := ssh.ParsePrivateKey(text)
	if locked, ok := errors.AsType[*ssh.PassphraseMissingError](err); ok {
		if locked.PublicKey != nil {
			if !among(locked.PublicKey, accepted) {
				return nil, ErrNotListed
			}
			if key := fromAgent([]string{ssh.FingerprintSHA256(locked.PublicKey)}); key != nil {
				return key, nil
			}
		}
		var passphrase []byte
		if passphrase, err = ask(file); err == nil {
			key, err = ssh.ParsePrivateKeyWithPassphrase(text, passphrase)
		}
	}
	if err == nil && !among(key.PublicKey(), accepted) {
		return nil, ErrNotListed
	}
	return key, err
}
