package cli

import (
	"errors"
	"io/fs"
	"syscall"

	"sermo/config"
	"sermo/signer"
	"sermo/signer/approval"
)

// ReadKey reads the value of --pubkey: a file, or the key itself.
func ReadKey(arg string) (signer.PublicKey, error) {
	if arg == "" {
		return signer.PublicKey{}, Usagef("--pubkey is required: a log proves nothing without a key that you already trust\nthe daemon writes its own to signing.pub in its state folder")
	}
	if key, err := signer.ParsePublicKey([]byte(arg)); err == nil {
		return key, nil
	}
	text, err := config.ReadInput(arg)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENAMETOOLONG) {
		return signer.PublicKey{}, Usagef("--pubkey is neither a file nor a key in note (NAME+HASH+BASE64), OpenSSH or hex form")
	}
	var key signer.PublicKey
	if err == nil {
		key, err = signer.ParsePublicKey(text)
	}
	if err != nil {
		return key, Usagef("cannot use --pubkey %s: %w", arg, err)
	}
	return key, nil
}

// CheckApproverKey fails if --key was given a file that nothing can be signed with.
func CheckApproverKey(file string) error {
	if file == "" {
		return nil
	}
	if err := approval.CheckKey(file, nil); err != nil {
		return UsageError{err}
	}
	return nil
}
