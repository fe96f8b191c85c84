package signer

import (
	"bytes"
	"crypto/ed25519"
	"encoding/base64"
	"encoding/hex"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"

	"golang.org/x/crypto/ssh"
	"golang.org/x/mod/sumdb/note"
)

// Key signs a log.
type Key struct{ private ed25519.PrivateKey }

// NewKey makes a key that is stored nowhere yet.
func NewKey() Key {
	_, private, _ := ed25519.GenerateKey(nil) // the system's source does not fail
	return Key{private}
}

// Public returns the key that checks k's signatures.
func (k Key) Public() PublicKey { return PublicKey{Key: k.private.Public().(ed25519.PublicKey)} }

// Marshal returns k as an OpenSSH private key file.
func (k Key) Marshal() []byte {
	block, _ := ssh.MarshalPrivateKey(k.private, "sermo audit key") // fails only for other kinds of key
	return pem.EncodeToMemory(block)
}

// LoadKey reads an OpenSSH Ed25519 key that only this user can have read.
func LoadKey(file string) (Key, error) {
	f, err := os.Open(file)
	if err != nil {
		return Key{}, fmt.Errorf("cannot read the signing key: %w", err)
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return Key{}, err
	}
	if mode := info.Mode().Perm(); mode&0o077 != 0 {
		return Key{}, fmt.Errorf("cannot use the signing key %s: others can read or write it (mode %04o)\nrun chmod 600 on it, and sermo audit-rotate if anyone may have copied it", file, mode)
	}
	if owner := int(info.Sys().(*syscall.Stat_t).Uid); owner != os.Geteuid() {
		return Key{}, fmt.Errorf("cannot use the signing key %s: it belongs to uid %d, and the daemon runs as %d", file, owner, os.Geteuid())
	}
	text, err := io.ReadAll(io.LimitReader(f, 1<<16))
	if err != nil {
		return Key{}, err
	}
	parsed, err := ssh.ParseRawPrivateKey([]byte(Tidy(text)))
	if err != nil {
		return Key{}, fmt.Errorf("cannot use the signing key %s: %w\nsermo audit-keygen makes one of the right kind", file, err)
	}
	private, ok := parsed.(*ed25519.PrivateKey)
	if !ok {
		return Key{}, fmt.Errorf("cannot use the signing key %s: it is not an OpenSSH Ed25519 key\nsermo audit-keygen makes one", file)
	}
	return Key{*private}, nil
}

// Tidy undoes what an editor or a mail client does to a key or a note: a byte
// order mark, carriage returns, and space around the text and at the ends of lines.
func Tidy(text []byte) string {
	var b strings.Builder
	for line := range bytes.Lines(bytes.TrimSpace(bytes.TrimPrefix(text, []byte("\uFEFF")))) {
		b.Write(bytes.TrimSpace(line))
		b.WriteByte('\n')
	}
	return b.String()
}

// PublicKey checks a log's signatures.
type PublicKey struct {
	Key    ed25519.PublicKey
	Origin string // the one log that it is for; empty if it may be for any
}

// ParsePublicKey reads a key in note, OpenSSH or hex form.
func ParsePublicKey(raw []byte) (PublicKey, error) {
	text := strings.TrimSpace(Tidy(raw))
	if key, err := hex.DecodeString(text); err == nil && len(key) == ed25519.PublicKeySize {
		return PublicKey{Key: key}, nil
	}
	if verifier, err := note.NewVerifier(text); err == nil {
		key, _ := base64.StdEncoding.DecodeString(strings.SplitN(text, "+", 3)[2]) // NewVerifier checked it
		return PublicKey{Key: key[1:], Origin: verifier.Name()}, nil
	}
	if key, _, _, rest, err := ssh.ParseAuthorizedKey([]byte(text)); err == nil && len(rest) == 0 && key.Type() == ssh.KeyAlgoED25519 {
		return PublicKey{Key: key.(ssh.CryptoPublicKey).CryptoPublicKey().(ed25519.PublicKey)}, nil
	}
	if strings.Contains(text, "PRIVATE KEY") {
		return PublicKey{}, errors.New("that is a private key; give its public half")
	}
	return PublicKey{}, errors.New("not one Ed25519 public key in note (NAME+HASH+BASE64), OpenSSH or hex form")
}

// Verifier returns the key in note form, for the log with the given origin.
func (p PublicKey) Verifier(origin string) string {
	text, _ := note.NewEd25519VerifierKey(origin, p.Key) // fails only for a key of the wrong size
	return text
}

// OpenSSH returns the key as a line of authorized_keys.
func (p PublicKey) OpenSSH() []byte {
	key, _ := ssh.NewPublicKey(p.Key) // likewise
	return ssh.MarshalAuthorizedKey(key)
}
