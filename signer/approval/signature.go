// Package approval is how a person proves to a host that they mean something: an
// SSH signature over a statement, by a key that the host lists.
//
// Signatures are in OpenSSH's own format (PROTOCOL.sshsig), so ssh-keygen -Y can
// make and check them, and none can be mistaken for a login.
package approval

import (
	"bytes"
	"crypto/rand"
	"crypto/sha512"
	"encoding/pem"
	"errors"
	"fmt"

	"golang.org/x/crypto/ssh"
)

// namespace is the -n of ssh-keygen -Y.
const namespace = "sermo"

const (
	magic   = "SSHSIG"
	pemType = "SSH SIGNATURE"
	hash    = "sha512"
)

type envelope struct {
	Version   uint32
	PublicKey []byte
	Namespace string
	Reserved  string
	Hash      string
	Signature []byte
}

// signed returns the bytes that the key really signs.
func signed(statement []byte) []byte {
	digest := sha512.Sum512(statement)
	return append([]byte(magic), ssh.Marshal(struct{ Namespace, Reserved, Hash, Digest string }{namespace, "", hash, string(digest[:])})...)
}

// Sign signs a statement.
func Sign(key ssh.Signer, statement []byte) (string, error) {
	var signature *ssh.Signature
	var err error
	if rsa, ok := key.(ssh.AlgorithmSigner); ok && key.PublicKey().Type() == ssh.KeyAlgoRSA {
		signature, err = rsa.SignWithAlgorithm(rand.Reader, signed(statement), ssh.KeyAlgoRSASHA512)
	} else {
		signature, err = key.Sign(rand.Reader, signed(statement))
	}
	if err != nil {
		return "", fmt.Errorf("cannot sign: %w", err)
	}
	body := ssh.Marshal(envelope{1, key.PublicKey().Marshal(), namespace, "", hash, ssh.Marshal(signature)})
	return string(pem.EncodeToMemory(&pem.Block{Type: pemType, Bytes: append([]byte(magic), body...)})), nil
}

// ErrInvalid means that a signature is not one of the statement.
var ErrInvalid = errors.New("the signature does not cover what it is offered for")

// Signer checks a signature and returns the fingerprint of the key that made it.
// Whether that key counts for anything is the caller's question.
func Signer(statement []byte, armored string) (fingerprint string, err error) {
	block, _ := pem.Decode([]byte(armored))
	if block == nil || block.Type != pemType || len(armored) > 16<<10 {
		return "", ErrInvalid
	}
	var e envelope
	var signature ssh.Signature
	body, ok := bytes.CutPrefix(block.Bytes, []byte(magic))
	if !ok || ssh.Unmarshal(body, &e) != nil || ssh.Unmarshal(e.Signature, &signature) != nil ||
		e.Version != 1 || signature.Format == ssh.KeyAlgoRSA { // that is RSA with SHA-1
		return "", ErrInvalid
	}
	key, err := ssh.ParsePublicKey(e.PublicKey)
	if err != nil || key.Verify(signed(statement), &signature) != nil {
		return "", ErrInvalid
	}
	return ssh.FingerprintSHA256(key), nil
}
