package config

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"go.yaml.in/yaml/v4"
)

// Site is the part of the configuration that says where the daemon lives. It is
// all that a client needs.
type Site struct {
	Paths    Paths `yaml:"paths,omitempty"`
	OnDemand bool  `yaml:"on_demand"`

	File    string `yaml:"-" json:"-"`
	Foreign bool   `yaml:"-" json:"-"` // the system's daemon, seen by a user who cannot start it
	Named   bool   `yaml:"-" json:"-"` // the caller chose File, so it has to exist
}

// Paths are the daemon's two folders.
type Paths struct {
	Runtime Path `yaml:"runtime,omitempty"`
	State   Path `yaml:"state,omitempty"`
}

// Socket is where the daemon listens.
func (p Paths) Socket() string { return p.Runtime.Join("sermo.sock") }

// Journal is the folder of the signed log.
func (p Paths) Journal() string { return p.State.Join("audit") }

// Logs is the folder of the services' output.
func (p Paths) Logs() string { return p.State.Join("logs") }

// Locks is the folder of named locks.
func (p Paths) Locks() string { return p.Runtime.Join("locks") }

// Ops is the folder of operation locks.
func (p Paths) Ops() string { return p.Runtime.Join("ops") }

// PublicKey is the file that holds the log's verifier key.
func (p Paths) PublicKey() string { return p.State.Join("signing.pub") }

const systemFile = "/etc/sermo/sermo.yml"

var systemPaths = Paths{Runtime: "/run/sermo", State: "/var/lib/sermo"}

// defaultSite places the daemon before any file is read. Wherever the system
// has one, every user gets that one, so that a lock means the same to all.
func defaultSite(file string) (Site, error) {
	site := Site{Paths: systemPaths, OnDemand: true, File: systemFile}
	if file = cmp.Or(file, os.Getenv("SERMO_CONFIG")); file != "" {
		abs, err := filepath.Abs(file)
		if err != nil {
			return site, err
		}
		site.File, site.Named = abs, true
	}
	if os.Geteuid() == 0 {
		return site, nil
	}
	installed := []string{filepath.Dir(systemFile), string(systemPaths.Runtime), string(systemPaths.State)}
	if site.File == systemFile && slices.ContainsFunc(installed, exists) {
		site.Foreign = true
		return site, nil
	}
	xdg := func(variable, fallback string) Path {
		return Path(filepath.Join(cmp.Or(os.Getenv(variable), filepath.Join(os.Getenv("HOME"), fallback)), "sermo"))
	}
	site.Paths = Paths{Runtime: xdg("XDG_RUNTIME_DIR", ".cache"), State: xdg("XDG_STATE_HOME", ".local/state")}
	if !site.Named {
		site.File = xdg("XDG_CONFIG_HOME", ".config").Join("sermo.yml")
	}
	return site, nil
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// Locate reads only the Site from file, or from the usual file if that is empty.
// A mistake among the services does not hide the daemon, and a thousand of them
// do not slow a client down.
func Locate(file string) (Site, error) {
	site, err := defaultSite(file)
	if err != nil {
		return site, err
	}
	text, err := site.read()
	if site.Foreign && errors.Is(err, fs.ErrPermission) {
		return site, nil
	}
	if err != nil {
		return site, err
	}
	doc, err := Parse(site.File, withoutServices(text))
	if err != nil || doc.root == nil {
		return site, err
	}
	// Every top-level key is checked, or a misspelt "paths" would send the
	// client to another daemon.
	var cfg Config
	cfg.Site = site
	for key, value := range pairs(doc.root) {
		if key.Value != "paths" && key.Value != "on_demand" {
			value.Kind, value.Tag = yaml.ScalarNode, skipTag
		}
	}
	err = doc.Decode(&cfg)
	return cfg.Site, err
}

func (s Site) read() ([]byte, error) {
	text, err := ReadFile(s.File)
	if errors.Is(err, fs.ErrNotExist) && !s.Named {
		return nil, nil
	}
	return text, err
}

// withoutServices blanks the indented block under "services:", in place, keeping line numbers.
func withoutServices(text []byte) []byte {
	out, inside := text[:0], false
	for line := range bytes.Lines(text) {
		if !bytes.ContainsAny(line[:1], " \t#\r\n") {
			inside = string(bytes.TrimSpace(line)) == "services:"
		} else if inside {
			line = []byte("\n")
		}
		out = append(out, line...)
	}
	return out
}

func (p *Paths) validate() error {
	const longest = 107 // sun_path, less its NUL
	if len(p.Socket()) > longest {
		return At(fmt.Errorf("the socket %s would pass the kernel's limit of %d bytes; choose a shorter folder", p.Socket(), longest), "runtime")
	}
	return nil
}
