package main

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"

	"sermo/cmd/internal/api"
	"sermo/cmd/internal/cli"
	"sermo/config"
	"sermo/events"
	"sermo/signer/journal"
)

func auditCheckpoint(c *cli.Call) func([]string) error {
	return func([]string) error {
		head, err := cli.Ask[api.Checkpoint](c, api.GET, "/v1/audit/checkpoint", nil)
		if err == nil {
			c.Printf("%s", head.Note)
		}
		return err
	}
}

func auditProve(c *cli.Call) func([]string) error {
	return func(args []string) error {
		proof, err := c.Open(api.GET, "/v1/audit/proof/"+url.PathEscape(args[0]), nil)
		if err != nil {
			return err
		}
		defer proof.Close()
		_, err = io.Copy(c.Out, proof)
		return err
	}
}

func auditKeygen(c *cli.Call) func([]string) error {
	out := c.Flags.String("out", "", "write the key to `FILE`, and its public half to FILE.pub (required)")
	return func([]string) error {
		if *out == "" {
			return cli.Usagef("say where the key goes with --out FILE")
		}
		key, err := journal.CreateKey(*out)
		if errors.Is(err, fs.ErrExist) {
			return fmt.Errorf("cannot make a key: %w\na key is never overwritten; choose another --out, or use sermo audit-rotate", err)
		} else if err != nil {
			return fmt.Errorf("cannot make a key: %w", err)
		}
		c.Printf("wrote %s and %[1]s.pub\n%s", *out, key.Public().OpenSSH())
		c.PrintJSON(map[string]string{"key": *out, "pub": *out + ".pub", "hex": fmt.Sprintf("%x", key.Public().Key)})
		return nil
	}
}

func auditRotate(c *cli.Call) func([]string) error {
	return func([]string) error {
		e, err := cli.Ask[events.Event](c, api.POST, "/v1/audit/rotate", nil)
		if err == nil {
			c.Printf("from event %d, %s\nthe old key is destroyed, and the first public key still verifies the whole log\n", e.Seq, e.Message)
		}
		return err
	}
}

func auditSeal(c *cli.Call) func([]string) error {
	return func([]string) error {
		cfg, err := config.Read(c.Config)
		if err != nil {
			return err
		}
		evidence, err := journal.Seal(journal.Options{Paths: cfg.Paths, Key: cfg.Audit.Key})
		if errors.Is(err, journal.ErrBusy) {
			return errors.New("cannot seal a log that sermod is writing; stop it first")
		} else if err != nil {
			return fmt.Errorf("cannot seal the log: %w", err)
		}
		c.Printf("the old log is kept in %s\nthe new one names it; give auditors its verifier key, %s\n"+
			"the host is frozen, since the new log does not know what was stopped on purpose; check sermo status, then sermo unfreeze\n",
			evidence, cfg.Paths.PublicKey())
		c.PrintJSON(map[string]string{"sealed": evidence, "pubkey": cfg.Paths.PublicKey()})
		return nil
	}
}
