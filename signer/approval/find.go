package approval

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"
	"golang.org/x/sys/unix"

	"sermo/signer"
)

// Passphrase asks for the passphrase of a key file, and again after each wrong
// one, until it returns an error or an empty answer.
type Passphrase func(file string, again bool) ([]byte, error)

// AskTerminal is the Passphrase of a program that has the terminal to itself.
func AskTerminal(file string, again bool) ([]byte, error) {
	return AskTerminalUntil(context.Background())(file, again)
}

// AskTerminalUntil is an AskTerminal that gives up when ctx ends.
func AskTerminalUntil(ctx context.Context) Passphrase {
	return func(file string, again bool) ([]byte, error) {
		fd, err := unix.Open("/dev/tty", unix.O_RDWR|unix.O_NONBLOCK|unix.O_CLOEXEC, 0) // so that a deadline ends a read
		if err != nil {
			return nil, errors.New("it needs a passphrase, and there is no terminal to ask on; load it with ssh-add")
		}
		tty := os.NewFile(uintptr(fd), "/dev/tty")
		defer tty.Close()
		before, err := unix.IoctlGetTermios(fd, unix.TCGETS)
		if err != nil {
			return nil, err
		}
		silent := *before
		silent.Lflag, silent.Iflag = silent.Lflag&^unix.ECHO|unix.ICANON|unix.ISIG, silent.Iflag|unix.ICRNL
		if err := unix.IoctlSetTermios(fd, unix.TCSETS, &silent); err != nil {
			return nil, err
		}
		defer func() { _ = unix.IoctlSetTermios(fd, unix.TCSETSF, before) }() // and half a passphrase is dropped
		defer context.AfterFunc(ctx, func() { _ = tty.SetReadDeadline(time.Now()) })()
		if again {
			fmt.Fprintln(tty, "Wrong passphrase. Try again, or press enter to give up.")
		}
		fmt.Fprintf(tty, "Passphrase for %s: ", file)
		defer fmt.Fprintln(tty)
		line, err := bufio.NewReader(tty).ReadBytes('\n')
		return bytes.TrimSuffix(line, []byte("\n")), err
	}
}

// CheckKey fails unless FindKey has a key to offer. It asks for no passphrase.
func CheckKey(file string, accepted []string) error {
	var locked bool
	_, err := FindKey(file, accepted, func(string, bool) ([]byte, error) {
		locked = true
		return nil, nil
	})
	if locked {
		return nil
	}
	return err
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
				return nil, errNotListed
			}
			if key := fromAgent([]string{ssh.FingerprintSHA256(locked.PublicKey)}); key != nil {
				return key, nil
			}
		}
		key, err = unlock(file, text, ask)
	}
	if err == nil && !among(key.PublicKey(), accepted) {
		return nil, errNotListed
	}
	return key, err
}

func unlock(file string, text []byte, ask Passphrase) (ssh.Signer, error) {
	for again := false; ; again = true {
		passphrase, err := ask(file, again)
		if err != nil || len(passphrase) == 0 {
			return nil, cmp.Or(err, errors.New("it needs a passphrase, and none was given"))
		}
		if key, err := ssh.ParsePrivateKeyWithPassphrase(text, passphrase); !errors.Is(err, x509.IncorrectPasswordError) {
			return key, err
		}
	}
}
